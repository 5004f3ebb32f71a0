"""From typed rows and the live model to scores."""
