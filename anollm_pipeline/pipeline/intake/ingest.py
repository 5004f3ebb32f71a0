"""Takes in what is new in a table's feeds, and tries held files again."""

import logging
import re
import time
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake import history
from anollm_pipeline.pipeline.intake.isolation import reader
from anollm_pipeline.sources import feeds
from anollm_pipeline.sources.existing_keys import fetch_keys
from anollm_pipeline.sources.known_keys import copy_keys
from anollm_pipeline.sources.protocol import Arrival, Delivery, Feed, StillChanging, Unreadable
from anollm_pipeline.sources.seen import Seen, intake_settings
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.records import KEYS_QUERY, SOURCES, Batch, digest, next_seq, now
from anollm_pipeline.store.table import Table

if TYPE_CHECKING:
    from anollm_pipeline.pipeline.intake.batch_writer import BatchWriter

log = logging.getLogger(__name__)


def ingest(table: Table) -> list[Batch]:
    """Returns the batches that are new, or that were held and now are not.

    A feed that fails stops no other. Its error is raised once they have been taken in, unless there are batches
    that can be scored: then the run goes on, and the error is a lasting problem.
    """
    with table.work.scratch() as scratch, sql.connect(spill=scratch) as db:
        intake = _Intake(table, db)
        intake.correct_aliases()
        intake.retry_held()
        intake.take_new()
    if intake.failures and not Seen.of(table).failures:
        raise UserError("\n".join(intake.failures.values()))
    return list(filter(None, intake.taken))


