"""A date that lies far from the rest of its batch, as 7 April does once it is written as 4 July.

Months ahead is no impossible date, since a model may run for years. Only the batch shows what the date is today.
Rows that come late are ordinary, so an early date fails only if its day and month seem swapped.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.checks.check import (
    HABIT_EXCEPTIONS,
    MIN_SUPPORT,
    BatchCheck,
    Failure,
    NormalRows,
)
from anollm_pipeline.evidence.checks.dates import real_days
from anollm_pipeline.profile.cells import Cells

_LEAST_GAP = 21  # days without a row. Swapped dates lie a month apart, and a holiday is shorter
_SWAPPABLE = 12  # the days of a month that can be taken for a month
_MOST_STRAYS = 0.05  # of the batch. More rows near one date are a second period


class StrayDate(BatchCheck, frozen=True):
    adds_to_score: ClassVar[bool] = False

    kind: Literal["stray_date"] = "stray_date"
    column: str
    gap: float  # the days without a row that set a date apart
    last: float | None  # where the history ends, in days since 1970. None if it trails off, as due dates do

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("time"):
            days = real_days(history.cells, column)
            if len(distinct := np.unique(days := days[~np.isnan(days)])) > 1:
                gap = max(_LEAST_GAP, 3 * np.median(np.diff(distinct)))
                low, high, last = np.quantile(days, [0.05, 0.95, 1 - HABIT_EXCEPTIONS], method="nearest")
                ends_sharply = last - high <= (high - low) / 10 + gap
                yield cls(column=column, gap=gap, last=last if ends_sharply else None)

    @property
    def reads(self) -> list[str]:
        return [self.column]

    def test(self, rows: Cells) -> Iterator[Failure]:
        days = real_days(rows, self.column)
        positions = np.flatnonzero(~np.isnan(days))
        if len(days := days[positions]) < MIN_SUPPORT or np.ptp(days) <= self.gap:
            return
        # A run is a stretch of days with no gap. The main one has most of the rows.
        distinct = np.unique(days)
        gap = max(self.gap, 2 * np.median(np.abs(days - np.median(days))))
        runs = np.searchsorted(distinct[np.diff(distinct, prepend=-np.inf) > gap], days, side="right")
        shares = np.bincount(runs) / len(days)
        main = days[runs == shares.argmax()]
        if shares.max() <= 0.5 or len(main) == len(days):
            return
        first, last = np.quantile(main, [0.01, 0.99], method="nearest")
        span = " to ".join(dict.fromkeys(_written(np.array([first, last]))))
        swapped = _swapped(days)
        # A whole batch that was read in the wrong order has lost the first days of its month.
        fits = (swapped >= first - _SWAPPABLE) & (swapped <= last + _SWAPPABLE)
        is_swapped = np.zeros(len(days), bool)
        for side in days < main.min(), days > main.max():
            if side.any() and fits[side].mean() >= 0.5:  # one late row in thirty fits by chance
                is_swapped |= side & fits
        if is_swapped.any():
            expected = _written(swapped[is_swapped])
            remark = "expected " + expected + f", with day and month swapped: its batch is of {span}"
            yield Failure(self.column, positions[is_swapped], expected, remark=remark)
        if self.last is not None:
            is_ahead = (days > max(main.max(), self.last + self.gap)) & (shares[runs] <= _MOST_STRAYS)
            if (is_ahead := is_ahead & ~is_swapped).any():
                yield Failure(self.column, positions[is_ahead], f"a date near the rest of its batch, {span}")


def _swapped(days: np.ndarray) -> np.ndarray:
    """With the day for the month and the month for the day, or NaN."""
    dates = days.astype(int).astype("datetime64[D]")
    months, years = dates.astype("datetime64[M]"), dates.astype("datetime64[Y]")
    day, month = (dates - months).astype(int), (months - years).astype(int)
    swapped = (years.astype("datetime64[M]") + day).astype("datetime64[D]") + month
    return np.where(day < _SWAPPABLE, swapped.astype(int), np.nan)


def _written(days: np.ndarray) -> pd.Series:
    return pd.Series(np.datetime_as_string(days.astype(int).astype("datetime64[D]")), dtype="str")
