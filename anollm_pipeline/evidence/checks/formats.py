"""How a code, an id or an address is written: its shape, and the currency sign beside a number."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.evidence.checks.check import (
    HABIT_EXCEPTIONS,
    MIN_SUPPORT,
    RELATION_EXCEPTIONS,
    Check,
    Failure,
    NormalRows,
)
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells, Labels

_LETTERS, _DIGITS, _EITHER = r"[\pL\pM]", r"\pN", r"[\pL\pM\pN]"
# From the strictest to the loosest. Under each in turn, ab-123 is aa-999, xx-xxx, a-9, x-x and -.
_SHAPES = {
    "exact": [(_LETTERS, "a"), (_DIGITS, "9")],
    "lengths": [(_EITHER, "x")],
    "runs": [(f"{_LETTERS}+", "a"), (f"{_DIGITS}+", "9")],
    "parts": [(f"{_EITHER}+", "x")],
    "marks": [(rf"{_EITHER}|[._+'-]", "")],
}
_LOOSE, _HABIT = ("runs", "parts", "marks"), 5  # distinct values, from which a loose shape is a habit
_MOST_SHAPES = 12
_COMMON = 0.03  # of the distinct values, for a shape to be one of the column's own
_SAMPLE_ROWS = 20_000


class Shape(Check, frozen=True):
    kind: Literal["shape"] = "shape"
    column: str
    shapes: dict[str, list[str]]  # the known ones, for each strictness that the history bears out
    lengths: tuple[int, int] | None = None  # of a counter, whose next number may be longer
    example: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        rows = history.cells.sample(_SAMPLE_ROWS)
        if times := history.columns("time"):
            rows = rows.take(np.argsort(rows.numbers(times[0]), kind="stable"))
        for column in history.columns("category", "id", drifting=True):
            labels, lengths = rows.labels(column), None
            if column in history.drifting:
                shapes = {"runs": _shapes(labels.distinct, "runs").unique().tolist()}
            elif len(labels.distinct) < MIN_SUPPORT:
                continue
            else:
                levels = list(_SHAPES)
                if _is_a_counter(labels.distinct):
                    sizes = labels.distinct.str.len()
                    levels, lengths = levels[2:], (sizes.min(), sizes.max() + 2)
                found = {level: _own_shapes(level, labels) for level in levels}
                # Names have few shapes too, but nothing keeps the next one to them.
                is_code = history.roles[column] == "id" or labels.distinct.str.contains(r"[\d@]").mean() > 0.9
                same_length = len(found.get("lengths") or ()) == 1 and " " not in found["lengths"][0]
                shapes = {level: own for level, own in found.items() if own and (is_code or same_length)}
            if shapes:
                example = rows[column].iloc[np.argmax(labels.codes == labels.counts.argmax())]
                yield cls(column=column, shapes=shapes, lengths=lengths, example=example.strip()[:60])

    def test(self, rows: Cells) -> Iterator[Failure]:
        if self.column not in rows:
            return
        labels = rows.labels(self.column)
        fits = [_shapes(labels.distinct, level).isin(known) for level, known in self.shapes.items()]
        if self.lengths:
            fits.append(labels.distinct.str.len().to_series().between(*self.lengths))
        if len(positions := np.flatnonzero(labels.for_rows(~np.all(fits, axis=0), False))):
            yield Failure(self.column, positions, f"one written like {wording.quoted(self.example)}")


class Unit(Check, frozen=True):
    """A number with no sign never fails, as a workbook or a database keeps signs apart from its numbers."""

    kind: Literal["unit"] = "unit"
    column: str
    units: list[str]

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column, units in history.cells.rows.units.items():
            counts = units.value_counts()
            if len(units) >= MIN_SUPPORT and column in history.roles:
                yield cls(column=column, units=counts.index[counts > HABIT_EXCEPTIONS * len(units)].tolist())

    def test(self, rows: Cells) -> Iterator[Failure]:
        units = rows.rows.units.get(self.column, pd.Series(dtype="str"))
        if len(wrong := units[~units.isin(self.units)]):
            yield _in_units(self.column, wrong, " or ".join(self.units))


class StrayUnit(Check, frozen=True):
    """A sign on a few numbers of a column that had none. On most of them, it is only how the file was saved."""

    adds_to_score: ClassVar[bool] = False
    needs_context: ClassVar[bool] = True

    kind: Literal["stray_unit"] = "stray_unit"
    columns: list[str]

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        yield cls(
            columns=[name for name in history.columns("number") if name not in history.cells.rows.units]
        )

    def test(self, rows: Cells) -> Iterator[Failure]:
        for column, units in rows.rows.units.items():
            if column in self.columns and len(units) < rows[column].count() / 4:
                yield _in_units(column, units, "no sign")


def _in_units(column: str, units: pd.Series, expected: str) -> Failure:
    return Failure(
        column, units.index.to_numpy(), expected, "in " + units.reset_index(drop=True).astype("str")
    )


def _shapes(labels: pd.Index, level: str) -> pd.Series:
    texts = pa.array(labels, pa.large_string())
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    for pattern, mark in _SHAPES[level]:
        if is_ascii:  # Unicode's classes take milliseconds to compile
            pattern = pattern.replace(r"\pL\pM", "a-zA-Z").replace(r"\pN", r"\d")
        texts = pc.replace_substring_regex(texts, pattern, mark)
    return texts.to_pandas()


def _own_shapes(level: str, labels: Labels) -> list[str]:
    """The shapes that a column keeps to, or none if the next right value may well have another."""
    shapes, counts = _shapes(labels.distinct, level), labels.counts
    table = pd.DataFrame({"shape": shapes, "rows": counts}).groupby("shape")["rows"].agg(["size", "sum"])
    common = table["size"] >= max(_COMMON * len(shapes), 2)
    # Beside one shape, a few others are faults. Beside several, they are the tail of a longer list.
    allowed = RELATION_EXCEPTIONS if common.sum() == 1 else HABIT_EXCEPTIONS
    own = common | (table["sum"] > max(allowed * counts.sum(), 2))
    if level in _LOOSE:  # a few addresses that end in .co.uk are no faults
        own |= table["size"] >= _HABIT
    if not common.any() or own.sum() > _MOST_SHAPES or table["sum"][~own].sum() > allowed * counts.sum():
        return []
    # One shape needs few values to be believed. Each further one makes yet another likelier.
    return table.index[own].tolist() if len(shapes) >= MIN_SUPPORT * own.sum() ** 2 else []


def _is_a_counter(labels: pd.Index) -> bool:
    """Whether some run of digits with no padding rises as the values come, is dense, or varies in length."""
    runs = labels.to_series(index=range(len(labels))).str.extract(r"^\D*(\d+)\D*(\d+)?\D*(\d+)?\D*(\d+)?\D*$")
    for digits in (runs[place].dropna() for place in runs):
        if len(digits) < len(labels) / 2 or digits.nunique() < 2 or digits.str.startswith("0").mean() > 0.02:
            continue
        numbers, lengths = digits.str[:18].astype(float), digits.str.len()
        rises = numbers.nunique() > 1 and abs(np.corrcoef(numbers.rank(), numbers.index)[0, 1]) > 0.8
        span, room = numbers.quantile(0.95) - numbers.quantile(0.05), 2 * numbers.nunique()
        is_dense = span <= room and room > MIN_SUPPORT
        if rises or is_dense or (lengths != lengths.median()).mean() > RELATION_EXCEPTIONS:
            return True
    return False
