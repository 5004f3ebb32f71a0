"""What people are told of a run: its summary, health checks and alerts."""
