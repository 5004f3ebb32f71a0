"""Impossible dates and hours, dates in the wrong order, and columns that disagree with their date."""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from anollm_pipeline.columns.text import fold
from anollm_pipeline.evidence.checks.check import (
    HABIT_EXCEPTIONS,
    MIN_SUPPORT,
    RELATION_EXCEPTIONS,
    Check,
    Failure,
    NormalRows,
    failing,
)
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells

_YEAR = 365.25
_YEARS_BEFORE, _YEARS_AFTER = 2, 8  # or the history's span, if longer. A model may be left to run for years
_MOST_TIMES = 12
_ROWS_FOR_HOURS, _FEWEST_HOURS = 1000, 6  # with fewer hours, the times are those of a scheduled job
# What programs write for no date: the zeros of .NET, SQL Server, Excel and Unix, and their ends of time.
_PLACEHOLDERS = np.array(
    [
        *("0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1904-01-01", "1969-12-31"),
        *("1970-01-01", "2099-12-31", "2999-12-31", "4712-12-31", "9999-01-01", "9999-09-09", "9999-12-31"),
    ],
    dtype="datetime64[D]",
).astype(float)
_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "year": lambda times: times.dt.year,
    "month": lambda times: times.dt.month,
    "year and month": lambda times: times.dt.year * 100 + times.dt.month,
    "month's name": lambda times: times.dt.month_name(),
    "month's short name": lambda times: times.dt.month_name().str[:3],
    "quarter": lambda times: times.dt.quarter,
    "quarter's name": lambda times: "Q" + times.dt.quarter.astype("str"),
    "week": lambda times: times.dt.isocalendar().week,
    "weekday": lambda times: times.dt.day_name(),
}


def real_days(rows: Cells, column: str) -> np.ndarray:
    """Whole days since 1970, with NaN for a blank or a placeholder."""
    days = np.floor(rows.numbers(column))
    return np.where(np.isin(days, _PLACEHOLDERS), np.nan, days)


class PossibleDate(Check, frozen=True):
    kind: Literal["date"] = "date"
    column: str
    first: float  # the history's bulk, in days since 1970
    last: float
    usual: list[float]  # days outside it that many rows have, such as 9999-12-31 for "still open"

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("time"):
            days = np.floor(history.cells.numbers(column))
            days = days[~np.isnan(days)]
            distinct, counts = np.unique(days, return_counts=True)
            if not len(real := days[~np.isin(days, _PLACEHOLDERS)]):
                continue
            first, last = np.quantile(
                real, [RELATION_EXCEPTIONS / 2, 1 - RELATION_EXCEPTIONS / 2], method="nearest"
            )
            check = cls(column=column, first=first, last=last, usual=[])
            usual = check._impossible(distinct) & (counts > max(RELATION_EXCEPTIONS * len(days), 2))
            yield check.model_copy(update={"usual": distinct[usual].tolist()})

    def test(self, rows: Cells) -> Iterator[Failure]:
        ends = np.array([self.first, self.last], dtype=int).astype("datetime64[D]")
        first, last = ends.astype("datetime64[Y]")
        years = f"near {first}" if first == last else f"near {first} to {last}"
        days = np.floor(rows.numbers(self.column))
        wrong, placeholder = self._impossible(days), np.isin(days, _PLACEHOLDERS)
        yield from failing(self.column, wrong & placeholder, f"a real date {years}, not a placeholder")
        yield from failing(self.column, wrong & ~placeholder, f"a date {years}")

    def _impossible(self, days: np.ndarray) -> np.ndarray:
        span = self.last - self.first
        early = days < self.first - max(span, _YEARS_BEFORE * _YEAR)
        late = days > self.last + max(span, _YEARS_AFTER * _YEAR)
        return (early | late | np.isin(days, _PLACEHOLDERS)) & ~np.isin(days, self.usual)


