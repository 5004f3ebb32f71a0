"""The most that each party or item has had, which auditors set each new amount against."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import look_up


@dataclass(frozen=True, eq=False)
class Largest:
    column: str
    by: str
    keys: np.ndarray  # sorted
    table: np.ndarray  # [keys, 2]: the group's rows and its largest size

    @classmethod
    def fit(cls, rows: Cells, column: str, by: str) -> Self:
        groups = pd.Series(np.abs(rows.numbers(column))).groupby(rows.keys(by)).agg(["count", "max"])
        return cls(column, by, groups.index.to_numpy(np.uint64), groups.fillna(0).to_numpy(float))

    def excess(self, rows: Cells) -> np.ndarray:
        """The log of how many times its group's largest an amount is. The more rows a group has, the more that says."""
        count, largest = look_up(self.keys, self.table, rows.keys(self.by)).T
        sizes = np.nan_to_num(np.abs(rows.numbers(self.column)))
        over = np.log(np.maximum(sizes, largest).clip(min=1e-300)) - np.log(largest.clip(min=1e-300))
        return over * np.sqrt(np.log2(1 + count)) * (largest > 0)
