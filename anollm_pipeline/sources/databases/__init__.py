"""Runs a query and writes its rows to a Parquet file. There is one module for each way of doing so."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from anollm_pipeline.project import SourceSettings
from anollm_pipeline.sources.databases.reader import QueryReader
from anollm_pipeline.store.records import Source


@contextmanager
def open_query(
    settings: SourceSettings, source: Source | Literal["keys"], table: str, root: Path, scratch: Path
) -> Iterator[QueryReader]:
    """On a read-only session. The database's errors in the block become UserErrors that quote no cell."""
    query, name = settings.query(source) or "", f"The {source}_query of {table}"
    if not settings.url_env:
        from anollm_pipeline.sources.databases.duckdb_file import open_file

        with open_file(settings, query, name, root, scratch) as reader:
            yield reader
        return

    from anollm_pipeline.database import connect
    from anollm_pipeline.sources.databases.generic import GenericReader
    from anollm_pipeline.sources.databases.postgres import PostgresReader

    with connect(
        settings.url_env,
        root,
        read_only=True,
        timeout_seconds=settings.timeout_seconds,
        task=f"{name} could not be read.",
    ) as connection:
        is_postgres = (connection.dialect.name, connection.dialect.driver) == ("postgresql", "psycopg")
        yield (PostgresReader if is_postgres else GenericReader)(connection, query, name)