class Hours(Check, frozen=True):
    """The longest stretch of the day in which the history has no row, less an hour at each end."""

    adds_to_score: ClassVar[bool] = False

    kind: Literal["hours"] = "hours"
    column: str
    opens: int  # the history's first hour after that stretch
    closes: int  # and its last before it

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("time"):
            hours = history.cells[column].dt.hour.dropna().to_numpy(int)
            if len(hours) >= _ROWS_FOR_HOURS and len(seen := np.unique(hours)) >= _FEWEST_HOURS:
                steps = (np.roll(seen, -1) - seen) % 24
                closes = seen[steps.argmax()]
                yield cls(column=column, opens=(closes + steps.max()) % 24, closes=closes)

    def test(self, rows: Cells) -> Iterator[Failure]:
        times = rows[self.column]
        since_closing = (times.dt.hour - self.closes) % 24
        wrong = (since_closing > 1) & (since_closing < (self.opens - self.closes) % 24 - 1)
        has_hour = times != times.dt.normalize()  # a bare date has none
        if len(positions := np.flatnonzero(wrong & has_hour)):
            value = times.iloc[positions].dt.strftime("%H:%M").reset_index(drop=True)
            yield Failure(self.column, positions, f"{self.opens:02}:00 to {self.closes:02}:59", value)


class DateOrder(Check, frozen=True):
    kind: Literal["date_order"] = "date_order"
    column: str
    after: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column, after in permutations(history.columns("time")[:_MOST_TIMES], 2):
            gaps = history.cells.numbers(column) - history.cells.numbers(after)
            later, earlier = np.sum(gaps > 0), np.sum(gaps < 0)
            if later >= 5 * MIN_SUPPORT and earlier <= 2.5 * HABIT_EXCEPTIONS * later:
                yield cls(column=column, after=after)

    def test(self, rows: Cells) -> Iterator[Failure]:
        days = rows.numbers(self.column) - rows.numbers(self.after)
        if len(positions := np.flatnonzero(days < 0)):
            value = wording.each((days[positions] * 86400).round(), lambda gap: wording.gap(gap, self.after))
            yield Failure(self.column, positions, f"no earlier than {self.after}", value)


class CalendarPart(Check, frozen=True):
    """A column that restates a part of a date, such as its month."""

    kind: Literal["calendar"] = "calendar"
    column: str
    time: str
    part: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        rows = history.cells.sample(500)
        columns = [
            name
            for name in history.columns("number", "category", drifting=True)
            if name in history.drifting or rows[name].nunique() > 2
        ]
        for time in history.columns("time")[:_MOST_TIMES] if columns else ():
            for part, write in _PARTS.items():
                written = fold(write(rows[time].dropna())).reindex(rows[time].index)
                # A part that never changed in the history matches a fiscal one by chance.
                for column in columns if written.nunique() > 1 else ():
                    if np.mean(_differs(rows, column, written) | written.isna()) <= RELATION_EXCEPTIONS:
                        yield cls(column=column, time=time, part=part)

    def test(self, rows: Cells) -> Iterator[Failure]:
        times = rows[self.time]
        written = _PARTS[self.part](times.dropna()).astype("str").reindex(times.index)
        are_filled = written.notna().to_numpy() & ~rows.blank(self.column)
        wrong = _differs(rows, self.column, fold(written)) & are_filled
        if self.part == "week" and rows[self.column].dtype.kind == "f":
            # The ways to number weeks differ by one.
            wrong &= np.abs((rows.numbers(self.column) - written.astype(float).to_numpy() + 26) % 52 - 26) > 1
        if wrong.any():
            noun = self.part.partition("'")[0]  # "month", of "month's name"
            of = f", the {noun} of {self.time}"
            yield Failure(self.column, np.flatnonzero(wrong), written[wrong].reset_index(drop=True) + of)


def _differs(rows: Cells, column: str, written: pd.Series) -> np.ndarray:
    labels = rows.labels(column)
    return labels.for_rows(labels.distinct.str.lstrip("0").to_numpy(object), None) != written.to_numpy(object)
