"""How far back a query with a `changed` column must read.

A row becomes visible when it is committed, which may be long after it was stamped. Three things catch such rows:
each read overlaps the last; a transaction that was open during a read holds the next one back; and now and then
the whole result is read. `known_keys` leaves out what comes twice.
"""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from pydantic import Field

from anollm_pipeline.errors import UserError
from anollm_pipeline.project import SourceSettings
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import Record, now

Stamp = int | datetime

_OVERLAP_ROWS = 10_000  # for a column of numbers, whose unit is not known
_EASTMOST = timedelta(hours=14)  # how far a time with no zone can be ahead of UTC


class Bookmark(Record, frozen=True):
    """None stands for the start of the table."""

    question: str  # a digest of the database, the query and its columns
    read_whole_at: datetime
    reached: Stamp | None = None  # the newest stamp so far, less the overlap
    # Each open transaction, with what had been reached before it began.
    waiting: dict[str, Stamp | None] = Field(default_factory=dict)

    def start(self, settings: SourceSettings) -> Stamp | None:
        """The oldest stamp to fetch."""
        if is_whole_read_due(self.read_whole_at, settings):
            return None
        stamps = [self.reached, *self.waiting.values()]
        return None if None in stamps else min((stamp for stamp in stamps if stamp is not None), key=_place)

    def after(self, reached: Stamp | None, open_transactions: list[str], whole: bool) -> Self:
        """A whole read may move it back, as after a restore from a backup."""
        still_open = {name: self.waiting.get(name, self.reached) for name in open_transactions}
        if whole:
            return self.but(reached=reached, waiting=still_open, read_whole_at=now())
        stamps = [stamp for stamp in (self.reached, reached) if stamp is not None]
        return self.but(reached=max(stamps, key=_place), waiting=still_open)


def is_whole_read_due(last: datetime, settings: SourceSettings) -> bool:
    days = (now() - last) / timedelta(days=1)
    return not 0 <= days < 0.98 * settings.full_read_days  # tonight may start earlier than last week


def _place(stamp: Stamp) -> float:
    """For comparing, since one of SQLite's columns may hold times both with a zone and without."""
    return stamp.replace(tzinfo=UTC).timestamp() if isinstance(stamp, datetime) else stamp


def reached_in(result: Path, position: int, settings: SourceSettings, db: sql.Connection) -> Stamp | None:
    """The newest stamp among the fetched rows, less the overlap. One in the future is a slip, and does not count."""
    db = db.cursor().execute("SET SESSION TimeZone = 'UTC'")
    stamps = f"(SELECT #{position + 1}::VARCHAR AS stamp FROM {sql.parquet([result])})"
    first = db.sql(f"FROM {stamps} WHERE stamp NOT IN ('', 'infinity', '-infinity') LIMIT 1").fetchall()
    if not first:
        return None
    [(example,)] = first
    if re.fullmatch(r"-?\d+(\.\d+)?", example):
        numbers = f"SELECT try_cast(stamp AS BIGINT) - 1 AS number FROM {stamps}"  # the cast may round up
        found = db.sql(f"{numbers} ORDER BY number DESC LIMIT 1 OFFSET {_OVERLAP_ROWS}").fetchall()
        return found[0][0] if found else None
    if not re.match(r"\d{4}-\d\d-\d\d", example):
        raise UserError(
            f'changed = "{settings.changed}" names a column that holds neither times nor numbers. Name another, '
            "or cast it in the query."
        )
    in_utc = bool(re.search(r"\+00(:00)?$", example))
    latest = now().replace(tzinfo=None) + (timedelta() if in_utc else _EASTMOST)
    newest = sql.value(db, f"SELECT max(stamp) FROM {stamps} WHERE stamp BETWEEN '1000-' AND '{latest}'")
    if not (time := newest and sql.value(db, f"SELECT try_cast({sql.text(newest[:19])} AS TIMESTAMP)")):
        return None
    return time.replace(tzinfo=UTC if in_utc else None) - timedelta(hours=settings.overlap_hours)
