"""A number far outside all that the history had, or of a sign that it never had."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np

from anollm_pipeline.evidence.checks.check import Check, Failure, NormalRows, failing
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells

_MARGIN = 3  # widths of the history's range
_DRIFTING_MARGIN = 100  # a total that grows for years stays within it
_SIGN_ROWS = 500


class Range(Check, frozen=True):
    adds_to_score: ClassVar[bool] = False  # the signals see it, and tell how far out it is

    kind: Literal["range"] = "range"
    column: str
    low: float
    high: float
    margin: float = _MARGIN

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("number", drifting=True):
            values = history.cells.numbers(column)
            if len(values := values[~np.isnan(values)]) and values.min() < values.max():
                margin = _DRIFTING_MARGIN if column in history.drifting else _MARGIN
                yield cls(column=column, low=values.min(), high=values.max(), margin=margin)

    def test(self, rows: Cells) -> Iterator[Failure]:
        values, margin = rows.numbers(self.column), self.margin * (self.high - self.low)
        if (wrong := (values < self.low - margin) | (values > self.high + margin)).any():
            whole = self.low.is_integer() and self.high.is_integer()
            yield from failing(
                self.column, wrong, wording.ranges(np.array([[self.low, self.high]]), whole)[0]
            )


class Sign(Check, frozen=True):
    """Only where zero is a wall, not a point in the tail that the next row may pass by chance."""

    kind: Literal["sign"] = "sign"
    column: str
    sign: int

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("number"):
            values = history.cells.numbers(column)
            values = values[np.abs(values) > 0]
            if len(values) >= _SIGN_ROWS and len(np.unique(np.sign(values))) == 1:
                least, median, most = np.quantile(np.abs(values), [0.01, 0.5, 0.99])
                if most - median > 2 * (median - least):
                    yield cls(column=column, sign=np.sign(values[0]))

    def test(self, rows: Cells) -> Iterator[Failure]:
        expected = f"a {'positive' if self.sign > 0 else 'negative'} number"
        yield from failing(self.column, rows.numbers(self.column) * self.sign < 0, expected)
