"""A blank where there never was one, and two columns of which exactly one is filled, as debit and credit are."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from anollm_pipeline.evidence.checks.check import (
    HABIT_EXCEPTIONS,
    MIN_SUPPORT,
    RELATION_EXCEPTIONS,
    Check,
    Failure,
    NormalRows,
    failing,
)
from anollm_pipeline.profile.cells import Cells

_MOST_BLANKS = 5  # in the history. More are a habit, however rare


class Filled(Check, frozen=True):
    kind: Literal["filled"] = "filled"
    column: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("number", "category", "text", "time", "id", drifting=True):
            if history.cells.blank(column).sum() <= min(HABIT_EXCEPTIONS * len(history.cells), _MOST_BLANKS):
                yield cls(column=column)

    def test(self, rows: Cells) -> Iterator[Failure]:
        if self.column in rows:
            yield from failing(self.column, rows.blank(self.column), "a value")


class OneOfTwo(Check, frozen=True):
    """A zero counts as not filled."""

    kind: Literal["one_of_two"] = "one_of_two"
    first: str
    second: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        columns, rows = history.columns("number", "category", "time"), history.cells.sample(20_000)
        filled = np.column_stack([_filled(rows, name) for name in columns] or [np.zeros(len(rows))])
        both = filled.T.astype(np.float32) @ filled.astype(np.float32)
        each = both.diagonal()
        exceptions = len(rows) - each[:, None] - each + 2 * both  # the rows with neither, and those with both
        rarer = np.minimum(each[:, None], each)
        allowed = np.minimum(RELATION_EXCEPTIONS * len(rows), rarer / 10)
        for first, second in np.argwhere(np.triu((rarer >= MIN_SUPPORT) & (exceptions <= allowed), 1)):
            yield cls(first=columns[first], second=columns[second])

    def test(self, rows: Cells) -> Iterator[Failure]:
        first, second = _filled(rows, self.first), _filled(rows, self.second)
        yield from failing(self.second, first & second, f"none, as {self.first} is filled")
        yield from failing(self.first, ~first & ~second, f"a value here or in {self.second}")


def _filled(rows: Cells, column: str) -> np.ndarray:
    filled = ~rows.blank(column)
    return filled & (rows.numbers(column) != 0) if rows[column].dtype.kind == "f" else filled
