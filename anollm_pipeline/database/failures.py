"""What a driver's error means, in our own words.

A driver's message may quote a cell whatever the error's class, so it is searched and never passed on. Only its
code is, and a name that the statement has too.
"""

import re
from traceback import walk_tb

from anollm_pipeline.errors import UserError

_QUERY_CANCELED = "57014"  # SQLSTATE
_OF_A_ROW = ("22", "23", "P0")  # its classes for bad data, a broken constraint and a function's own error
_CHECK_URL = "Check that it is up, and that the URL is right."
_GRANT = "Grant the user in that URL the right to it."
# What to say, by a pattern in the driver's message. The first that is found holds.
_ON_CONNECTING = {
    "authentication failed|no password supplied|no pg_hba.conf entry|access denied|login failed|ORA-01017": (
        "refused the login. Check the user and the password in that URL."
    ),
    "database .* does not exist|unknown database": "does not exist on its server. Check its name in that URL.",
    "too many (clients|connections)|connection slots": "has too many connections. The next run tries again.",
    "resolve host|translate host|name or service|name resolution|nodename": (
        "cannot be reached, since its host's name is unknown. Check that URL."
    ),
    "connection refused": f"cannot be reached, since nothing listens on its port. {_CHECK_URL}",
    "timeout|timed out": f"cannot be reached, since it does not answer. {_CHECK_URL}",
    "ssl|tls|certificate": "cannot be reached over TLS. Check the certificates, and the options in that URL.",
    "invalid connection option|keyword argument": "has an option in its URL that the driver does not know.",
}
_ON_A_STATEMENT = {
    r"server closed the connection|terminating connection|connection (is |was |to server was )?(lost|closed|reset)"
    r"|lost connection|gone away|consuming input failed|could not (send|receive) data|unexpected eof": (
        "dropped the connection. Nothing is lost, and the next run tries again."
    ),
    "lock timeout|lock wait timeout|database (table )?is locked|deadlock": (
        "has a table locked by another session. End that one, or wait for it."
    ),
    "permission denied|command denied|access denied|must be owner|insufficient privileges": (
        f"refused a statement, for want of a right to use{{name}}. {_GRANT}"
    ),
    "read.?only": "refused a statement that writes, in a read-only transaction.",
    "no space left|disk is full|table .* is full": "could not go on, since a disk is full.",
    "depend on it": "cannot replace a table that a view depends on. Drop the view first.",
    "not a database|is malformed": "is damaged, or is no database.",
    "syntax": "refused a statement: it has a syntax error near{name}.",
    "ambiguous|duplicate column": "refused a statement: the column name{name} is ambiguous. Rename one with AS.",
    "column.* (does not exist|not found)|(no such|unknown|invalid) column|does not have a column": (
        "refused a statement: column{name} does not exist."
    ),
    "(function|operator).* does not exist|no such function|no function matches": (
        "refused a statement: no function or operator{name} takes such values."
    ),
    "(relation|table|view).* does(n't| not) exist|no such table|invalid object name|no files found": (
        "refused a statement: relation{name} does not exist."
    ),
    "already exists": "refused a statement: relation{name} already exists.",
}
_NAME = re.compile(
    r"""(?i)"([^"]+)"|(?<!\w)'([^']+)'|(?:: |with name |for (?:table|view|schema) |function )([\w.]+)(?=$|\(| does)"""
)


class DatabaseError(UserError):
    """The team's database could not be reached, or refused a statement."""


def is_raised_in(error: Exception, packages: set[str]) -> bool:
    """A driver also raises Python's own errors, as when it cannot decode a cell."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    modules += [kind.__module__ for kind in type(error).__mro__]
    return any(module.partition(".")[0] in packages for module in modules)


def is_timeout(error: Exception) -> bool:
    """The server's own limit, which the text tells from an administrator's cancelling."""
    return _code(_cause(error)) == _QUERY_CANCELED and "timeout" in str(_cause(error))


def of_connecting(error: Exception) -> str:
    """The cause and the fix, to follow "The database"."""
    cause = _cause(error)
    return _meaning(_ON_CONNECTING, str(cause)) or f"cannot be reached: {_kind(cause)}. {_CHECK_URL}"


def of_statement(error: Exception, statement: str) -> str:
    """Likewise. `statement` holds no cell."""
    cause = _cause(error)
    kinds = {kind.__name__ for kind in type(cause).__mro__}
    if kinds & {"DataError", "IntegrityError", "UnicodeError"} or _state(cause).startswith(_OF_A_ROW):
        return f"failed on a row with {_kind(cause)}. Its own log or client says which."
    said = str(cause.args[-1] if cause.args else "").strip().partition("\n")[0]
    if getattr(error, "connection_invalidated", False):
        said = "lost connection"
    if not (meaning := _meaning(_ON_A_STATEMENT, said)):
        return f"refused a statement with {_kind(cause)}. Its own log or client says why."
    if name := _name_in_both(said, statement):
        return meaning.format(name=f' "{name}"')
    return re.sub(r"( near| to use)?\{name\}", "", meaning)


def _meaning(meanings: dict[str, str], said: str) -> str | None:
    return next((text for sign, text in meanings.items() if re.search(sign, said, re.IGNORECASE)), None)


def _name_in_both(said: str, statement: str) -> str | None:
    """As the statement writes it. A server may have put its database's name before it."""
    for name in map("".join, _NAME.findall(said)):
        for spelling in name, name.rpartition(".")[2]:
            if spelling and (found := re.search(rf"(?i)(?<!\w){re.escape(spelling)}(?!\w)", statement)):
                return found[0]
    return None


def _cause(error: Exception) -> Exception:
    """The driver's own, which SQLAlchemy wraps."""
    return getattr(error, "orig", None) or error


def _state(cause: Exception) -> str:
    return str(getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or "")


def _code(cause: Exception) -> str:
    number = cause.args[0] if cause.args[1:] and type(cause.args[0]) is int else ""  # MySQL's
    return str(number or getattr(cause, "sqlite_errorname", "") or _state(cause))


def _kind(cause: Exception) -> str:
    return f"{type(cause).__name__} {_code(cause)}".strip()
