"""What a driver's error means, in words that hold no secret and no cell."""

import re

import sqlalchemy as sa

from anollm_pipeline.errors import UserError
from anollm_pipeline.redaction import redact

_REFUSED_LOGIN = re.compile(
    "authentication failed|no password supplied|no pg_hba.conf entry|access denied|login failed|ORA-01017",
    re.IGNORECASE,
)
_DROPPED = re.compile(
    "server closed the connection|terminating connection|connection (is |was |to server was )?(lost|closed|reset)"
    "|lost connection|gone away|consuming input failed|could not (send|receive) data|unexpected eof",
    re.IGNORECASE,
)
_QUERY_CANCELED, _LOCK_NOT_AVAILABLE, _NO_PRIVILEGE = "57014", "55P03", "42501"  # SQLSTATE
_QUOTE_CELLS = ("22", "23", "P0")  # its classes for bad data, a broken constraint and a function's own error


class DatabaseError(UserError):
    """The team's database could not be reached, or refused a statement."""


def explain(error: Exception, variable: str, secrets: list[str], connected: bool) -> str:
    """A sentence that names the cause, and one with the fix."""
    cause = error.orig if isinstance(error, sa.exc.StatementError) and error.orig else error
    state = str(getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or "")
    # Later lines give the statement, or a row.
    said = redact(str(cause), secrets).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
    subject = f"The database in {variable}"
    if not connected:
        if _REFUSED_LOGIN.search(str(cause)):
            return f"{subject} refused the login: {said}. Check the user and the password in that URL."
        return f"{subject} cannot be reached: {said}. Check that it is up, and that the URL is right."
    kinds = {kind.__name__ for kind in type(cause).__mro__}
    if state.startswith(_QUOTE_CELLS) or kinds & {"DataError", "IntegrityError"}:
        return f"{subject} failed on a row with {type(cause).__name__}. Its own log says which."
    if getattr(error, "connection_invalidated", False) or _DROPPED.search(said):
        return f"{subject} dropped the connection. Nothing is lost, and the next run tries again."
    if state == _LOCK_NOT_AVAILABLE or said == "database is locked":
        return f"{subject} has a table locked by another session. End that one, or wait for it."
    if state == _NO_PRIVILEGE:
        return f"{subject} refused a statement: {said}. Grant the user in that URL the right to it."
    return f"{subject} refused a statement: {said}."


def is_timeout(error: Exception) -> bool:
    """The server's own limit, which the text tells from an administrator's cancelling."""
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlstate", None) == _QUERY_CANCELED and "timeout" in str(cause)
