"""How each day of a month went, from the record of scoring runs."""

from collections import defaultdict
from datetime import date
from itertools import groupby
from typing import Literal, NamedTuple

from anollm_pipeline.pipeline.monthly.month import Month
from anollm_pipeline.store import nights
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table

# A day is `unknown` before the record starts, and until it is over.
State = Literal["clean", "problem", "failed", "no run", "unknown"]


class Day(NamedTuple):
    day: date
    state: State
    causes: tuple[str, ...] = ()
    made_up: bool = False  # a later run of that day did not fail


class Spell(NamedTuple):
    """Days in a row that went wrong in the same way."""

    first: Day
    last: Day


def days_of(table: Table, month: Month) -> list[Day]:
    runs = defaultdict(list)
    for night in nights.between(table.layout, *month.span):
        runs[month.day_of(night.at)].append(night)
    today = month.day_of(now())
    start = month.day_of(first.at) if (first := nights.first(table.layout)) else today
    return [
        _day(day, runs[day]) if runs[day] else Day(day, "no run" if start <= day < today else "unknown")
        for day in month.days
    ]


def bad_spells(days: list[Day]) -> list[Spell]:
    groups = (list(alike) for _, alike in groupby(days, key=lambda day: day[1:]))
    return [Spell(days[0], days[-1]) for days in groups if days[0].state not in ("clean", "unknown")]


def _day(day: date, runs: list[nights.Night]) -> Day:
    """A failure counts though it was made up, and a problem only if it outlasted the day's runs."""
    if failures := tuple(dict.fromkeys(failure for run in runs for failure in run.failures)):
        return Day(day, "failed", failures, made_up=not runs[-1].failures)
    return Day(day, "problem" if runs[-1].problems else "clean", tuple(runs[-1].problems))
