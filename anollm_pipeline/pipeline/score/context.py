"""What a batch is judged beside: sums and entries of the stored rows that came before it.

It is a cache of the newest batches, so a night adds one batch and takes one off. It follows from what is
stored and from nothing else: after a kill it catches up, and after a drop or a retrain it is built again.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings import entries
from anollm_pipeline.findings.changes.baseline import sample_of
from anollm_pipeline.findings.history import past_of
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.store import headers, parquet, sql
from anollm_pipeline.store.id_numbers import to_numbers
from anollm_pipeline.store.records import Batch, Record, digest
from anollm_pipeline.store.table import Table

_OWN = ["id", "seq", "is_incoming", "is_counted"]  # what the context adds to an entry
# Hashes do not shrink, and one chunk is read with no copy.
_PLAIN = {"use_dictionary": False, "compression": None, "write_statistics": False, "row_group_size": 2**26}


class _Contents(Record, frozen=True):
    basis: str  # a digest of the model and the settings that rows were read with
    batches: dict[int, str]  # by `seq`, a digest of each that changes with its rows


class Context:
    counts: Counts
    _batches: dict[int, str]
    _entries: pd.DataFrame | None

    def __init__(self, table: Table, model: str, detector: Detector, notations: Mapping[str, Any]) -> None:
        """`notations` are those of any batches for which they are known already."""
        self._table, self._detector, self._notations = table, detector, dict(notations)
        self._stored = {batch.seq: batch for batch in table.stored() if batch.rows or batch.rows_removed}
        self._plan = table.card(model).plan
        self._learned = _normal_ids_of(table, model) if detector.uses_context else np.empty(0, np.uint64)
        self._basis = digest(model, table.settings.files.aliases, detector.uses_context)
        self._clear()
        folder = table.layout.context
        if (contents := _Contents.read(folder / "contents.json")) and contents.basis == self._basis:
            self._batches = dict(contents.batches)
            self.counts = Counts(pd.read_parquet(folder / "counts.parquet"))
            self._entries = parquet.read(folder / "entries.parquet").to_pandas(split_blocks=True)

    def take_in(self, batch: Batch) -> tuple[Counts | None, Typed]:
        """Move on to a batch that has rows. Returns the counts to score it with, and its sample for changes."""
        sample: list[Typed] = []

        def sampled() -> Iterator[tuple[np.ndarray, Typed]]:
            for ids, rows in self._chunks(batch):
                sample[:] = [sample_of(Typed.concat([*sample, rows]) if sample else rows)]
                yield ids, rows

        if not self._detector.uses_context:
            deque(sampled(), maxlen=0)
            return None, sample[0]
        self._move_to(batch)
        return self._add(batch, sampled()), sample[0]

    def past(self, batch: Batch, own: pd.DataFrame) -> pd.DataFrame | None:
        """The entries that the batch just taken in is compared with. Each has its row's `id` and `seq`."""
        if self._entries is None or not self._detector.finder.finds_schemes:
            return None
        # They are chosen by a few of their columns, so that the others are copied only once.
        every = self._entries[["day", "actor", "key"]].assign(place=np.arange(len(self._entries)))
        is_other = self._entries["seq"] != batch.seq
        normal, earlier = (every[is_other & (self._entries["is_incoming"] == each)] for each in (False, True))
        chosen = past_of(own, normal, earlier)
        if chosen is None:
            return None
        return self._entries.take(chosen["place"]).reset_index(drop=True)

    def save(self) -> None:
        if self._entries is not None:
            with self._table.work.folder(self._table.layout.context) as folder:
                self.counts.table.to_parquet(folder / "counts.parquet")
                self._entries.to_parquet(folder / "entries.parquet", index=False, **_PLAIN)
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
                self._add(wanted[seq], self._chunks(wanted[seq]))

    def _add(self, batch: Batch, parts: Iterable[tuple[np.ndarray, Typed]]) -> Counts:
        """Returns the counts with all of the batch's rows. Of a very large one, only the latest rows stay."""
        self._batches[batch.seq] = _mark(batch)
        is_known, is_incoming = batch.id in self._plan.batches, batch.source == "incoming"
        outdated, winners = self._removed_by(batch), self._outranking(batch)
        counts, kept = Counts.total([]), list[pd.DataFrame]()
        for ids, rows in parts:
            if self._entries is not None:
                outdated |= self._entries["id"].isin(ids).to_numpy() & ~winners
                if winners.any():
                    is_current = ~np.isin(ids, self._entries["id"][winners])
                    ids, rows = ids[is_current], rows.take(is_current)
            is_counted = ~np.isin(ids, self._learned) & (not is_known)
            if is_counted.any():
                counts += self._detector.summarize(rows.take(is_counted))
            own = dict(zip(_OWN, (ids, batch.seq, is_incoming, is_counted), strict=True))
            kept.append(
                entries.without_names(entries.entries_of(rows, self._detector.finding_columns_)).assign(**own)
            )
            if sum(map(len, kept)) > 1.5 * entries.MOST_ROWS:
                kept = [_latest(kept)]
        self._take_off(outdated)
        with_all = self.counts + counts
        if batch.rows > entries.MOST_ROWS:
            kept = [_latest(kept)]
            self.counts += self._counts_of(kept[0])
        else:
            self.counts = with_all
        if every := [part for part in (self._entries, *kept) if part is not None and len(part)]:
            self._entries = pd.concat(every, ignore_index=True)
        return with_all

    def _outranking(self, batch: Batch) -> np.ndarray:
        """A mask of the entries that the batch cannot replace.

        Each row has one version here: the newest, and one that was scored before one from normal/.
        """
        if self._entries is None:
            return np.zeros(0, bool)
        is_incoming, is_newer = self._entries["is_incoming"], self._entries["seq"] > batch.seq
        return (is_incoming & is_newer if batch.source == "incoming" else is_incoming | is_newer).to_numpy()

    def _removed_by(self, batch: Batch) -> np.ndarray:
        """A mask of the entries whose rows were deleted from the batch's file."""
        if self._entries is None or not batch.rows_removed:
            return np.zeros(0 if self._entries is None else len(self._entries), bool)
        removed = to_numbers(parquet.read(self._table.layout.removed(batch.id))["_row_id"])
        return self._entries["id"].isin(removed).to_numpy() & (self._entries["seq"].to_numpy() < batch.seq)

    def _take_off(self, chosen: np.ndarray) -> None:
        if self._entries is not None and chosen.any():
            self.counts -= self._counts_of(self._entries[chosen])
            self._entries = self._entries[~chosen].reset_index(drop=True)

    def _counts_of(self, some: pd.DataFrame) -> Counts:
        """From the stored rows of these entries."""
        counts = Counts.total([])
        for seq, ids in some.loc[some["is_counted"], ["seq", "id"]].groupby("seq")["id"]:
            for _, rows in self._chunks(self._stored[seq], pd.Index(ids.unique())):
                counts += self._detector.summarize(rows)
        return counts

    def _chunks(self, batch: Batch, only: pd.Index | None = None) -> Iterator[tuple[np.ndarray, Typed]]:
        notation, aliases = self._notation(batch) or {}, self._table.settings.files.aliases
        for raw in parquet.chunks(self._table.layout.raw(batch.id)):
            ids = to_numbers(raw["_row_id"])
            wanted = np.ones(len(ids), bool) if only is None else only.get_indexer(ids) >= 0
            if wanted.any():
                yield (
                    ids[wanted],
                    chunks.to_typed(raw.filter(wanted), self._detector.schema_, notation, aliases),
                )

    def _notation(self, batch: Batch) -> Mapping[str, Any] | None:
        """None for a batch from before a change of columns, which the model cannot read."""
        if batch.id in self._notations:
            return self._notations[batch.id]
        schema, aliases = self._detector.schema_, self._table.settings.files.aliases
        if not schema.features.keys() <= set(headers.spelled(batch.columns, schema.features, aliases)):
            return None
        try:
            notation = chunks.notation_of(self._table.layout, batch.id, schema, aliases)
            return self._notations.setdefault(batch.id, notation)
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


def _latest(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """As many entries as one batch may leave in the context, whatever the order of its rows."""
    every = pd.concat(parts, ignore_index=True)
    order = np.lexsort((every["id"], every["day"].to_numpy().view(np.int64)))  # no day at all comes first
    return every.take(np.sort(order[-entries.MOST_ROWS :]))


def _mark(batch: Batch) -> str:
    return digest(batch.id, batch.rows)


def _normal_ids_of(table: Table, model: str) -> np.ndarray:
    if not (files := list(table.layout.shards(model).glob("*.parquet"))):
        return np.empty(0, np.uint64)
    with sql.connect() as db:
        normal = db.sql(f"SELECT _row_id FROM {sql.parquet(files)} WHERE NOT _is_anomaly")
        return to_numbers(normal.to_arrow_table()["_row_id"])
