"""From typed rows to a live model."""
