"""Opens a connection with time limits, and turns whatever goes wrong on it into one clear error."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from anollm_pipeline.database import failures, urls
from anollm_pipeline.database.watchdog import Watchdog
from anollm_pipeline.errors import UserError
from anollm_pipeline.redaction import raise_unchained, silenced_logs

_CONNECT_SECONDS = 10
_LOCK_SECONDS = 30
_GRACE = 1.2  # times the limit, so that a server that still answers ends the statement itself


@contextmanager
def connect(
    url_env: str, root: Path, *, read_only: bool, timeout_seconds: float, task: str = ""
) -> Iterator[sa.Connection]:
    """A connection to the database whose URL is in the environment variable `url_env`.

    Nothing is committed unless the caller commits it. A `read_only` connection starts inside a read-only
    transaction. Each statement has `timeout_seconds`, which run until the next one or the block's end.

    An error of SQLAlchemy or of the driver in the block becomes a `DatabaseError` that has no other chained to
    it. Its message starts with `task`, a sentence such as "The normal_query of cards failed."
    """
    packages, watchdog, statement = {"sqlalchemy"}, None, ""

    def starting(connection: sa.Connection, cursor: object, text: str, *_: object) -> None:
        nonlocal statement
        statement = text
        restart_time_limit(connection)

    try:
        with ExitStack() as stack:
            url = urls.read_url(url_env, root)
            urls.check_driver(url, url_env)
            engine = _engine(url, read_only, timeout_seconds)
            driver = engine.dialect.loaded_dbapi
            packages.add(driver.__name__.partition(".")[0])
            stack.enter_context(silenced_logs(packages))
            connection = engine.connect()
            driver_connection: Any = connection.connection.driver_connection
            watchdog = Watchdog(driver_connection, timeout_seconds * _GRACE)
            stack.enter_context(watchdog)
            stack.callback(_close, connection)
            connection.info["watchdog"] = watchdog
            sa.event.listen(connection, "before_cursor_execute", starting)
            if engine.driver == "pyodbc":  # whose connections cannot be interrupted
                driver_connection.timeout = _driver_limit(timeout_seconds)
            if read_only:
                connection.begin()
            yield connection
    except Exception as error:
        if watchdog and not failures.is_raised_in(error, packages):
            raise
        if isinstance(error, UserError):
            why = str(error)
        elif watchdog and (watchdog.fired or failures.is_timeout(error)):
            why = (
                f"The database in {url_env} took over {timeout_seconds:g} seconds for one statement. See what "
                "holds it up, or raise timeout_seconds."
            )
        else:
            fault = failures.of_statement(error, statement) if watchdog else failures.of_connecting(error)
            why = f"The database in {url_env} {fault}"
        raise_unchained(failures.DatabaseError(f"{task} {why}".strip()))


def restart_time_limit(connection: sa.Connection) -> None:
    """Before a statement that goes straight to the driver."""
    connection.info["watchdog"].restart()


def _close(connection: sa.Connection) -> None:
    """A rollback that fails on a dead connection must not hide the error that came first."""
    with suppress(Exception):
        connection.close()


def _engine(url: sa.URL, read_only: bool, seconds: float) -> sa.Engine:
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if read_only and is_file and not Path(url.database or "").is_file():  # which SQLite would create
        raise UserError(f"The SQLite file {url.database} does not exist.")
    options = {name: value for name, value in _driver_options(url, seconds).items() if name not in url.query}
    engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=options)
    statements = _opening_statements(engine.dialect.name, read_only, seconds)

    @sa.event.listens_for(engine, "begin")
    def open_transaction(connection: sa.Connection) -> None:
        for statement in statements:
            connection.exec_driver_sql(statement)

    return engine


def _driver_options(url: sa.URL, seconds: float) -> dict[str, Any]:
    connecting = min(_CONNECT_SECONDS, math.ceil(seconds))
    match url.get_driver_name():
        case "psycopg" | "psycopg2" as driver:
            named = {"connect_timeout": connecting, "fallback_application_name": "anollm"}
            alive = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
            pooled = {"prepare_threshold": None} if driver == "psycopg" else {}  # for PgBouncer
            return named | alive | pooled | {"client_encoding": "utf8"}
        case "pymysql" | "mysqldb":
            limit = _driver_limit(seconds)
            return {"connect_timeout": connecting, "read_timeout": limit, "write_timeout": limit}
        case "pysqlite":  # whose own transactions would leave out CREATE TABLE
            return {"timeout": min(_LOCK_SECONDS, seconds), "isolation_level": None}
        case "pyodbc":
            return {"timeout": connecting}
        case "pymssql":
            return {"login_timeout": connecting, "timeout": _driver_limit(seconds)}
    return {}


def _driver_limit(seconds: float) -> int:
    """After the watchdog's, so that the error is put down to the time limit."""
    return math.ceil(seconds * _GRACE) + 1


def _opening_statements(dialect: str, read_only: bool, seconds: float) -> list[str]:
    """For each transaction, since behind a connection pooler a session's settings would pass to other clients."""
    match dialect:
        case "postgresql":
            limits = [f"SET LOCAL statement_timeout = {math.ceil(seconds * 1000)}"]
            if read_only:
                return ["SET TRANSACTION READ ONLY", *limits]
            return [*limits, f"SET LOCAL lock_timeout = {_LOCK_SECONDS * 1000}"]
        case "sqlite":
            return ["PRAGMA query_only = ON", "BEGIN"] if read_only else ["BEGIN IMMEDIATE"]
        case "mysql" | "mariadb" if read_only:
            return ["START TRANSACTION READ ONLY"]
        case "mysql" | "mariadb":  # which may be set to cut a value that does not fit
            strict = "sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')"
            return [f"SET SESSION {strict}, lock_wait_timeout = {_LOCK_SECONDS}"]
        case "oracle" if read_only:
            return ["SET TRANSACTION READ ONLY"]
    return []
