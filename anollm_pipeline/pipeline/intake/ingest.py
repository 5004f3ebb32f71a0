"""Takes in new files and query rows, and tries held files again."""

import logging
import re
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anollm_pipeline.pipeline.intake import history
from anollm_pipeline.sources import folders, queries
from anollm_pipeline.sources.folders import Arrival
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.layout import QUERY_KEYS
from anollm_pipeline.store.records import SOURCES, Batch, Source, digest, now
from anollm_pipeline.store.table import Table

if TYPE_CHECKING:
    from anollm_pipeline.pipeline.intake.publish import Publisher

log = logging.getLogger(__name__)


class _StillChanging(Exception):
    pass


def ingest(table: Table) -> list[Batch]:
    """Returns the batches that are new, or that were held and now are not."""
    with table.work.scratch() as scratch, sql.connect(spill=scratch) as db:
        intake = _Intake(table, db)
        intake.retry_held()
        intake.take_files()
        for source in SOURCES:
            intake.take_query(source, scratch / source)
    return list(filter(None, intake.taken))


class _Intake:
    def __init__(self, table: Table, db: sql.Connection) -> None:
        self.table, self.db = table, db
        self.batches, self.seen = table.batches(), folders.seen(table)
        self.read_with = headers.reading_settings(table.settings)
        self.taken: list[Batch | None] = []

    @cached_property
    def publisher(self) -> "Publisher":
        from anollm_pipeline.pipeline.intake.publish import (
            Publisher,  # pandas, which an idle run does without
        )

        return Publisher(self.table, self.batches, self.db)

    def retry_held(self) -> None:
        """From the warehouse's own copy, since the landed file may have been overwritten since."""
        for batch in [batch for batch in self.batches if batch.held and not batch.in_raw]:
            folder = self.table.layout.batch(batch.id)
            file, batch = next((folder / "held").iterdir()), batch.but(read_with=self.read_with)
            self.taken.append(self.publisher.publish(batch, file, keys=folder / QUERY_KEYS))

    def take_files(self) -> None:
        listed = [arrival for source in SOURCES for arrival in folders.listing(self.table, source)]
        new = self.seen.unseen(self.table, listed)
        if new:
            quiet = min(arrival.quiet_seconds() for arrival in new)
            time.sleep(max(self.table.settings.quiet_seconds - quiet, 0))
        contents = {arrival.key: self.seen.contents.get(arrival.key) for arrival in listed}
        left = set()
        for arrival in new:
            if (content := self._take_if_whole(arrival)) is None:
                left.add(arrival.mark)
            else:
                contents[arrival.key] = content
        seen = folders.Seen(
            marks=frozenset(arrival.mark for arrival in listed) - left,
            contents={key: content for key, content in contents.items() if content},
            read_with=self.read_with,
            held_under=folders.intake_settings(self.table),
        )
        if seen != self.seen:
            self.table.save(seen, self.table.layout.seen)

    def take_query(self, source: Source, folder: Path) -> None:
        if rows := queries.changed_rows(self.table, source, self._next_seq(), folder, self.db):
            content = digest(self._next_seq())  # the same rows are news again once they have changed back
            batch = self._new_batch(source, f"{source}_query", content, rows.stat().st_size)
            self.taken.append(self.publisher.publish(batch, rows, keys=folder / QUERY_KEYS))

    def _take_if_whole(self, arrival: Arrival) -> str | None:
        """Returns the digest of the file's content, or None if a later run must take it."""
        if arrival.size == 0:
            return ""  # `problems` reports it for as long as it lies there
        try:
            _check_whole(arrival)
            content = folders.content_digest(arrival.path, arrival.size)
            self._take(arrival, content)
        except _StillChanging:
            log.warning("%s is still being written. A later run will take it.", arrival.path)
            return None
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != str(arrival.path):
                raise
            log.warning("%s cannot be opened: %s. A later run will try again.", arrival.path, error.strerror)
            return None
        return content

    def _take(self, arrival: Arrival, content: str) -> None:
        twin = history.same_content(arrival, content, self.batches)
        batch = self._new_batch(arrival.source, arrival.name, content, arrival.size)
        batch = batch.but(modified_ns=arrival.modified_ns)
        if twin:
            changed = self.seen.contents.get(arrival.key) != content
            if changed and history.is_back(arrival, twin, self.batches, bool(self.table.settings.key)):
                batch = batch.but(id=_batch_id(arrival.name, twin.id, batch.seq))
            else:
                if twin.in_raw and twin.read_with != self.read_with:
                    self._read_again(twin, batch, arrival)
                return
        start = history.start_of(arrival, self.batches)
        stalled = start if start and start.held and not start.in_raw else None  # nothing of it could be read
        batch = batch.but(extends=stalled.extends if stalled else start and start.id)
        self.taken.append(self.publisher.publish(batch, arrival.path, check=lambda: _check_whole(arrival)))
        if stalled:
            self.table.work.remove(self.table.layout.batch(stalled.id))
            self.batches[:] = [other for other in self.batches if other.id != stalled.id]

    def _read_again(self, old: Batch, blank: Batch, arrival: Arrival) -> None:
        kept = {name: getattr(old, name) for name in ("seq", "file", "arrived_at", "extends")}
        new = blank.but(id=_batch_id(old.file, old.id, self.read_with), replaces=old.id, **kept)
        self.taken.append(self.publisher.read_again(old, new, arrival.path))

    def _next_seq(self) -> int:
        return self.batches[-1].seq + 1 if self.batches else 1

    def _new_batch(self, source: Source, file: str, content: str, size: int) -> Batch:
        return Batch(
            id=_batch_id(file, source, content),
            seq=self._next_seq(),
            source=source,
            file=file,
            digest=content,
            size=size,
            arrived_at=now(),
            read_with=self.read_with,
        )


def _batch_id(file: str, *facts: object) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", Path(file).stem.lower()))[:40].rstrip("-") or "batch"
    return f"{stem}-{digest(*facts)[:10]}"


def _check_whole(arrival: Arrival) -> None:
    if not arrival.is_whole():
        raise _StillChanging
