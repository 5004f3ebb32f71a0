"""Finds the columns whose next values will be new as a matter of course.

A fiscal year, a period, a running total or an odometer says when a row was written, not whether it is right.
A model that learned one would flag every row of the next period. They are told by their cells, not their names.
"""

import calendar
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.checks.balances import find_balances
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.usual import commonest_values
from anollm_pipeline.settings import Role

_ROWS = 20_000
_SURE = 0.97  # of the rows or the steps, which leaves room for faults in the history
_FEWEST_DAYS = 5
_FEWEST_STEPS = 10  # that all go one way by chance once in 500
_MONTHS = [spelling.lower() for spelling in (*calendar.month_name[1:], *calendar.month_abbr[1:], "sept")]
_PARTIES = 8  # categories within which growth is looked for


def drifting_columns(history: Cells, roles: Mapping[str, Role]) -> dict[str, str]:
    """Each such column, with a clause that says why. At least one feature is always left."""
    found = {check.column: "it is a running balance" for check in find_balances(history, roles)}
    history = history.sample(_ROWS)
    categories = [name for name, role in roles.items() if role == "category"]
    for name in categories:
        if 0 < len(months := history.labels(name).distinct) < 12 and months.isin(_MONTHS).all():
            found[name] = "it names months, and has not had them all"
    if len(found) == sum(role != "id" for role in roles.values()):
        return {}
    for time in (name for name, role in roles.items() if role == "time"):
        dated = history.take(np.argsort(history.numbers(time), kind="stable")[: history[time].count()])
        days = np.floor(dated.numbers(time))
        if len(np.unique(days)) < _FEWEST_DAYS:
            continue
        for name, role in roles.items():
            if name in found or role not in ("number", "category"):
                continue
            if _follows_the_calendar(dated, name, time, days):
                found[name] = f'it follows the calendar of "{time}"'
            elif role == "number" and _only_grows(dated, name, days, categories[:_PARTIES]):
                found[name] = f'it moves one way with "{time}"'
    return found


def _follows_the_calendar(rows: Cells, column: str, time: str, days: np.ndarray) -> bool:
    """Whether its values take turns, each for a run of days. `rows` are in the order of time."""
    labels = rows.labels(column)
    filled = labels.codes >= 0
    if filled.mean() < 0.5:
        return False
    if labels.counts.max() >= _SURE * filled.sum() and len(labels.distinct) <= 2:
        return _names_the_period(labels.distinct[labels.counts.argmax()], rows[time])
    by_day = commonest_values(days[filled], labels.codes[filled])
    if by_day.agreeing.sum() < _SURE * filled.sum():
        return False
    codes = by_day.values
    changes = np.count_nonzero(np.diff(codes))
    if not _is_text(rows, column) and not _counts_periods(labels.distinct[codes].astype(float).to_numpy()):
        return False
    shares = np.bincount(codes) / len(codes)
    by_chance = (1 - shares @ shares) * len(codes)
    # Months and weeks come round again, but once a year at most.
    years = 1 + (days[-1] - days[0]) // 350
    in_turn = 0 < changes <= 1.2 * years * np.count_nonzero(shares)
    several_rows_a_day = filled.sum() >= 2 * len(codes)
    return bool(in_turn and (changes <= by_chance / 3 or (several_rows_a_day and _is_text(rows, column))))


def _counts_periods(by_day: np.ndarray) -> bool:
    """Periods go up by one, start again, or jump as 202512 does to 202601. A fee that was raised does not."""
    steps = np.diff(by_day)
    steps = steps[steps != 0]
    return bool(np.all(by_day % 1 == 0) and np.sum((steps == 1) | (by_day.min() > 1900)) >= len(steps) / 2)


def _is_text(rows: Cells, column: str) -> bool:
    return rows[column].dtype == "str"


def _names_the_period(label: str, times: pd.Series) -> bool:
    """Whether a constant, such as FY25 or Q3, names the one year, quarter or month that the history covers."""
    first, last = times.quantile([0.02, 0.98])
    if (last - first).days > 366:
        return False
    years = "|".join(f"{year % 100:02}" for year in range(first.year - 1, last.year + 2))
    patterns = [
        rf"(?<!\d){first.year // 100}({years})(\d\d)?(?!\d)",
        rf"^[a-z]{{1,3}}[ ']?({years})\b",
        rf"^({years})[-/]\d\d$",
    ]
    if (last - first).days <= 184:
        patterns.append(r"\b(q|qtr ?|quarter ?)[1-4]\b|^[1-4]q|^(h[12]|(p|period) ?\d\d?)$")
    if first.quarter == last.quarter and 31 < (last - first).days <= 92:
        patterns.append(f"^{last.quarter}$")
    if (last - first).days <= 31:
        patterns.append(f"^0?{last.month}$")
    return re.search("|".join(patterns), label) is not None


def _only_grows(rows: Cells, column: str, days: np.ndarray, parties: list[str]) -> bool:
    """Whether it rises, or falls, from day to day: in the whole table, or for each party by itself."""
    values, day = rows.numbers(column), (days - days[0]).astype(int)
    span = day[-1] + 1
    for party in [None, *parties]:
        groups = rows.labels(party).codes if party else np.zeros(len(rows), dtype=int)
        # A day goes by its mean, or a line number would fall from each day's last row to the next one's first.
        keys, places = np.unique(groups * span + day, return_inverse=True)
        with np.errstate(invalid="ignore"):
            daily = np.bincount(places, np.nan_to_num(values)) / np.bincount(places, ~np.isnan(values))
        moves = ~np.isclose(daily[1:], daily[:-1], rtol=1e-14, atol=0)  # the means of equal values may differ
        steps = (np.diff(daily) * moves)[np.diff(keys // span) == 0]
        ups, downs = np.sum(steps > 0), np.sum(steps < 0)
        # A counter moves at most steps. A salary that rises once a year does not.
        if max(ups, downs) >= max(_FEWEST_STEPS, _SURE * (ups + downs), len(steps) / 2):
            return True
    # A counter whose rows arrive a little out of order.
    ranks = pd.DataFrame({"value": values, "day": days}).dropna().rank()
    return bool(ranks["value"].nunique() > _FEWEST_STEPS and abs(ranks.corr().iloc[0, 1]) >= _SURE)
