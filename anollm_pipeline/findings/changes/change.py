"""One way in which rows depart from the history: which rows do, and what they would be without it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import BLANK, Hashes, hash_of, joined
from anollm_pipeline.findings.changes.baseline import Baseline

LEAST_ROWS = 10  # for a change. Fewer are judged one by one


@dataclass(frozen=True)
class Change:
    column: str
    figures: dict[str, Any]  # its `way`, and what a sentence tells of that
    is_fault: bool = True  # False for a new name or a move, which may well be meant
    value: np.uint64 | None = None  # the hash of what the rows now hold, or else
    factor: float = 1  # by which their numbers are multiplied
    scope: str | None = None  # a column, in which the rows have one of `within`
    within: tuple[np.uint64, ...] = ()
    beyond: float = 0  # if only some of the scope's numbers changed: the log of the least factor
    is_renaming: bool = False  # in place of a value or a factor: the rows hold any value that is new

    @property
    def cause(self) -> np.uint64:
        """The same for this change in any batch."""
        if self.value is not None:
            return value_causes(self.column, np.array([self.value]))[0]
        if self.is_renaming:
            return hash_of(f"{self.column} renamed")
        way = "negative" if self.factor < 0 else round(np.log10(self.factor))
        return hash_of(f"{self.column} times {way} in {self.scope} {[int(each) for each in self.within]}")

    def covers(self, hashes: Hashes, baseline: Baseline) -> np.ndarray:
        rows = hashes.rows
        if self.value is not None:
            covered = hashes[self.column] == self.value
        elif self.is_renaming:
            covered = (baseline.count(self.column, hashes[self.column]) == 0) & (hashes[self.column] != BLANK)
        elif self.beyond:
            covered = baseline.oversize(self.column, hashes) / self.beyond > 1
        else:
            covered = np.abs(rows.values[self.column].to_numpy()) > 0
        if self.value == BLANK and self.column in rows.unreadable:
            covered[rows.unreadable[self.column].index] = False
        if self.scope:
            covered &= np.isin(hashes[self.scope], np.array(self.within, np.uint64))
        return covered

    def undone(self, rows: Typed, covered: np.ndarray, baseline: Baseline) -> Typed:
        if self.value is None and not self.is_renaming:
            cells = rows.values[self.column]
            return _with(rows, self.column, cells.mask(covered, (cells / self.factor).round(9)))
        return with_usual(rows, self.column, covered, baseline)


def value_causes(column: str, codes: np.ndarray) -> np.ndarray:
    return joined(np.full(len(codes), hash_of(column)), codes)


def with_usual(rows: Typed, column: str, chosen: np.ndarray, baseline: Baseline) -> Typed:
    """The rows with the usual value in the chosen cells."""
    cells = rows.values[column]
    if cells.dtype.kind == "M" or not chosen.any():
        return rows
    usual = baseline.usual(column, Hashes(rows), chosen)
    return _with(rows, column, cells.mask(chosen, usual))


def _with(rows: Typed, column: str, cells: pd.Series) -> Typed:
    return replace(rows, values=rows.values.assign(**{column: cells}))
