"""Kinds of row that are always large, such as the rent. Being large is no reason to look at one of those."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.findings.entries import typical_amount
from anollm_pipeline.profile.hashes import hashed

_FEWEST_ROWS = 5
_LOW = 0.1  # the quantile of a kind's amounts that stands for its smallest


class DearKinds(BaseModel, frozen=True):
    # By column and by the hash of a value: its smallest amounts, in typical amounts of the table.
    floors: dict[str, dict[int, float]] = {}

    @classmethod
    def fit(cls, normal: Typed, amounts: np.ndarray, categories: Iterable[str]) -> Self:
        if np.isnan(amounts).all():
            return cls()
        sizes, floors = pd.Series(np.abs(amounts) / typical_amount(amounts)), {}
        for name in categories:
            groups = sizes.groupby(hashed(normal.values[name]))
            low = groups.quantile(_LOW)[groups.count() >= _FEWEST_ROWS]
            if (low > 1).any():
                floors[name] = low[low > 1].round(2).to_dict()
        return cls(floors=floors)

    def discounted(self, rows: Typed, amounts: np.ndarray) -> np.ndarray:
        """Each amount as it would be if its row's kind were no dearer than the rest."""
        dearness = np.ones(len(rows))
        for name, floors in self.floors.items():
            known = pd.Series(list(floors.values()), np.array(list(floors), np.uint64))
            dearness = np.fmax(dearness, known.reindex(hashed(rows.values[name])).to_numpy())
        return amounts / dearness
