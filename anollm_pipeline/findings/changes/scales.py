"""Numbers that are all too large or too small by one factor, as after a change of unit, or of the wrong sign."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from anollm_pipeline.findings.cells import Hashes, plain
from anollm_pipeline.findings.changes.baseline import Baseline
from anollm_pipeline.findings.changes.change import LEAST_ROWS, Change
from anollm_pipeline.profile.cells import LARGEST

_OFF = np.log(3)  # from its usual size, for a row to have moved at all
_ALL, _LEAST_FACTOR = 0.8, np.log(7)  # the share of a group that moved, for the whole of it to have changed
_SOME, _LEAST_PART_FACTOR = 0.25, np.log(50)  # the same, for a part of it
_FAR = _LEAST_PART_FACTOR / 1.5  # from its usual size, for a row to be of that part
_SPREADS = 2  # by which the factor must exceed the group's own spread
_MOST_CHANGES = 10  # in one column


class _Groups(NamedTuple):
    """The rows by their value in one column, or all as one."""

    scope: str | None
    numbers: np.ndarray  # for each row, into `values`
    values: np.ndarray  # hashes

    def counts(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.numbers[chosen], minlength=len(self.values))

    def change(self, hashes: Hashes, group: int, column: str, factor: float, beyond: float = 0) -> Change:
        figures = {"way": "factor", "factor": float(factor)}
        if not self.scope:
            return Change(column, figures, factor=factor, beyond=beyond)
        value = plain(hashes.rows.values[self.scope][self.numbers == group].min())
        figures, within = figures | {"scope": self.scope, "within": value}, (self.values[group],)
        return Change(column, figures, factor=factor, scope=self.scope, within=within, beyond=beyond)


def scale_changes(hashes: Hashes, baseline: Baseline) -> Iterator[Change]:
    groupings = [_Groups(scope, *pd.factorize(hashes[scope])) for scope in (None, *baseline.keys)]
    for column in baseline.columns("number"):
        numbers = hashes.rows.values[column].to_numpy()
        # Beside a key that the history hardly has, such as a car park that was used once, no size is usual.
        key = baseline.profiles[column].key
        is_known = baseline.is_well_known(key, hashes[key]) if key else np.ones(len(numbers), bool)
        oversize = np.where(is_known | (is_known.mean() < 0.5), baseline.oversize(column, hashes), np.nan)
        for find, figures in (_flipped, np.where(numbers == 0, np.nan, numbers)), (_scaled, oversize):
            for _ in range(_MOST_CHANGES):
                found = [
                    each for groups in groupings for each in find(hashes, baseline, column, groups, figures)
                ]
                if not found:
                    break
                change = max(found, key=lambda each: each[0])[1]
                yield change
                figures[change.covers(hashes, baseline)] = np.nan


def _flipped(
    hashes: Hashes, baseline: Baseline, column: str, groups: _Groups, numbers: np.ndarray
) -> Iterator[tuple[float, Change]]:
    """The groups that nearly all have a sign that they hardly had, each with how well it picks out such rows."""
    size, negative = groups.counts(~np.isnan(numbers)), groups.counts(numbers < 0)
    if max(negative.max(), baseline.negatives(column)) < LEAST_ROWS:
        return
    before = baseline.negative_share(column, groups.scope, groups.values, 2 * LEAST_ROWS)
    flipped = np.abs(negative - before * size)
    for group in _by_value(groups, (size >= 2 * LEAST_ROWS) & (flipped >= _ALL * size)):
        yield flipped[group] ** 2 / size[group], groups.change(hashes, group, column, -1)


def _scaled(
    hashes: Hashes, baseline: Baseline, column: str, groups: _Groups, oversize: np.ndarray
) -> Iterator[tuple[float, Change]]:
    """The groups that grew or shrank, in whole or in part, each with how well it picks out such rows."""
    for sign in 1, -1:
        shifts = sign * oversize
        if (shifts > _LEAST_FACTOR).sum() < LEAST_ROWS / 2:
            continue
        size, moved, far = (groups.counts(shifts > least) for least in (-np.inf, _OFF, _FAR))
        is_all = moved >= np.maximum(_ALL * size, LEAST_ROWS)
        is_some = far >= np.maximum(_SOME * np.bincount(groups.numbers), LEAST_ROWS)
        for group in _by_value(groups, is_all | is_some):
            own = shifts[groups.numbers == group]
            is_whole = is_all[group] and np.nanmedian(own) >= _LEAST_FACTOR
            if not is_whole and not is_some[group]:
                continue
            shift, rows = (np.nanmedian(own), moved) if is_whole else (np.median(own[own > _FAR]), far)
            spread, before = baseline.spread(column, groups.scope, groups.values[group])
            if before < LEAST_ROWS:
                continue
            # A few rows, now or before, show their usual size only roughly.
            least = _SPREADS * spread * (1 + np.sqrt(LEAST_ROWS / min(before, rows[group])))
            if shift >= (least if is_whole else max(2 * least, _LEAST_PART_FACTOR)):
                factor, beyond = _rounded(shift) ** sign, 0 if is_whole else sign * _FAR
                yield rows[group] ** 2 / size[group], groups.change(hashes, group, column, factor, beyond)


def _by_value(groups: _Groups, chosen: np.ndarray) -> np.ndarray:
    """The chosen groups, in an order that does not depend on that of the rows."""
    found = np.flatnonzero(chosen)
    return found[np.argsort(groups.values[found])]


def _rounded(shift: float) -> float:
    """A slipped decimal point is the likeliest cause, so a factor near a power of ten is taken for that."""
    digits = min(shift, np.log(LARGEST)) / np.log(10)
    return 10.0 ** round(digits) if abs(digits - round(digits)) < 0.2 else float(f"{10**digits:.2g}")
