"""The `keys_query`, which lists the rows that a database still has.

The other queries cannot tell: a row also leaves their results when it grows old, or is paid or audited.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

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


@dataclass
class Keys:
    path: Path  # a Parquet file
    are_complete: bool = False  # to be set if no stored row is withdrawn, so that none can come back


class _LastRead(Record, frozen=True):
    query: str
    at: datetime
    were_complete: bool = False


@contextmanager
def fetch_keys(table: Table, folder: Path) -> Iterator[Keys | None]:
    """With `changed`, None unless a whole read is due or a row may come back. A read counts when the block ends."""
    settings, path = table.settings.source, table.layout.path / f"{KEYS_QUERY}.json"
    with once(table, KEYS_QUERY) as is_first:
        last = _LastRead.read(path) if settings.changed else None
        is_settled = last and last.were_complete and last.query == settings.keys_query
        is_due = not (last and is_settled) or is_whole_read_due(last.at, settings)
        if not (settings.keys_query and is_first and is_due):
            yield None
            return
        with open_query(settings, "keys", table.name, table.project.root, folder) as reader:
            check_key(table, KEYS_QUERY, reader.columns)
            reader.write(file := folder / f"{KEYS_QUERY}.parquet")
        table.work.remove(path)  # so that the next run looks again if this one fails
        yield (keys := Keys(file))
        if settings.changed:
            table.save(_LastRead(query=settings.keys_query, at=now(), were_complete=keys.are_complete), path)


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
