"""What a reviewer decides on, and the threshold that a score must pass."""
