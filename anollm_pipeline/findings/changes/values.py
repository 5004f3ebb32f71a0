"""A value that takes over rows: a new name, a move to another department, a blank, or a column that is stuck."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import BLANK, count, hashed, quote
from anollm_pipeline.findings.changes.baseline import Baseline
from anollm_pipeline.findings.changes.change import LEAST_ROWS, Change

_SURGE, _BLANK_SURGE = 10, 3  # times the rows that were expected
_STUCK = 0.98  # of the batch
_SURE = 15  # nats against chance. Each batch tries thousands of values
_MOVED = 0.3  # of a key's rows. With fewer, its new value is a slip and not a move


def value_changes(rows: Typed, baseline: Baseline) -> Iterator[Change]:
    for column, profile in baseline.profiles.items():
        cells = rows.values[column].drop(rows.unreadable[column].index if column in rows.unreadable else [])
        codes = hashed(cells)
        counts = pd.Series(codes).value_counts().sort_index()
        counts = counts[counts >= LEAST_ROWS]
        if profile.role != "category":
            counts = counts[
                (counts.index == BLANK) | ((counts >= _STUCK * len(rows)) & (profile.role != "time"))
            ]
        # The key can only raise what is expected by much, so this spares most values the closer look.
        shares = baseline.count(column, counts.index.to_numpy()) / len(baseline.sample)
        suspects = counts[(counts >= _BLANK_SURGE * shares * len(rows)) | (counts >= _STUCK * len(rows))]
        for code, number in zip(suspects.index.to_numpy(), suspects, strict=True):
            if _has_surged(baseline, column, code, number, rows):
                is_fault = code == BLANK or number >= _STUCK * len(rows)
                yield _surge(baseline, column, code, rows.values.loc[cells.index[codes == code]], is_fault)
        if profile.is_fixed and profile.key:
            yield from _moves(baseline, column, profile.key, rows.values)


def _has_surged(baseline: Baseline, column: str, code: np.uint64, number: int, rows: Typed) -> bool:
    before, newcomers = baseline.count(column, np.array([code]))[0], baseline.profiles[column].newcomers
    is_stuck = number >= max(_STUCK * len(rows), 2 * LEAST_ROWS)
    if newcomers and code != BLANK and not is_stuck:
        # Where new values come all the time, a known one that is busy is a party's burst.
        return not before and number >= max(3 * LEAST_ROWS, 5 * newcomers * len(rows))
    expected = baseline.expected_rows(column, code, rows.values) + len(rows) / len(baseline.sample)
    enough = 1.05 if is_stuck else _BLANK_SURGE if code == BLANK else _SURGE if before else 0
    is_sure = number * np.log(number / expected) - (0 if is_stuck else number - expected) >= _SURE
    return number >= enough * expected and (is_sure or (not before and number >= 5 * expected))


def _surge(baseline: Baseline, column: str, code: np.uint64, changed: pd.DataFrame, is_fault: bool) -> Change:
    share = baseline.count(column, np.array([code]))[0] / len(baseline.sample)
    history = "which the history never has"
    if share:
        history = f"which {share:.{1 if share >= 0.001 else 3}%} of the history has"
    was = _formerly(baseline, column, changed) if baseline.profiles[column].is_fixed else ""
    return Change(column, f"{column} is {quote(changed[column].min())}, {history}{was}", is_fault, code)


def _moves(baseline: Baseline, column: str, key: str, rows: pd.DataFrame) -> Iterator[Change]:
    pairs = pd.DataFrame({"key": hashed(rows[key]), "code": hashed(rows[column])})
    share = pairs.groupby(["key", "code"]).transform("size") / pairs.groupby("key").transform("size")
    moved = pairs[
        baseline.has_moved(column, pairs["code"].to_numpy(), pairs["key"].to_numpy()) & (share >= _MOVED)
    ]
    moved = moved[moved.groupby("code").transform("size") >= LEAST_ROWS]
    for code, group in moved.groupby("code"):
        changed, keys = rows.loc[group.index], np.unique(group["key"])
        who = (
            f"{key} {quote(changed[key].min())}"
            if len(keys) == 1
            else f"{count(len(keys), 'value')} of {key}"
        )
        reason = (
            f"{column} is now {quote(changed[column].min())} for {who}{_formerly(baseline, column, changed)}"
        )
        yield Change(column, reason, False, value=np.uint64(code), scope=key, within=tuple(keys))


def _formerly(baseline: Baseline, column: str, changed: pd.DataFrame) -> str:
    usual = baseline.usual(column, changed, or_commonest=False).dropna()
    if usual.empty:
        return ""
    return f" (it was {'' if usual.nunique() == 1 else 'mostly '}{quote(usual.mode().iloc[0])})"
