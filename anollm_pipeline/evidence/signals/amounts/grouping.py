"""The rows of one category's value, or of one part of the calendar, and how their numbers differ from the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import look_up
from anollm_pipeline.profile.profiled import ProfiledCells

MAD = 1.4826  # a normal distribution's deviation over its median absolute one
_MOST_CATEGORIES = 24
CALENDAR: dict[str, Callable[[pd.Series], pd.Series]] = {
    "time of month": lambda times: (times.dt.day - times.dt.days_in_month - 1).where(
        times.dt.days_in_month - times.dt.day < 5, times.dt.day.clip(upper=4)
    ),
    "time of year": lambda times: times.dt.month,
    "day of the week": lambda times: times.dt.day_of_week,
}


@dataclass(frozen=True, eq=False)
class Grouping:
    """The effect of each value of a category, or of a part of a date."""

    column: str
    part: str | None
    prior_rows: float  # how many rows' worth of "no effect" each group starts with
    keys: np.ndarray  # sorted
    table: np.ndarray  # [keys, 3]: the group's rows, its effect and its spread

    def keys_of(self, rows: Cells) -> np.ndarray:
        if self.part is None:
            return rows.labels(self.column).keys
        return (CALENDAR[self.part](rows[self.column]).fillna(99) + 100).to_numpy(np.uint64)

    def fitted(self, rows: Cells, residuals: np.ndarray) -> Self:
        usable = ~np.isnan(residuals)
        groups = pd.Series(residuals[usable]).groupby(self.keys_of(rows)[usable])
        sizes, medians = groups.size(), groups.median().to_numpy()
        deviations = pd.Series(np.abs(residuals[usable] - medians[groups.ngroup()]))
        count = sizes.to_numpy(float)
        spreads = MAD * deviations.groupby(groups.ngroup()).median().to_numpy() * count / (count - 0.9)
        table = np.column_stack([count, medians * count / (count + self.prior_rows), spreads])
        return replace(self, keys=sizes.index.to_numpy(np.uint64), table=table)

    def repeats(self, rows: Cells, residuals: np.ndarray) -> bool:
        """Whether the history ends as the same time a year before was. A price rise is no season."""
        if self.part != "time of year":
            return True
        ago = np.nanquantile(rows.numbers(self.column), 0.99) - rows.numbers(self.column)
        latest, year_before = (
            pd.Series(residuals[when]).median() for when in (ago <= 30, abs(ago - 355) <= 35)
        )
        monthly_step = np.median(np.abs(np.diff(self.table[:, 1])))
        return bool(abs(latest - year_before) <= 2.5 * monthly_step + np.median(self.table[:, 2]) / 2)

    def look_up(self, rows: Cells) -> np.ndarray:
        """[3, rows]. A group that is new has zeros."""
        return look_up(self.keys, self.table, self.keys_of(rows)).T

    @cached_property
    def variance(self) -> float:
        """Of the effects, which is how little is known of a new group."""
        return float(np.mean(np.square(self.table[:, 1]))) if len(self.table) else 0.0


def candidate_groupings(rows: ProfiledCells) -> Iterator[Grouping]:
    def blank(column: str, part: str | None = None) -> Grouping:
        return Grouping(column, part, 1, np.empty(0, np.uint64), np.empty((0, 3)))

    categories = [name for name in rows.of_kind("category") if len(rows.labels(name).distinct) > 1]
    yield from map(blank, categories[:_MOST_CATEGORIES])
    for column in list(rows.of_kind("weekday", "part_of_day"))[:2]:
        times = rows[column]
        days = (times.quantile(0.99) - times.quantile(0.01)).days if times.notna().any() else 0
        shown_by = {"day of the week": 14, "time of month": 55, "time of year": 330}  # days of history
        yield from (blank(column, part) for part, least in shown_by.items() if days >= least)
