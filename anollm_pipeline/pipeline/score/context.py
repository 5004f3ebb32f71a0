"""What a batch is judged beside: sums and entries of the stored rows that came before it.

It is a cache of the newest batches, so a night adds one batch and takes one off. It follows from what is
stored and from nothing else: after a kill it catches up, and after a drop or a retrain it is built again.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.findings import entries
from anollm_pipeline.findings.changes.baseline import sample_of
from anollm_pipeline.findings.history import past_of
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import headers, parquet, sql
from anollm_pipeline.store.records import Batch, Record, digest
from anollm_pipeline.store.table import Table

_OWN = ["id", "seq", "is_incoming", "is_counted"]  # what the context adds to an entry
_LEAST_COPIES = (
    10  # of rows from normal/, for a batch to be taken for those rows and not for their duplicates
)


class _Contents(Record, frozen=True):
    basis: str  # a digest of the model and the settings that rows were read with
    batches: dict[int, str]  # by `seq`, a digest of each that changes with its rows


class Context:
    counts: Counts
    _batches: dict[int, str]
    _entries: pd.DataFrame | None

    def __init__(self, table: Table, model: str, detector: Detector) -> None:
        self._table, self._detector = table, detector
        self._stored = {batch.seq: batch for batch in table.stored() if batch.rows or batch.rows_removed}
        self._plan = table.card(model).plan
        self._learned = _learned_ids(table, model) if detector.uses_context else np.empty(0, np.uint64)
        self._basis = digest(model, table.settings.files.aliases, detector.uses_context)
        self._clear()
        folder = table.layout.context
        if (contents := _Contents.read(folder / "contents.json")) and contents.basis == self._basis:
            self._batches = dict(contents.batches)
            self.counts = Counts(pd.read_parquet(folder / "counts.parquet"))
            self._entries = pd.read_parquet(folder / "entries.parquet")

    def take_in(self, batch: Batch) -> tuple[pd.DataFrame, Typed]:
        """Move on to a batch that has rows. Returns its entries, and the sample in which to look for changes."""
        if self._detector.uses_context:
            self._move_to(batch)
        own, sample = self._read(batch)
        if self._detector.uses_context:
            self._add(batch, own)
        assert sample is not None
        return own, sample

    def past(self, batch: Batch, own: pd.DataFrame) -> pd.DataFrame | None:
        """The entries that the batch just taken in is compared with."""
        if self._entries is None or not self._detector.finder.finds_schemes:
            return None
        others = self._entries[self._entries["seq"] != batch.seq]
        normal, earlier = (others[others["is_incoming"] == each].drop(columns=_OWN) for each in (False, True))
        return past_of(own, normal, earlier, _LEAST_COPIES)

    def save(self) -> None:
        if self._entries is not None:
            with self._table.work.folder(self._table.layout.context) as folder:
                self.counts.table.to_parquet(folder / "counts.parquet")
                self._entries.to_parquet(folder / "entries.parquet", index=False)
                _Contents(basis=self._basis, batches=self._batches).write(folder / "contents.json")

    def _clear(self) -> None:
        self._batches = {}
        self.counts = Counts.total([])
        self._entries = None

    def _move_to(self, batch: Batch) -> None:
        """Hold exactly the batches that come before this one."""
        stored = self._stored.values()
        normal = _newest([each for each in stored if each.source == "normal"])
        earlier = _newest([each for each in stored if each.source == "incoming" and each.seq < batch.seq])
        # Rows can be taken off only while they are stored, and a row that one of them replaced cannot come back.
        if any(
            seq not in self._stored
            or mark != _mark(self._stored[seq])
            or (seq >= batch.seq and self._stored[seq].source == "incoming")
            for seq, mark in self._batches.items()
        ):
            self._clear()
        wanted = {each.seq: each for each in [*normal, *earlier]}
        if self._entries is not None and (old := self._batches.keys() - wanted.keys()):
            self._take_off(self._entries["seq"].isin(old).to_numpy())
            self._batches = {seq: mark for seq, mark in self._batches.items() if seq not in old}
        for seq in sorted(wanted.keys() - self._batches.keys()):
            if self._notation(wanted[seq]) is not None:
                self._add(wanted[seq], self._read(wanted[seq], with_sample=False)[0])

    def _read(self, batch: Batch, with_sample: bool = True) -> tuple[pd.DataFrame, Typed | None]:
        """A batch's entries. Those of its rows that the model has not learned join the counts."""
        detector, parts, sample = self._detector, [], None
        is_known = batch.id in self._plan.batches or not detector.uses_context
        for ids, rows in self._chunks(batch):
            is_counted = ~np.isin(ids, self._learned) & (not is_known)
            if is_counted.any():
                self.counts += detector.summarize(rows.take(is_counted))
            own = dict(zip(_OWN, (ids, batch.seq, batch.source == "incoming", is_counted), strict=True))
            parts.append(entries.entries_of(rows, detector.finding_columns_).assign(**own))
            if with_sample:
                sample = sample_of(rows if sample is None else Typed.concat([sample, rows]))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(), sample

    def _add(self, batch: Batch, own: pd.DataFrame) -> None:
        """Keep one version of each row: the newest, and one that was scored before one from normal/."""
        self._batches[batch.seq] = _mark(batch)
        if parts := [
            part for part in (self._entries, entries.without_names(own)) if part is not None and len(part)
        ]:
            self._entries = every = pd.concat(parts, ignore_index=True)
            shared = every.loc[every["id"].duplicated(keep=False), _OWN].sort_values(["is_incoming", "seq"])
            outdated = every.index.isin(shared.index[shared["id"].duplicated(keep="last")])
            if batch.rows_removed:
                removed = _hashed(parquet.read(self._table.layout.removed(batch.id))["_row_id"])
                outdated |= (every["id"].isin(removed) & (every["seq"] < batch.seq)).to_numpy()
            self._take_off(outdated)

    def _take_off(self, chosen: np.ndarray) -> None:
        assert self._entries is not None
        if not chosen.any():
            return
        leaving = self._entries[chosen]
        for seq, ids in leaving[leaving["is_counted"]].groupby("seq")["id"]:
            for _, rows in self._chunks(self._stored[seq], ids.to_numpy()):
                self.counts -= self._detector.summarize(rows)
        self._entries = self._entries[~chosen].reset_index(drop=True)

    def _chunks(self, batch: Batch, only: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Typed]]:
        notation, aliases = self._notation(batch) or {}, self._table.settings.files.aliases
        for raw in parquet.chunks(self._table.layout.raw(batch.id)):
            ids = _hashed(raw["_row_id"])
            wanted = np.ones(len(ids), bool) if only is None else np.isin(ids, only)
            if wanted.any():
                yield (
                    ids[wanted],
                    chunks.to_typed(raw.filter(wanted), self._detector.schema_, notation, aliases),
                )

    def _notation(self, batch: Batch) -> Mapping[str, Any] | None:
        """None for a batch from before a change of columns, which the model cannot read."""
        schema, aliases = self._detector.schema_, self._table.settings.files.aliases
        if not schema.features.keys() <= set(headers.spelled(batch.columns, schema.features, aliases)):
            return None
        try:
            return chunks.notation_of(self._table.layout, batch.id, schema, aliases)
        except UserError:
            return None


def _newest(batches: list[Batch]) -> list[Batch]:
    """As many of the last batches as `entries.recent` may need."""
    rows = 0
    for number, batch in enumerate(reversed(batches), 1):
        rows += batch.rows
        if rows >= (entries.KEPT_ROWS if number >= entries.KEPT_DAYS else entries.MOST_ROWS):
            return batches[-number:]
    return batches


def _mark(batch: Batch) -> str:
    return digest(batch.id, batch.rows)


def _hashed(ids: pa.ChunkedArray) -> np.ndarray:
    return pd.util.hash_array(ids.to_numpy(), categorize=False)


def _learned_ids(table: Table, model: str) -> np.ndarray:
    if not (files := list(table.layout.shards(model).glob("*.parquet"))):
        return np.empty(0, np.uint64)
    with sql.connect() as db:
        normal = db.sql(f"SELECT _row_id FROM {sql.parquet(files)} WHERE NOT _is_anomaly")
        return _hashed(normal.to_arrow_table()["_row_id"])
