"""Rows as detectors take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Sparse = dict[str, pd.Series]  # for each column that has any, some of its cells by their position
_SPARSE = ("unreadable", "units", "offsets")


@dataclass(frozen=True)
class Typed:
    values: pd.DataFrame  # the features. number: float64; time: datetime64[us]; others: str, as typed
    unreadable: Sparse = field(default_factory=dict)  # the text of a cell whose value is NaN or NaT
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)  # as text, the id columns that the rows have
    units: Sparse = field(default_factory=dict)  # the currency or percent sign beside a number
    offsets: Sparse = field(default_factory=dict)  # the minutes by which a time's clock is ahead of UTC

    def __post_init__(self) -> None:
        if self.ids.columns.empty:
            object.__setattr__(self, "ids", pd.DataFrame(index=pd.RangeIndex(len(self))))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: ArrayLike | slice) -> "Typed":
        """The rows at some positions or under a mask, numbered afresh."""
        chosen = rows if isinstance(rows, slice) else np.asarray(rows)
        positions = np.arange(len(self))[chosen] if isinstance(chosen, slice) or chosen.size else np.arange(0)
        sparse: dict[str, Sparse] = {part: {} for part in _SPARSE}
        for part, columns in sparse.items():
            for name, cells in getattr(self, part).items():
                if len(taken := cells.reindex(positions).reset_index(drop=True).dropna()):
                    columns[name] = taken
        values, ids = (frame.take(positions).reset_index(drop=True) for frame in (self.values, self.ids))
        return Typed(values, ids=ids, **sparse)

    @staticmethod
    def concat(parts: Sequence["Typed"]) -> "Typed":
        """One or more sets of rows, one after another. An id column that a set lacks is missing there."""
        starts = np.cumsum([0, *map(len, parts[:-1])])
        sparse: dict[str, Sparse] = {}
        for part in _SPARSE:
            pieces: dict[str, list[pd.Series]] = {}
            for start, rows in zip(starts, parts, strict=True):
                for name, cells in getattr(rows, part).items():
                    pieces.setdefault(name, []).append(cells.set_axis(cells.index + start))
            sparse[part] = {name: pd.concat(cells) for name, cells in pieces.items()}
        ids = pd.concat([rows.ids for rows in parts], ignore_index=True).astype("str")
        return Typed(pd.concat([rows.values for rows in parts], ignore_index=True), ids=ids, **sparse)
