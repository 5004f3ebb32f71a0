"""Values that take over rows: a new name, a move to another department, a blank, or a column that is stuck."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from anollm_pipeline.findings.arrays import sum_by
from anollm_pipeline.findings.cells import BLANK, Hashes, joined, plain
from anollm_pipeline.findings.changes.baseline import Baseline
from anollm_pipeline.findings.changes.change import LEAST_ROWS, Change

_SURGE, _BLANK_SURGE = 10, 3  # times the rows that were expected
_STUCK = 0.98  # of the batch
_SURE = 15  # nats against chance. Each batch tries thousands of values
_MOVED = 0.3  # of a key's rows. With fewer, its new value is a slip and not a move
_CROWD = 5  # times the share of rows that a new value gains as a matter of course
_NUMBER_NEWCOMERS = 0.04  # that share for a number or a text, such as a new fee
_ALL_NEW, _FEW_NEW = 0.9, 0.25  # of the batch's rows, and at most of the history's latest, for a renaming


def value_changes(hashes: Hashes, baseline: Baseline) -> Iterator[Change]:
    rows = hashes.rows
    for column, profile in baseline.profiles.items():
        codes = np.delete(hashes[column], rows.unreadable[column].index if column in rows.unreadable else [])
        values, counts = np.unique(codes, return_counts=True)
        before = baseline.count(column, values)
        is_stuck = (counts >= max(_STUCK * len(rows), 2 * LEAST_ROWS)) & (profile.role != "time")
        is_suspect = (counts >= LEAST_ROWS) & (
            counts >= _BLANK_SURGE * before * len(rows) / len(baseline.sample)
        )
        if newcomers := profile.newcomers if profile.role == "category" else _NUMBER_NEWCOMERS:
            # Where new values come all the time, a busy one is ordinary business or a party's burst. So it must
            # take over much of the batch, and have more rows there than in the history, as a payday's has not.
            is_crowd = (counts >= max(3 * LEAST_ROWS, _CROWD * newcomers * len(rows))) & (counts > before)
            is_suspect &= (values == BLANK) | (is_crowd & (profile.role != "time"))
        for each in np.flatnonzero(is_suspect | is_stuck):
            if _has_surged(hashes, baseline, column, values[each], counts[each], is_stuck[each]):
                is_fault = values[each] == BLANK or is_stuck[each] or profile.role != "category"
                yield _surge(hashes, baseline, column, values[each], bool(is_fault))
        if profile.role == "category":
            yield from _renamed(hashes, baseline, column, counts[(before == 0) & (values != BLANK)])
        if profile.is_fixed and profile.key:
            yield from _moves(hashes, baseline, column, profile.key)


def _has_surged(
    hashes: Hashes, baseline: Baseline, column: str, code: np.uint64, number: int, is_stuck: bool
) -> bool:
    is_new = not baseline.count(column, np.array([code]))[0]
    expected = baseline.expected_rows(column, code, hashes) + len(hashes.rows) / len(baseline.sample)
    if is_new and number >= 5 * expected:
        return True
    if is_stuck:
        return number >= 1.05 * expected and number * np.log(number / expected) >= _SURE
    # The log of the likelihood ratio of two Poisson rates.
    is_sure = number * np.log(number / expected) - (number - expected) >= _SURE
    return is_sure and number >= (_BLANK_SURGE if code == BLANK else 1 if is_new else _SURGE) * expected


def _surge(hashes: Hashes, baseline: Baseline, column: str, code: np.uint64, is_fault: bool) -> Change:
    share, changed = (
        baseline.count(column, np.array([code]))[0] / len(baseline.sample),
        hashes[column] == code,
    )
    figures = {"way": "surge", "value": _least(hashes, column, changed), "share": float(share)}
    was = _formerly(hashes, baseline, column, changed) if baseline.profiles[column].is_fixed else {}
    return Change(column, figures | was, is_fault, code)


def _renamed(hashes: Hashes, baseline: Baseline, column: str, new: np.ndarray) -> Iterator[Change]:
    """Nearly every value is new, as when codes are renumbered. `new` has the rows of each new value."""
    is_steady = baseline.profiles[column].turnover <= _FEW_NEW
    if is_steady and len(new) >= 2 * LEAST_ROWS and new.sum() >= _ALL_NEW * len(hashes.rows):
        unknown = (baseline.count(column, hashes[column]) == 0) & (hashes[column] != BLANK)
        figures = {"way": "renaming", "values": len(new), "value": _least(hashes, column, unknown)}
        yield Change(column, figures, is_renaming=True)


def _moves(hashes: Hashes, baseline: Baseline, column: str, key: str) -> Iterator[Change]:
    codes, keys = hashes[column], hashes[key]
    moved = baseline.has_moved(column, codes, keys)
    if moved.sum() < LEAST_ROWS:
        return
    moved &= sum_by(joined(keys, codes), moved) >= _MOVED * sum_by(keys, np.ones(len(keys)))
    values, counts = np.unique(codes[moved], return_counts=True)
    for code in values[counts >= LEAST_ROWS]:
        changed = moved & (codes == code)
        within = np.unique(keys[changed])
        figures = {
            "way": "move",
            "value": _least(hashes, column, changed),
            "scope": key,
            "values": len(within),
            "within": _least(hashes, key, changed),
            **_formerly(hashes, baseline, column, changed),
        }
        yield Change(column, figures, False, value=code, scope=key, within=tuple(within))


def _least(hashes: Hashes, column: str, chosen: np.ndarray) -> str | float | None:
    """The least of the chosen cells, so that the order of rows is of no account."""
    return plain(hashes.rows.values[column][chosen].min())


def _formerly(hashes: Hashes, baseline: Baseline, column: str, changed: np.ndarray) -> dict[str, Any]:
    usual = baseline.usual(column, hashes, changed, or_commonest=False).dropna()
    if len(usual) < changed.sum() / 2:  # most of the rows have a new key too
        return {}
    return {"was": plain(usual.mode().iloc[0]), "mostly": usual.nunique() > 1}
