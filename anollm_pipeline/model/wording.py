"""Cells and expectations in a reader's own terms. Each distinct value is formatted once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.model.bins import Field

_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def quoted(texts: pd.Series) -> pd.Series:
    return '"' + texts + '"'


def describe_values(field: Field, rows: Typed, positions: np.ndarray) -> pd.Series:
    if field.bins:
        return _amounts(field, field.numbers(rows)[positions])
    values = rows.values[field.column].iloc[positions].reset_index(drop=True)
    if field.kind == "weekday":
        return _each(values.dt.normalize(), lambda day: f"{day:%A %Y-%m-%d}")
    if field.kind == "part_of_day":
        return _each(60 * values.dt.hour + values.dt.minute, lambda at: f"{at // 60:02.0f}:{at % 60:02.0f}")
    return values if values.dtype == "str" else _each(values, str)


def describe_expected(field: Field, expectation: np.ndarray | None, count: int) -> pd.Series:
    """With no expectation for the rows themselves, what is usual in the column stands in."""
    if field.bins and (expectation is None or expectation.ndim == 1 or field.bins.low == field.bins.high):
        expectation = np.tile(field.usual or (np.nan, np.nan), (count, 1))
    elif expectation is None:
        expectation = np.full(count, field.commonest)
    if field.bins is None:
        return _each(expectation, lambda label: field.spellings.get(label, label))
    if field.usual and field.usual[0] == field.usual[1]:  # a narrow range around a fixed fee is that fee
        near = np.abs(expectation - field.usual[0]).max(1, keepdims=True) < 0.05 * (
            field.bins.high - field.bins.low
        )
        expectation = np.where(near, field.usual[0], expectation)
    ends = _rounded(expectation, whole=field.bins.whole)
    low, high = (_each(end, _duration if field.kind == "gap" else "{:,.12g}".format) for end in ends.T)
    single = low == high
    if single.any():  # written as the cells are, so that a match shows as one
        low[single] = _amounts(field, ends[single, 0]).array
    return low.where(single, low + " to " + high)


def _amounts(field: Field, numbers: np.ndarray) -> pd.Series:
    if field.kind == "gap":
        return _each(numbers, partial(_gap, since=field.since))
    return _numbers(numbers, whole=bool(field.bins and field.bins.whole))


def _each(values: Any, write: Callable[[Any], str]) -> pd.Series:
    codes, distinct = pd.factorize(values)
    return _spread(list(map(write, distinct.tolist())), codes)


def _numbers(values: np.ndarray, whole: bool) -> pd.Series:
    codes, distinct = pd.factorize(values)
    size, within = np.abs(distinct), distinct.clip(-1e15, 1e15)
    cases = {
        ".6g": size >= 1e15,
        ",.0f": (within == within.round()) & whole,
        ",.2f": within == within.round(2),
        ",.7g": size < 1e5,
    }
    formats = np.select(list(cases.values()), list(cases), ",.15g")
    return _spread(list(map(format, distinct.tolist(), formats.tolist())), codes)


def _spread(texts: list[str], codes: np.ndarray) -> pd.Series:
    return pd.Series(pd.array(texts, dtype="str").take(codes, allow_fill=True))


def _rounded(ends: np.ndarray, whole: bool) -> np.ndarray:
    """A range [rows, 2] to two significant digits, or to as many as tell its ends apart."""
    width = ends[:, 1:] - ends[:, :1]
    size = np.minimum(np.abs(ends), width)
    exact = ~(size > 0)
    step = 10 ** (np.floor(np.log10(np.where(exact, 1, np.maximum(size, width / 1000)))) - 1)
    rounded = np.where(exact, ends, np.round(ends / step) * step)
    return (rounded.round() if whole else rounded) + 0.0


def _gap(seconds: float, since: str | None) -> str:
    return f"{_duration(abs(seconds))} {'before' if seconds < 0 else 'after'} {since}"


def _duration(seconds: float) -> str:
    unit, length = next((pair for pair in _UNITS if abs(seconds) >= 2 * pair[1]), _UNITS[-1])
    count = round(seconds / length)
    return f"{count:,} {unit.removesuffix('s') if count == 1 else unit}"
