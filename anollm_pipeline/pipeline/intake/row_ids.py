"""What makes a row the same row (`_row_id`), and the same version of it (`_cells`)."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.store import hashes, sql


def _row_id(texts: Iterable[str]) -> str:
    """With a letter first, since a spreadsheet would round an id that happened to be all digits."""
    return f"'r' || {hashes.of_texts(texts)}"


class RowNamer:
    """Names one batch's rows, a chunk at a time. It keeps 8 bytes for each row that it has met."""

    def __init__(
        self, connection: sql.Connection, file: str, key: list[str], ignored: Collection[str] = ()
    ) -> None:
        self._connection, self._file, self._key, self._ignored = connection, file, key, ignored
        self._met = np.empty(0, np.uint64)  # sorted

    def name(self, rows: pa.Table) -> tuple[pa.Array, pa.Array, np.ndarray]:
        """Each row's id, the hash of its cells, and the reason to reject it or else ""."""
        columns = sorted(rows.column_names, key=fold_name)
        if not self._key:  # an ignored cell may be all that tells two rows apart
            file, cells = sql.text(self._file), hashes.of_texts(map(sql.name, columns))
            hashed, numbers, ids = self._select(
                rows, f"{cells} AS _cells, hash(_cells), {_row_id([file, '_cells', '0'])}"
            )
            repeats = self._count_earlier(numbers.to_numpy())
            if (is_repeat := repeats > 0).any():
                repeated = pa.table({"cells": hashed, "repeat": repeats}).filter(is_repeat)
                (own,) = self._select(repeated, _row_id([file, "cells", "repeat"]))
                ids = pc.replace_with_mask(ids, is_repeat, own.combine_chunks())
            return ids, hashed, np.full(len(rows), "")
        cells = hashes.of_texts(
            sql.name(column) for column in columns if fold_name(column) not in self._ignored
        )
        key = [f"trim({sql.name(column)})" for column in self._key]
        missing = " OR ".join(f"coalesce({part}, '') = ''" for part in key)
        hashed, ids, numbers, keyless = self._select(
            rows, f"{cells}, {_row_id(key)} AS _row_id, hash(_row_id), {missing}"
        )
        reasons = np.full(len(rows), "", dtype=object)
        reasons[self._count_earlier(numbers.to_numpy()) > 0] = "an earlier row of this batch has the same key"
        reasons[keyless.to_numpy()] = "the key is missing"
        return ids, hashed, reasons

    def _select(self, rows: pa.Table, expressions: str) -> list[pa.ChunkedArray]:
        return self._connection.from_arrow(rows).select(expressions).to_arrow_table().columns

    def _count_earlier(self, numbers: np.ndarray) -> np.ndarray:
        """How many times each number was met before."""
        order = np.argsort(numbers)
        ranked = numbers[order]
        before = np.searchsorted(self._met, ranked, "right")
        counts = np.zeros(len(numbers), np.int64)
        if len(self._met) and (is_met := self._met[before - 1] == ranked).any():
            counts[order[is_met]] = before[is_met] - np.searchsorted(self._met, ranked[is_met])
        if (ranked[1:] == ranked[:-1]).any():
            counts[np.argsort(numbers, kind="stable")] += np.arange(len(ranked)) - np.searchsorted(
                ranked, ranked
            )
        self._met = np.insert(self._met, before, ranked)
        return counts