class _Intake:
    def __init__(self, table: Table, db: sql.Connection) -> None:
        self.table, self.db = table, db
        self.batches, self.seen = table.batches(), Seen.of(table)
        self.read_with = headers.reading_settings(table.settings)
        self.taken: list[Batch | None] = []
        self.failures: dict[Feed | str, str] = {}
        self.unreadable: dict[str, str] = {}

    @cached_property
    def writer(self) -> BatchWriter:
        reader.start()
        # It loads pandas, which an idle run does without.
        from anollm_pipeline.pipeline.intake.batch_writer import BatchWriter

        return BatchWriter(self.table, self.batches, self.db)

    def correct_aliases(self) -> None:
        for batch in headers.misaliased(self.table):
            from anollm_pipeline.pipeline.intake.realiasing import realias  # and pandas

            try:
                self.taken.append(realias(self.table, batch, _batch_id(batch.file, batch.id, "aliases")))
            except UserError as error:
                self.failures[batch.id] = f"The new aliases do not suit {batch.file}. {error}"
            self.batches[:] = self.table.batches()

    def retry_held(self) -> None:
        """From the warehouse's own copy, since the landed file may have been overwritten since."""
        for batch in [batch for batch in self.batches if batch.held and not batch.in_raw]:
            folder = self.table.layout.batch(batch.id)
            file, batch = next((folder / "held").iterdir()), batch.but(read_with=self.read_with)
            self.taken.append(self.writer.store(batch, file, partial(copy_keys, folder)))

    def take_new(self) -> None:
        listed: list[Arrival] = []
        feed_of: dict[str, Feed] = {}  # by an arrival's mark
        for source in SOURCES:
            found = (self._list(feed, feed_of) for feed in feeds.of(self.table, source))
            listed += feeds.in_order(chain.from_iterable(found))
        new = self.seen.to_fetch(self.table, listed)
        if new:
            quiet = min(arrival.quiet_seconds() for arrival in new)
            time.sleep(max(self.table.settings.quiet_seconds - quiet, 0))
        marks = {arrival.mark for arrival in listed} - {arrival.mark for arrival in new}
        contents = {arrival.key: self.seen.contents.get(arrival.key, "") for arrival in listed}
        if self.failures:  # what could not be listed is not gone
            marks, contents = marks | self.seen.valid_marks(self.table), contents | self.seen.contents
        for arrival in new:
            if (feed := feed_of[arrival.mark]) in self.failures:
                continue
            try:
                content = self._take_if_whole(arrival)
            except UserError as error:
                self.failures[feed] = str(error)
                continue
            if content is not None and arrival.size is not None:
                marks.add(arrival.mark)
                contents[arrival.key] = content
        if self.table.settings.source.keys_query and not self.failures:
            self._withdraw_deleted()
        can_score = self.failures and self.table.ledger().live and self.table.waiting()
        seen = Seen(
            failures=tuple(self.failures.values()) if can_score else (),
            marks=frozenset(marks),
            contents={key: content for key, content in contents.items() if content},
            unreadable=self.unreadable,
            read_with=self.read_with,
            held_under=intake_settings(self.table),
        )
        if seen != self.seen:
            self.table.save(seen, self.table.layout.seen)

    def _withdraw_deleted(self) -> None:
        """After the other queries, so that any row which they brought was there to be listed."""
        try:
            with self.table.work.scratch() as folder, fetch_keys(self.table, folder) as keys:
                if keys:
                    from anollm_pipeline.pipeline.intake.deletions import follow_keys  # and pandas

                    new = list(filter(None, self.taken))
                    self.taken += follow_keys(self.table, keys, new, self.db)
        except UserError as error:
            self.failures[KEYS_QUERY] = str(error)

    def _list(self, feed: Feed, feed_of: dict[str, Feed]) -> list[Arrival]:
        try:
            arrivals = feed.listing()
        except UserError as error:
            self.failures[feed] = str(error)
            return []
        feed_of.update((arrival.mark, feed) for arrival in arrivals)
        return arrivals

    def _take_if_whole(self, arrival: Arrival) -> str | None:
        """Returns the digest of its content, or None if a later run must take it."""
        if arrival.size == 0:
            return ""  # `problems` reports it for as long as it lies there
        last = history.last_namesake(arrival.source, arrival.name, self.batches)
        is_known = last and (last.mark, last.read_with) == (arrival.mark, self.read_with)
        if last and is_known and not arrival.may_change_unmarked:
            return last.digest  # by a run that was killed before it could say so in `Seen`
        try:
            with self.table.work.scratch() as folder, arrival.fetch(folder) as delivery:
                if delivery:
                    self._take(arrival, delivery)
        except StillChanging:
            log.warning("%s is still being written. A later run will take it.", arrival)
            return None
        except Unreadable as error:
            log.warning("%s A later run will try again.", error)
            self.unreadable[arrival.key] = str(error)
            return None
        return delivery.digest if delivery else ""

    def _take(self, arrival: Arrival, delivery: Delivery) -> None:
        twin = history.same_content(arrival, delivery.digest, self.batches)
        batch = self._new_batch(arrival, delivery)
        if twin:
            changed = self.seen.contents.get(arrival.key) != delivery.digest
            if changed and history.is_back(arrival, twin, self.batches, bool(self.table.settings.key)):
                batch = batch.but(id=_batch_id(arrival.name, twin.id, batch.seq))
            else:
                if twin.in_raw and twin.read_with != self.read_with:
                    self._read_again(twin, batch, delivery.path)
                return
        start = None if batch.from_query else history.start_of(arrival, delivery, self.batches)
        stalled = start if start and start.held and not start.in_raw else None  # nothing of it could be read
        batch = batch.but(extends=stalled.extends if stalled else start and start.id)
        self.taken.append(self.writer.store(batch, delivery.path, partial(_finish, arrival, delivery)))
        if stalled:
            self.table.work.remove(self.table.layout.batch(stalled.id))
            self.batches[:] = [other for other in self.batches if other.id != stalled.id]

    def _read_again(self, old: Batch, blank: Batch, file: Path) -> None:
        kept = {name: getattr(old, name) for name in ("seq", "file", "arrived_at", "extends")}
        new = blank.but(id=_batch_id(old.file, old.id, self.read_with), replaces=old.id, **kept)
        self.taken.append(self.writer.read_again(old, new, file))

    def _new_batch(self, arrival: Arrival, delivery: Delivery) -> Batch:
        types = delivery.types or {}
        names = headers.spelled(types, self.table.settings.key, self.table.settings.files.aliases)
        return Batch(
            id=_batch_id(arrival.name, arrival.source, delivery.digest),
            seq=next_seq(self.batches),
            source=arrival.source,
            file=arrival.name,
            digest=delivery.digest,
            size=delivery.size,
            arrived_at=now(),
            modified_ns=arrival.modified_ns,
            mark=arrival.mark,
            read_with=self.read_with,
            source_types=dict(zip(names, types.values(), strict=True)),
        )


def _batch_id(file: str, *facts: object) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", Path(file).stem.lower()))[:40].rstrip("-") or "batch"
    return f"{stem}-{digest(*facts)[:10]}"


def _finish(arrival: Arrival, delivery: Delivery, folder: Path) -> None:
    delivery.add_keys(folder)
    if not arrival.is_whole():
        raise StillChanging
