"""A field's cells, and what the model expected there, in a reader's own terms."""

from functools import partial

import numpy as np
import pandas as pd

from anollm_pipeline.profile import wording
from anollm_pipeline.profile.bins import Field
from anollm_pipeline.profile.cells import Cells


def describe_values(field: Field, rows: Cells, positions: np.ndarray) -> pd.Series:
    if field.bins:
        return _amounts(field, field.numbers(rows.rows)[positions])
    values = rows[field.column].iloc[positions].reset_index(drop=True)
    if field.kind == "weekday":
        return wording.each(values.dt.normalize(), lambda day: f"{day.day_name()} {day.date()}")
    if field.kind == "part_of_day":
        minutes = 60 * values.dt.hour + values.dt.minute
        return wording.each(minutes, lambda at: f"{at // 60:02.0f}:{at % 60:02.0f}")
    return wording.shown(rows, field.column, positions)


def describe_labels(field: Field, labels: np.ndarray | None, count: int) -> pd.Series:
    """With no expectation for the rows themselves, the column's commonest value stands in."""
    labels = np.full(count, field.commonest) if labels is None else labels
    return wording.cut(wording.each(labels, lambda label: field.spellings.get(label, label)))


def describe_usual_times(field: Field) -> str:
    """`Monday to Friday`, or `09:00 to 17:59`."""
    first, last = field.usual_labels[0].split("-")[0], field.usual_labels[-1].split("-")[-1]
    return first if first == last else f"{first} to {last}"


def expected_ends(field: Field, ranges: np.ndarray | None, count: int) -> np.ndarray:
    """[rows, 2]. With no expectation for the rows themselves, what is usual in the column stands in."""
    assert field.bins is not None
    if ranges is None or ranges.ndim == 1 or field.bins.low == field.bins.high:
        return np.tile(field.usual or (np.nan, np.nan), (count, 1))
    if field.usual and field.usual[0] == field.usual[1]:  # a narrow range around a fixed fee is that fee
        near = np.abs(ranges - field.usual[0]).max(1, keepdims=True) < 0.05 * (
            field.bins.high - field.bins.low
        )
        return np.where(near, field.usual[0], ranges)
    return ranges


def describe_ranges(field: Field, ends: np.ndarray, values: np.ndarray) -> pd.Series:
    assert field.bins is not None
    if field.kind != "gap":
        return wording.ranges(ends, field.bins.whole, values)
    low, high = (wording.each(end, partial(wording.duration, whole_days=_in_days(field))) for end in ends.T)
    ranges = (low + " to " + high).mask(np.isnan(values), low + " to " + high + f" after {field.since}")
    return ranges.mask(low == high, _amounts(field, ends[:, 0]))


def _amounts(field: Field, numbers: np.ndarray) -> pd.Series:
    if field.kind == "gap":
        return wording.each(numbers, partial(wording.gap, since=field.since))
    return wording.numbers(numbers, whole=bool(field.bins and field.bins.whole))


def _in_days(field: Field) -> bool:
    """Whether a gap lies between two dates that have no time of day."""
    return field.bins is not None and field.bins.low % 86400 == field.bins.high % 86400 == 0
