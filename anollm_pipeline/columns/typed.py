"""Rows as detectors take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

type Sparse = dict[str, pd.Series]  # for each column that has any, some of its cells by their position
_SPARSE = ("unreadable", "units", "offsets")
_CALENDAR = np.array(["0001-01-01", "9999-12-31T23:59:59.999999"], "datetime64[us]")  # the last means never


@dataclass(frozen=True)
class Typed:
    values: pd.DataFrame  # the features. number: float64; time: datetime64[us], on its own clock; else str
    unreadable: Sparse = field(default_factory=dict)  # the text of a cell whose value is NaN or NaT
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)  # as text, the id columns that the rows have
    units: Sparse = field(default_factory=dict)  # the currency or percent sign beside a number
    offsets: Sparse = field(default_factory=dict)  # the minutes by which a time's clock is ahead of UTC

    def __post_init__(self) -> None:
        for part in _SPARSE:
            filled = {name: cells for name, cells in getattr(self, part).items() if len(cells)}
            object.__setattr__(self, part, filled)
        if self.ids.columns.empty:
            object.__setattr__(self, "ids", pd.DataFrame(index=pd.RangeIndex(len(self))))

    def __len__(self) -> int:
        return len(self.values)

    def in_utc(self) -> pd.DataFrame:
        """The values, with each time that has an offset in UTC."""
        moved = {}
        for name, minutes in self.offsets.items():
            ahead = minutes.reindex(self.values.index, fill_value=0).to_numpy(int).astype("timedelta64[m]")
            moved[name] = np.clip(self.values[name].to_numpy() - ahead, *_CALENDAR)
        return pd.DataFrame(dict(self.values.items()) | moved, index=self.values.index, copy=False)

    def take(self, rows: ArrayLike | slice) -> Typed:
        """The rows at some positions or under a mask, numbered afresh."""
        chosen = rows if isinstance(rows, slice) else np.asarray(rows)
        positions = np.arange(len(self))[chosen] if isinstance(chosen, slice) or chosen.size else np.arange(0)
        sparse = {part: _taken(getattr(self, part), positions) for part in _SPARSE}
        values, ids = (frame.take(positions).reset_index(drop=True) for frame in (self.values, self.ids))
        return Typed(values, ids=ids, **sparse)

    @staticmethod
    def concat(parts: Sequence[Typed]) -> Typed:
        """One or more sets of rows, one after another. An id column that a set lacks is missing there."""
        starts = np.cumsum([0, *map(len, parts[:-1])])
        sparse = {part: _joined([getattr(rows, part) for rows in parts], starts) for part in _SPARSE}
        ids = pd.concat([rows.ids for rows in parts], ignore_index=True).astype("str")
        return Typed(pd.concat([rows.values for rows in parts], ignore_index=True), ids=ids, **sparse)


def _taken(columns: Sparse, positions: np.ndarray) -> Sparse:
    return {name: cells.reindex(positions).reset_index(drop=True).dropna() for name, cells in columns.items()}


def _joined(parts: list[Sparse], starts: np.ndarray) -> Sparse:
    moved = [(n, c.set_axis(c.index + starts[i])) for i, part in enumerate(parts) for n, c in part.items()]
    return {name: pd.concat(cells for n, cells in moved if n == name) for name in dict(moved)}
