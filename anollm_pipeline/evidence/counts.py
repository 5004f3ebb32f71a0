"""Summaries of rows that add up across batches, so that context costs the same however much has come before."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

_TYPES = {"statistic": "uint64", "first": "uint64", "second": "uint64", "count": "int64"}
_KEY = ["statistic", "first", "second"]


@dataclass(frozen=True, eq=False)
class Counts:
    """Whole-number sums, by a statistic and two keys. So they do not depend on the order of rows or on chunks.

    They belong to the model that made them. `table` can be stored as it is.
    """

    table: pd.DataFrame

    @classmethod
    def of(
        cls, statistic: int, first: np.ndarray, second: np.ndarray | int, count: np.ndarray | int = 1
    ) -> Self:
        columns = dict(zip(_TYPES, (np.uint64(statistic), first, second, count), strict=True))
        return cls.total([cls(pd.DataFrame(columns).astype(_TYPES))])

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> Self:
        tables = [part.table for part in parts] or [pd.DataFrame(columns=list(_TYPES)).astype(_TYPES)]
        sums = pd.concat(tables).groupby(_KEY, as_index=False).sum()
        return cls(sums[sums["count"] != 0].reset_index(drop=True))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts.total([self, other])

    def __sub__(self, other: "Counts") -> "Counts":
        return self + Counts(other.table.assign(count=-other.table["count"]))

    def __len__(self) -> int:
        return len(self.table)

    def part(self, statistic: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One statistic's first keys, second keys and sums."""
        statistics, *columns = self._columns
        mine = statistics == np.uint64(statistic)
        first, second, count = (column[mine] for column in columns)
        return first, second, count

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        return [self.table[name].to_numpy(kind) for name, kind in _TYPES.items()]


def look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The value for each wanted key, or 0 where the sorted `keys` lack it."""
    if not len(keys):
        return np.zeros((len(wanted), *values.shape[1:]), values.dtype)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return (values[places].T * (keys[places] == wanted)).T
