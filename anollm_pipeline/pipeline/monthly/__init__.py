"""The monthly report, for a manager."""
