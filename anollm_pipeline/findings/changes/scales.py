"""Numbers that are all too large or too small by one factor, as after a change of unit, or of the wrong sign."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import hashed, quote
from anollm_pipeline.findings.changes.baseline import Baseline
from anollm_pipeline.findings.changes.change import LEAST_ROWS, Change

_OFF = np.log(3)  # from its usual size, for a row to have moved at all
_ALL, _LEAST_FACTOR = 0.8, np.log(7)  # the share of a group that moved, for the whole of it to have changed
_SOME, _LEAST_PART_FACTOR = 0.25, np.log(50)  # the same, for a part of it
_SPREADS = 2  # by which the factor must exceed the group's own spread
_MOST_CHANGES = 10  # in one column


def scale_changes(rows: Typed, baseline: Baseline) -> Iterator[Change]:
    for column in baseline.columns("number"):
        now, before = (cells[cells.abs() > 0] < 0 for cells in (rows.values[column], baseline.sample[column]))
        if len(now) >= 2 * LEAST_ROWS and abs(now.mean() - before.mean()) >= _ALL:
            yield Change(column, f"{column} has the opposite sign to the history's", factor=-1)
        oversize = baseline.oversize(column, rows.values)
        for _ in range(_MOST_CHANGES):
            if (np.abs(oversize) > _LEAST_FACTOR).sum() < LEAST_ROWS / 2:
                break
            found = [
                each
                for scope in (None, *baseline.keys)
                for sign in (1, -1)
                for each in _best(rows.values, baseline, column, scope, sign, oversize)
            ]
            if not found:
                break
            change = max(found, key=lambda each: each[0])[1]
            yield change
            oversize = np.where(change.covers(rows, baseline), np.nan, oversize)


def _best(
    rows: pd.DataFrame, baseline: Baseline, column: str, scope: str | None, sign: int, oversize: np.ndarray
) -> Iterator[tuple[float, Change]]:
    """The value of `scope` that best picks out the rows that grew or shrank, with how well it does."""
    groups = hashed(rows[scope]) if scope else np.zeros(len(rows), np.uint64)
    shifts = pd.Series(sign * oversize)
    moved, far = (shifts.where(shifts > least).groupby(groups) for least in (_OFF, _LEAST_PART_FACTOR / 1.5))
    each = baseline.spreads(column, scope).assign(
        size=shifts.groupby(groups).count(), shift=shifts.groupby(groups).median(), moved=moved.count()
    )
    is_whole = (each["moved"] >= _ALL * each["size"]) & (each["shift"] >= _LEAST_FACTOR)
    each = each.assign(
        shift=each["shift"].where(is_whole, far.median()), moved=each["moved"].where(is_whole, far.count())
    )
    is_part = (each["moved"] >= _SOME * each["size"]) & (each["shift"] >= _LEAST_PART_FACTOR)
    is_clear = each["shift"] >= _SPREADS * each["spread"] * np.where(is_whole, 1, 2)
    each = each[(is_whole | is_part) & is_clear & (each[["moved", "rows"]] >= LEAST_ROWS).all(axis=1)]
    if each.empty:
        return
    fits = each["moved"] ** 2 / each["size"]
    best = np.uint64(fits.idxmax())
    factor = _rounded(each["shift"][best])
    where = f" where {scope} is {quote(rows[scope][groups == best].min())}" if scope else ""
    size = f"{factor:,.0f} times" if sign > 0 else f"1/{factor:,.0f} of"
    beyond = 0 if is_whole[best] else sign * _LEAST_PART_FACTOR / 1.5
    reason = f"{column} is about {size} its usual size{where}"
    yield (
        fits[best],
        Change(
            column, reason, factor=factor**sign, scope=scope, within=(best,) if scope else (), beyond=beyond
        ),
    )


def _rounded(shift: float) -> float:
    """A slipped decimal point is the likeliest cause, so a factor near a power of ten is taken for that."""
    digits = shift / np.log(10)
    return 10.0 ** round(digits) if abs(digits - round(digits)) < 0.2 else float(f"{10**digits:.2g}")
