"""The `keys_query`, which lists the rows that a database still has.

The other queries cannot tell: a row also leaves their results when it grows old, or is paid or audited.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources.bookmarks import is_whole_read_due
from anollm_pipeline.sources.databases import open_query
from anollm_pipeline.sources.queries import check_key, once
from anollm_pipeline.store.records import KEYS_QUERY, Record, now
from anollm_pipeline.store.table import Table

_OF_ONE_TABLE = re.compile(
    r"""(?isx) \s* select \s+ (?: \* | [\w"]+ (?: \s*,\s* [\w"]+ )* ) \s+ from \s+ ([\w."]+)
    (?: \s+ where \s (?!.*\bunion\b) .* )? [\s;]*"""
)


class Keys(NamedTuple):
    path: Path  # a Parquet file
    types: list[str]  # of its columns, in the database's terms


class _LastRead(Record, frozen=True):
    query: str
    at: datetime


@contextmanager
def fetch_keys(table: Table, folder: Path) -> Iterator[Keys | None]:
    """None unless a whole read is due. One counts as done when the block ends."""
    settings, path = table.settings.source, table.layout.path / f"{KEYS_QUERY}.json"
    with once(table, KEYS_QUERY) as is_first:
        last = _LastRead.read(path) if settings.changed else None
        is_due = not last or last.query != settings.keys_query or is_whole_read_due(last.at, settings)
        if not (settings.keys_query and is_first and is_due):
            yield None
            return
        with open_query(settings, "keys", table.name, table.project.root, folder) as reader:
            check_key(table, KEYS_QUERY, reader.columns)
            reader.write(file := folder / f"{KEYS_QUERY}.parquet")
            keys = Keys(file, reader.types)
        yield keys
        if settings.changed:
            table.save(_LastRead(query=settings.keys_query, at=now()), path)


def draft_keys_query(table: Table, folder: Path) -> str | None:
    """If both queries read one table. It then has the history too, so it is no queue that rows pass through."""
    settings, key = table.settings.source, table.settings.key
    normal, incoming = (
        _OF_ONE_TABLE.fullmatch(query or "") for query in (settings.normal_query, settings.incoming_query)
    )
    if not (normal and incoming and normal[1] == incoming[1] and all(map(str.isidentifier, key))):
        return None
    query = f"SELECT {', '.join(key)} FROM {normal[1]}"
    drafted = settings.model_copy(update={KEYS_QUERY: query})
    try:
        with open_query(drafted, "keys", table.name, table.project.root, folder) as reader:
            check_key(table, KEYS_QUERY, reader.columns)
    except UserError:  # as when the database wants the key's name in quotes
        return None
    return query
