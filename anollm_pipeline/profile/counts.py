"""Summaries of rows that add up across batches, so that context costs the same however much has come before."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile.cells import label_keys

_TYPES = {"statistic": np.uint64, "first": np.uint64, "second": np.uint64, "count": np.int64}


class Counts:
    """Whole-number sums, by a statistic and two keys. So they do not depend on the order of rows or on chunks.

    They belong to the model that made them. `table` can be stored as it is.
    """

    def __init__(self, table: pd.DataFrame | dict[str, np.ndarray]) -> None:
        self._columns = {name: np.asarray(table[name], kind) for name, kind in _TYPES.items()}

    @classmethod
    def of(
        cls, statistic: int, first: np.ndarray, second: np.ndarray | int, count: np.ndarray | int = 1
    ) -> Self:
        columns = np.broadcast_arrays(np.uint64(statistic), first, second, count)
        return cls.total([cls(dict(zip(_TYPES, columns, strict=True)))])

    @classmethod
    def total(cls, parts: Iterable[Counts]) -> Self:
        parts = list(parts)
        columns = {
            name: np.concatenate([np.empty(0, kind), *(part._columns[name] for part in parts)])
            for name, kind in _TYPES.items()
        }
        keys = joined(joined(columns["statistic"], columns["first"]), columns["second"])
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.bincount(places, columns["count"]).astype(np.int64)
        return cls(
            {name: column[firsts[sums != 0]] for name, column in columns.items()} | {"count": sums[sums != 0]}
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns)

    def __add__(self, other: Counts) -> Counts:
        return Counts.total([self, other])

    def __sub__(self, other: Counts) -> Counts:
        return self + Counts(other._columns | {"count": -other._columns["count"]})

    def __len__(self) -> int:
        return len(self._columns["count"])

    def part(self, statistic: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One statistic's first keys, second keys and sums."""
        mine = self._columns["statistic"] == np.uint64(statistic)
        return self._columns["first"][mine], self._columns["second"][mine], self._columns["count"][mine]

    def without(self, statistics: Iterable[int]) -> Counts:
        kept = ~np.isin(self._columns["statistic"], np.fromiter(statistics, np.uint64))
        return Counts({name: column[kept] for name, column in self._columns.items()})


def statistic(*names: str) -> int:
    """The key under which one kind of sums is kept in `Counts`."""
    return int(label_keys(["\x1f".join(names)])[0])


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One hash from two. The product wraps around."""
    return first * np.uint64(0x9E3779B97F4A7C15) + second


def look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The value for each wanted key, or 0 where the sorted `keys` lack it."""
    if not len(keys):
        return np.zeros((len(wanted), *values.shape[1:]), values.dtype)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return (values[places].T * (keys[places] == wanted)).T
