"""How a code, an id or an address is written: its shape, and the currency sign beside a number."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.evidence import wording
from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.checks.check import (
    HABIT_EXCEPTIONS,
    MIN_SUPPORT,
    RELATION_EXCEPTIONS,
    Check,
    Failure,
    History,
)

_LETTERS, _DIGITS, _EITHER = r"[\pL\pM]", r"\pN", r"[\pL\pM\pN]"
# From the strictest to the loosest. Under each in turn, ab-123 is aa-999, xx-xxx, a-9, x-x and -.
_SHAPES = {
    "exact": [(_LETTERS, "a"), (_DIGITS, "9")],
    "lengths": [(_EITHER, "x")],
    "runs": [(f"{_LETTERS}+", "a"), (f"{_DIGITS}+", "9")],
    "parts": [(f"{_EITHER}+", "x")],
    "marks": [(rf"{_EITHER}|[._+'-]", "")],
}
_MOST_SHAPES = 12
_COMMON = 0.03  # of the distinct values, for a shape to be one of the column's own
_SAMPLE_ROWS = 20_000


class Shape(Check, frozen=True):
    kind: Literal["shape"] = "shape"
    column: str
    shapes: dict[str, list[str]]  # the known ones, for each strictness that the history bears out
    example: str

    @classmethod
    def find(cls, history: History) -> Iterator[Self]:
        rows = history.cells.sample(_SAMPLE_ROWS)
        for column in history.columns("category", "id"):
            labels = rows.labels(column)
            if len(labels.distinct) < MIN_SUPPORT:
                continue
            # The next number of a counter may be a digit longer.
            levels = list(_SHAPES)[2:] if _is_a_counter(labels.distinct) else list(_SHAPES)
            found = {level: _own_shapes(_shapes(labels.distinct, level), labels.counts) for level in levels}
            # Names have few shapes too, but nothing keeps the next one to them.
            is_code = history.roles[column] == "id" or labels.distinct.str.contains(r"[\d@]").mean() > 0.9
            same_length = len(found.get("lengths") or ()) == 1 and " " not in found["lengths"][0]
            if (is_code or same_length) and (shapes := {level: own for level, own in found.items() if own}):
                example = rows[column].iloc[np.argmax(labels.codes == labels.counts.argmax())]
                yield cls(column=column, shapes=shapes, example=example.strip()[:60])

    def test(self, rows: Cells) -> Iterator[Failure]:
        if self.column not in rows:
            return
        labels = rows.labels(self.column)
        fits = [_shapes(labels.distinct, level).isin(known) for level, known in self.shapes.items()]
        if len(positions := np.flatnonzero(labels.for_rows(~np.all(fits, axis=0), False))):
            yield Failure(self.column, positions, f"one written like {wording.quoted(self.example)}")


class Unit(Check, frozen=True):
    """A number with no sign never fails, as a workbook or a database keeps signs apart from its numbers."""

    kind: Literal["unit"] = "unit"
    column: str
    units: list[str]

    @classmethod
    def find(cls, history: History) -> Iterator[Self]:
        for column, units in history.cells.rows.units.items():
            counts = units.value_counts()
            if len(units) >= MIN_SUPPORT and column in history.roles:
                yield cls(column=column, units=counts.index[counts > HABIT_EXCEPTIONS * len(units)].tolist())

    def test(self, rows: Cells) -> Iterator[Failure]:
        units = rows.rows.units.get(self.column, pd.Series(dtype="str"))
        if len(wrong := units[~units.isin(self.units)]):
            positions = wrong.index.to_numpy()
            value = "in " + wrong.reset_index(drop=True).astype("str")
            yield Failure(self.column, positions, " or ".join(self.units), value)


def _shapes(labels: pd.Index, level: str) -> pd.Series:
    texts = pa.array(labels, pa.large_string())
    for pattern, mark in _SHAPES[level]:
        texts = pc.replace_substring_regex(texts, pattern, mark)
    return texts.to_pandas()


def _own_shapes(shapes: pd.Series, counts: np.ndarray) -> list[str]:
    """The shapes that a column keeps to, or none if the next right value may well have another."""
    table = pd.DataFrame({"shape": shapes, "rows": counts}).groupby("shape")["rows"].agg(["size", "sum"])
    common = table["size"] >= max(_COMMON * len(shapes), 2)
    # Beside one shape, a few others are faults. Beside several, they are the tail of a longer list.
    allowed = RELATION_EXCEPTIONS if common.sum() == 1 else HABIT_EXCEPTIONS
    own = common | (table["sum"] > max(allowed * counts.sum(), 2))
    if not common.any() or own.sum() > _MOST_SHAPES or table["sum"][~own].sum() > allowed * counts.sum():
        return []
    # One shape needs few values to be believed. Each further one makes yet another likelier.
    return table.index[own].tolist() if len(shapes) >= MIN_SUPPORT * own.sum() ** 2 else []


def _is_a_counter(labels: pd.Index) -> bool:
    """Whether the values end in numbers with no padding that lie close together, or that vary in length."""
    digits = labels.to_series().str.extract(r"(\d+)\D*$", expand=False).dropna()
    if len(digits) < len(labels) / 2 or digits.str.startswith("0").mean() > 0.02:
        return False
    numbers = digits.str[:18].astype(float)
    low, high = numbers.quantile([0.05, 0.95])
    lengths = digits.str.len()
    near_a_new_digit = high + 10 * (high - low) >= 10.0 ** lengths.median()
    varies = (lengths != lengths.median()).mean() > RELATION_EXCEPTIONS
    return bool(varies or (near_a_new_digit and high - low <= 20 * len(numbers)))
