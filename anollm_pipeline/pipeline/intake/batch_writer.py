"""Makes a batch of one file. It exists from the moment that its folder is renamed into place."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake import history
from anollm_pipeline.pipeline.intake.isolation import blamed_on_file
from anollm_pipeline.pipeline.intake.raw import Reading, write_raw
from anollm_pipeline.pipeline.intake.respelled import respelled
from anollm_pipeline.pipeline.intake.unchanged import leave_out_unchanged
from anollm_pipeline.store import headers, sql, versions
from anollm_pipeline.store.drop import finish_drops
from anollm_pipeline.store.records import SOURCES, Batch
from anollm_pipeline.store.table import Table

log = logging.getLogger(__name__)


class _NothingNew(Exception):
    pass


class BatchWriter:
    """For the length of one intake. It keeps `batches` up to date."""

    def __init__(self, table: Table, batches: list[Batch], db: sql.Connection) -> None:
        self._table, self._batches, self._db = table, batches, db
        self._look_at_table()

    def store(self, batch: Batch, file: Path, before_commit: Callable[[Path], None]) -> Batch | None:
        """Store the file's rows, or else hold it. Returns None if a batch that was held still is.

        `before_commit` gets the batch's folder.
        """
        table, was_held = self._table, batch.held

        def finish(folder: Path) -> None:
            batch.write(folder / "batch.json")
            before_commit(folder)

        try:
            with table.work.folder(table.layout.batch(batch.id)) as folder:
                batch = self._compare(self._read(batch, file, folder, self._reading), folder)
                finish(folder)
        except UserError as error:
            batch = batch.but(held=str(error), columns=getattr(error, "present", []))
            if was_held:
                if batch not in self._batches:
                    table.update(batch)
                return None
            with table.work.folder(table.layout.batch(batch.id)) as folder:
                (folder / "held").mkdir()
                file.copy_into(folder / "held")
                finish(folder)
        others = [other for other in self._batches if other.id != batch.id]
        self._batches[:] = sorted([*others, batch], key=lambda other: other.seq)
        return batch

    def read_again(self, old: Batch, new: Batch, file: Path) -> Batch | None:
        """Put `new` in the place of `old`, if the file gives other cells under the settings as they are now."""
        table = self._table
        try:
            with table.work.folder(table.layout.batch(new.id)) as folder:
                new = self._read(new, file, folder, self._reading.again(table, new))
                if not old.rows_unchanged:
                    _check_differs(table, old, new, folder)
                new = self._compare(new, folder)
                _check_differs(table, old, new, folder)
                new.write(folder / "batch.json")
        except (_NothingNew, UserError) as error:
            if isinstance(error, UserError):
                log.warning("%s stays as it was first read, since the new settings fail. %s", old.file, error)
            table.update(old.but(read_with=new.read_with))
            return None
        finish_drops(table)
        self._batches[:] = table.batches()
        self._look_at_table()
        return new

    def _look_at_table(self) -> None:
        self._reading = Reading.of(self._table)
        self._stored = {source: versions.StoredRows(self._table, self._db, source) for source in SOURCES}

    def _read(self, batch: Batch, file: Path, folder: Path, reading: Reading) -> Batch:
        dropped = history.dropped_records(batch, self._batches)
        with blamed_on_file():
            batch = write_raw(self._table, batch, file, folder, reading, dropped)
        first = next((b for b in self._batches if b.source == "normal" and b.stored), batch)
        known = [*reading.roles, *(batch if first.id == batch.replaces else first).columns]
        new_columns = [name for name in headers.spelled(batch.columns, known, {}) if name not in known]
        return batch.but(new_columns=new_columns, key=list(self._table.settings.key))

    def _compare(self, batch: Batch, folder: Path) -> Batch:
        """With the stored rows, and with the last version of its file."""
        stored = [other for other in self._batches if other.source == batch.source and other.stored]
        earlier = [other for other in stored if other.seq < batch.seq]
        with blamed_on_file():
            if twice := self._stored[batch.source].under_other_ids(batch, folder / "raw.parquet", earlier):
                raise UserError(
                    f"{twice:,} of its rows came before the table's key was changed, and would be stored twice. "
                    "Set the key back, or drop the batches that brought them."
                )
            matched = self._stored[batch.source].match(
                batch,
                folder / "raw.parquet",
                stored,
                partial(respelled, self._table, batch, folder, self._db),
            )
            unmatched = (
                other for other in self._batches if other.in_raw and (other.held or other.seq > batch.seq)
            )
            batch = batch.but(corrects=matched.corrects or any(o.source == batch.source for o in unmatched))
            if matched.rows and batch.source == "incoming" and not batch.key and not batch.extends:
                most = sql.value(self._db, "SELECT mode(stored_seq) FROM matches")
                repeated = history.last_namesake(batch.source, batch.file, earlier)
                repeated = repeated or next(other for other in earlier if other.seq == most)
                batch = batch.but(rows_rewritten=versions.count_rewritten(self._table, repeated, self._db))
            if matched.rows:
                batch = leave_out_unchanged(batch, folder, self._db)
            if not batch.from_query and (
                previous := history.last_namesake(batch.source, batch.file, earlier)
            ):
                batch = versions.note_removed(self._table, batch, folder, previous, self._db)
        return batch


def _check_differs(table: Table, old: Batch, new: Batch, folder: Path) -> None:
    if (old.columns, old.rows_read, old.rows) != (new.columns, new.rows_read, new.rows):
        return
    columns = ", ".join(map(sql.name, [*old.columns, "_line"]))
    with sql.connect() as db:
        first, second = (
            sql.value(db, f"SELECT sum(hash({columns})) FROM {sql.parquet([raw])}")
            for raw in (table.layout.raw(old.id), folder / "raw.parquet")
        )
    if first == second:
        raise _NothingNew
