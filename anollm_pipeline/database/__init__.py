"""Connections to a team's own database, for reading rows and for publishing results."""

from anollm_pipeline.database.connection import connect, restart_time_limit
from anollm_pipeline.database.failures import DatabaseError

__all__ = ["DatabaseError", "connect", "restart_time_limit"]
