"""Keeps a table's scores, findings and verdicts in the team's own database."""
