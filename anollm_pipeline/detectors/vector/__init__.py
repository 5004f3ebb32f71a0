"""The thirty detectors that work on vectors."""
