"""Typed rows as signals and checks read them. Each view of a column is worked out once."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.columns.text import fold
from anollm_pipeline.columns.typed import Typed

LARGEST = 1e100  # keeps a square within float64
_MOST_DECIMALS = 6


@dataclass(frozen=True)
class Labels:
    """A column of text as models compare it, with case and spacing folded."""

    codes: np.ndarray  # [rows], into `distinct`; -1 for missing
    distinct: pd.Index

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    @cached_property
    def keys(self) -> np.ndarray:
        """[rows]: a number for each cell that is the same in any table."""
        return np.append(self.distinct_keys, label_keys([None]))[self.codes]

    @cached_property
    def distinct_keys(self) -> np.ndarray:
        return label_keys(self.distinct.tolist())

    def for_rows(self, values: Any, missing: Any) -> np.ndarray:
        """Spread one value for each distinct label over the rows."""
        return np.append(values, missing)[self.codes]


class Cells:
    def __init__(self, rows: Typed) -> None:
        self.rows = rows
        self._views: dict[tuple[str, str], Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        """Rows may lack an id column."""
        return column in self.rows.values or column in self.rows.ids

    def __getitem__(self, column: str) -> pd.Series:
        frame = self.rows.values if column in self.rows.values else self.rows.ids
        return self.view("series", column, lambda: frame[column])

    def take(self, rows: np.ndarray | slice) -> Cells:
        return Cells(self.rows.take(rows))

    def sample(self, most: int) -> Cells:
        return self if len(self) <= most else self.take(evenly_spaced(len(self), most))

    def numbers(self, column: str) -> np.ndarray:
        """With NaN for missing. A time is in days since 1970."""

        def read() -> np.ndarray:
            if (values := self[column]).dtype.kind == "M":
                return (values.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
            return values.to_numpy().clip(-LARGEST, LARGEST)

        return self.view("numbers", column, read)

    def matrix(self, columns: Iterable[str]) -> np.ndarray:
        """[rows, columns] of numbers."""
        return np.column_stack([np.empty((len(self), 0)), *map(self.numbers, columns)])

    def net(self, sides: Mapping[str, float]) -> np.ndarray:
        """The sum of some numbers, each times its sign. NaN where all of them are missing."""
        numbers = self.matrix(sides)
        return np.where(np.isnan(numbers).all(1), np.nan, np.nan_to_num(numbers) @ list(sides.values()))

    def labels(self, column: str) -> Labels:
        return self.view("labels", column, lambda: Labels(*pd.factorize(fold(self[column]))))

    def keys(self, column: str) -> np.ndarray:
        """[rows]: a hash of each cell, of any role."""
        if self[column].dtype.kind != "M":
            return self.labels(column).keys
        return self.view(
            "keys", column, lambda: pd.util.hash_array(self.numbers(column) + 0.0, categorize=False)
        )

    def blank(self, column: str) -> np.ndarray:
        """An unreadable cell has no value, but is not blank."""
        blank = self[column].isna().to_numpy(copy=True)
        if column in self.rows.unreadable:
            blank[self.rows.unreadable[column].index] = False
        return blank

    def step(self, column: str) -> float:
        """What a column's numbers are rounded to, such as 0.01, or 0 if they are not."""

        def find() -> float:
            values = self.numbers(column)[:: len(self) // 2000 + 1]
            values = values[np.abs(values) < 1e12]
            for decimals in range(_MOST_DECIMALS + 1):
                scaled = values * 10.0**decimals
                is_off = np.abs(scaled - scaled.round()) > 1e-4 * np.abs(scaled).clip(max=1)
                if is_off.sum() <= 0.01 * len(values):
                    return 10.0**-decimals
            return 0.0

        return self.view("step", column, find)

    def view[T](self, kind: str, column: str, make: Callable[[], T]) -> T:
        if (kind, column) not in self._views:
            self._views[kind, column] = make()
        return self._views[kind, column]


def label_keys(labels: Iterable[str | None]) -> np.ndarray:
    """A 64-bit hash of each label. Folding leaves no label empty, so that stands for missing."""
    return pd.util.hash_array(np.array([label or "" for label in labels], dtype=object), categorize=False)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """Positions of at most `most` rows, so that all dates are among them."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values))
