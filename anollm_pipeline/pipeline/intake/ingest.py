"""Takes in new files and query rows. A batch exists from the moment that its folder is renamed into place."""

import logging
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources import folders, queries
from anollm_pipeline.sources.folders import Arrival
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.records import SOURCES, Batch, Source, digest, now
from anollm_pipeline.store.table import Table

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
    return intake.taken


class _Intake:
    def __init__(self, table: Table, db: sql.Connection) -> None:
        self.table, self.db = table, db
        self.batches = table.batches()
        self.roles = headers.roles(table.settings, table.typing())
        self.taken: list[Batch] = []

    def retry_held(self) -> None:
        """From the warehouse's own copy, since the landed file may have been overwritten since."""
        for batch in self.batches:
            if batch.held and not batch.in_raw:
                folder = self.table.layout.batch(batch.id)
                self._publish(batch, next((folder / "held").iterdir()), keys=folder / queries.KEYS)

    def take_files(self) -> None:
        seen = folders.seen(self.table)
        listed = [arrival for source in SOURCES for arrival in folders.listing(self.table, source)]
        new = [arrival for arrival in listed if arrival.mark not in seen]
        if new:
            quiet = min(arrival.quiet_seconds() for arrival in new)
            time.sleep(max(self.table.settings.quiet_seconds - quiet, 0))
        left = {arrival.mark for arrival in new if not self._take_file(arrival)}
        if (marks := frozenset(arrival.mark for arrival in listed) - left) != seen:
            self.table.save(folders.Seen(marks=marks), self.table.layout.seen)

    def take_query(self, source: Source, folder: Path) -> None:
        if rows := queries.changed_rows(self.table, source, self._next_seq(), folder, self.db):
            content = digest(self._next_seq())  # the same rows are news again once they have changed back
            batch = self._new_batch(source, f"{source}_query", content, rows.stat().st_size)
            self._publish(batch, rows, keys=folder / queries.KEYS)

    def _take_file(self, arrival: Arrival) -> bool:
        """Whether the file is dealt with."""

        def check_whole() -> None:
            if not arrival.is_whole():
                raise _StillChanging

        if arrival.size == 0:
            log.warning("%s is empty, so it was passed over.", arrival.path)
            return True
        try:
            check_whole()
            content = folders.content_digest(arrival.path, arrival.size)
            if any((batch.source, batch.digest) == (arrival.source, content) for batch in self.batches):
                return True
            batch = self._new_batch(arrival.source, arrival.name, content, arrival.size)
            start = self._start_of(arrival)
            self._publish(batch.but(extends=start and start.id), arrival.path, before_commit=check_whole)
        except _StillChanging:
            log.warning("%s is still being written. A later run will take it.", arrival.path)
            return False
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != str(arrival.path):
                raise
            log.warning("%s cannot be opened: %s. A later run will try again.", arrival.path, error.strerror)
            return False
        if start and not start.in_raw:  # a copy that had stalled, of which nothing could be read
            self.table.work.remove(self.table.layout.batch(start.id))
            self.batches.remove(start)
        return True

    def _start_of(self, arrival: Arrival) -> Batch | None:
        """The last batch of this name, if the file has only grown since."""
        namesakes = [b for b in self.batches if (b.source, b.file) == (arrival.source, arrival.name)]
        if not namesakes or (last := namesakes[-1]).dropped or last.size >= arrival.size:
            return None
        return last if folders.content_digest(arrival.path, last.size) == last.digest else None

    def _next_seq(self) -> int:
        return self.batches[-1].seq + 1 if self.batches else 1

    def _new_batch(self, source: Source, file: str, content: str, size: int) -> Batch:
        stem = "-".join(re.findall(r"[a-z0-9]+", Path(file).stem.lower()))[:40].rstrip("-") or "batch"
        return Batch(
            id=f"{stem}-{digest(source, content)[:10]}",
            seq=self._next_seq(),
            source=source,
            file=file,
            digest=content,
            size=size,
            arrived_at=now(),
            changed_at=now(),
        )

    def _publish(
        self,
        batch: Batch,
        file: Path,
        keys: Path | None = None,
        before_commit: Callable[[], None] = lambda: None,
    ) -> None:
        from anollm_pipeline.pipeline.intake.raw import (
            write_raw,  # pandas, which a run with nothing new does without
        )

        target, was_held = self.table.layout.batch(batch.id), batch.held

        def finish(folder: Path, record: Batch) -> None:
            if keys and keys.exists():
                shutil.copyfile(keys, folder / keys.name)
            record.write(folder / "batch.json")
            before_commit()

        try:
            with self.table.work.folder(target) as folder:
                batch = write_raw(self.table, batch, file, folder, self.roles, self.db)
                batch = batch.but(new_columns=self._new_columns(batch), changed_at=now())
                finish(folder, batch)
        except UserError as error:
            batch = batch.but(held=str(error), changed_at=now())
            if was_held:
                if batch.held != was_held:
                    self.table.update(batch)
                return
            with self.table.work.folder(target) as folder:
                (folder / "held").mkdir()
                shutil.copyfile(file, folder / "held" / file.name)
                finish(folder, batch)
        self.batches = sorted([*(b for b in self.batches if b.id != batch.id), batch], key=lambda b: b.seq)
        self.taken.append(batch)

    def _new_columns(self, batch: Batch) -> list[str]:
        first = next((b for b in self.batches if b.source == "normal" and b.stored), batch)
        known = [*self.roles, *first.columns]
        return [name for name in headers.spelled(batch.columns, known, {}) if name not in known]
