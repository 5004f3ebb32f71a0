"""Whether a row has taken another's key: a value that was each row's own in the history, with other cells beside it.

The same row again, or one that was corrected in a cell or two, has done nothing of the kind.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.signal import Signal
from anollm_pipeline.profile.counts import look_up
from anollm_pipeline.profile.profiled import ProfiledCells

_KEPT_ROWS = 20_000
_MOST_KEYS, _MOST_COMPARED = 6, 16  # columns
_MOST_SHARED = 0.1  # of the history's cells, in a column that is a key


@dataclass(frozen=True, eq=False)
class Keys(Signal[ProfiledCells]):
    columns: list[str]
    compared: list[str]
    keys: np.ndarray  # [columns, kept rows], each line sorted
    owners: np.ndarray  # [columns, kept rows]: the row of each key, counted from 1
    prints: np.ndarray  # [kept rows, compared]: a byte of each cell's hash
    rarities: np.ndarray  # [columns]: of a shared value, in nats

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        rows = training.sample(_KEPT_ROWS)
        shared = {name: _shared(rows, name) for name in rows.as_written if name in rows}
        columns = sorted((name for name in shared if shared[name] < _MOST_SHARED), key=shared.__getitem__)
        columns = [name for name in columns if _may_be_key(training, held_out, name)][:_MOST_KEYS]
        compared = [name for name in shared if name in rows.rows.values and rows[name].nunique() > 1]
        blank = np.empty(0)
        signal = cls(columns, compared[:_MOST_COMPARED], blank, blank, blank, blank)
        return [signal.refit(rows)] if columns and len(compared) > 1 else []

    def refit(self, normal: ProfiledCells) -> Self:
        rows = normal.sample(_KEPT_ROWS)
        keys = np.array([rows.keys(name) for name in self.columns])
        order = keys.argsort(1)
        return replace(
            self,
            keys=np.take_along_axis(keys, order, 1),
            owners=order.astype(np.int32) + 1,
            prints=self._prints(rows),
            rarities=-np.log([_shared(rows, name) for name in self.columns]),
        )

    def measure(self, rows: ProfiledCells) -> list[Part]:
        return [
            Part("taken_key", [rows.as_written[name] for name in self.columns], rows.once(self._evidence))
        ]

    def remarks(self, rows: ProfiledCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        if (column := rows.fields[field].column) not in self.columns:
            return None
        is_taken = rows.once(self._evidence)[positions, self.columns.index(column)] > 0
        return pd.DataFrame(
            {"given": "", "note": "another row in the history has it"}, np.flatnonzero(is_taken)
        )

    def _evidence(self, rows: ProfiledCells) -> np.ndarray:
        found = np.zeros((len(rows), len(self.columns)))
        for index, name in enumerate(self.columns):
            if name not in rows:
                continue
            owners = (
                look_up(self.keys[index], self.owners[index], rows.keys(name)) * rows[name].notna().to_numpy()
            )
            if len(taken := np.flatnonzero(owners)):
                differing = (self._prints(rows.take(taken)) != self.prints[owners[taken] - 1]).sum(1)
                # One cell that differs is a correction, and from three on it is another row.
                found[taken, index] = self.rarities[index] * np.interp(differing, [1, 3], [0, 1])
        return found

    def _prints(self, rows: ProfiledCells) -> np.ndarray:
        return np.column_stack([rows.keys(name).astype(np.uint8) for name in self.compared])


def _shared(rows: ProfiledCells, column: str) -> float:
    """The share of the filled cells whose value another row has too."""
    counts = (
        rows.labels(column).counts if rows[column].dtype == "str" else rows[column].value_counts().to_numpy()
    )
    return float((counts[counts > 1].sum() + 1) / (counts.sum() + 1))


def _may_be_key(training: ProfiledCells, held_out: ProfiledCells, column: str) -> bool:
    """Not a measurement, and not a file's line number, which starts again in the next file."""
    values = pd.to_numeric(pd.concat([training[column], held_out[column]]), errors="coerce").dropna()
    if training[column].dtype.kind == "M" or not len(values):
        return True
    return bool((values % 1 == 0).all()) and not (values.min() <= 1 and values.max() < 1.2 * len(values))
