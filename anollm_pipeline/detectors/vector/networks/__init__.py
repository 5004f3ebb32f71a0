"""The nine detectors that no maintained library has, each a network, a loss and a score on one loop."""
