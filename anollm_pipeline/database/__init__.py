"""Connections to a team's own database, for reading rows and for publishing results."""

from anollm_pipeline.database.connection import connect
from anollm_pipeline.database.failures import DatabaseError

__all__ = ["DatabaseError", "connect"]
