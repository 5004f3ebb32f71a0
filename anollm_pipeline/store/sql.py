"""In-memory DuckDB connections, and the quoting that keeps users' text as text in SQL."""

import glob
import os
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, wraps
from pathlib import Path
from typing import Any

import duckdb

from anollm_pipeline.store import links

Connection = duckdb.DuckDBPyConnection

_RETRY_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)  # seconds


def connect(spill: Path | None = None) -> Connection:
    """With a folder to spill into, memory stays flat however many rows a query sorts or joins."""
    connection = duckdb.connect(config={"temp_directory": str(spill or "")})
    if spill:  # each thread needs a share of the memory
        connection.execute(f"SET memory_limit = '500MB'; SET threads = {min(os.cpu_count() or 1, 4)}")
    connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
    return connection


def reader() -> Connection:
    """For queries that create only TEMP tables. One database is shared, as starting it outlasts most reads."""
    return _shared().cursor()


@cache
def _shared() -> Connection:
    return connect()


def value(db: Connection, query: str) -> Any:
    """The one cell of a query's result."""
    [(cell,)] = db.execute(query).fetchall()
    return cell


def write(db: Connection, query: str, path: Path, options: str = "COMPRESSION snappy") -> None:
    db.execute(f"COPY ({query}) TO {text(path)} (FORMAT parquet, {options})")


def retried[**Arguments, Result](read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a reader with no lock: a writer may remove or replace a file between its listing and its reading."""

    @wraps(read)
    def retrying(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for pause in _RETRY_PAUSES:
            try:
                return read(*arguments, **options)
            except duckdb.Error as error:
                if not may_be_replaced_file(error):
                    raise
                time.sleep(pause)
        return read(*arguments, **options)

    return retrying


def may_be_replaced_file(error: duckdb.Error) -> bool:
    """Rows that are read by the footer of an earlier file give an error of no special class."""
    return isinstance(error, duckdb.IOException | duckdb.InvalidInputException) or type(error) is duckdb.Error


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def text(value: str | Path) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def timestamp(time: datetime) -> str:
    return f"TIMESTAMP '{time:%F %T.%f}'"


def parquet(files: Iterable[Path], by_name: bool = False) -> str:
    """A relation over exactly these files."""
    patterns = ", ".join(text(_literal(file)) for file in files)
    return f"read_parquet([{patterns}], hive_partitioning = false, union_by_name = {by_name})"


def pattern(root: Path, path: Path) -> str:
    """A literal in which only the part of `path` below `root` is a glob."""
    return text(f"{_literal(root)}/{path.relative_to(root)}")


def _literal(path: Path) -> str:
    """DuckDB takes a backslash in a glob for a separator, and has no escape for it."""
    return glob.escape(str(links.avoiding("\\", path)))
