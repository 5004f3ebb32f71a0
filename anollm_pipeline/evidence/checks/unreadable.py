"""A cell that is no value at all: `abc` for a number, or what a spreadsheet leaves of a broken formula."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from anollm_pipeline.evidence.checks.check import HABIT_EXCEPTIONS, Check, Failure, NormalRows, failing
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells

_ERROR = r"#(ref!|n/a|value!|div/0!|name\?|num!|null!|spill!|calc!|error!?|#{3,})|err:\d{3}|\d[.,]\d+e\+\d\d"


class Unreadable(Check, frozen=True):
    kind: Literal["unreadable"] = "unreadable"

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        yield cls()

    def test(self, rows: Cells) -> Iterator[Failure]:
        for column, texts in rows.rows.unreadable.items():
            needed = "a time" if rows[column].dtype.kind == "M" else "a number"
            value = wording.quoted(wording.cut(texts.reset_index(drop=True).astype("str")))
            yield Failure(column, texts.index.to_numpy(), needed, value)


class SpreadsheetError(Check, frozen=True):
    """`#REF!`, or a long code that was turned into `1.2E+11`."""

    kind: Literal["spreadsheet_error"] = "spreadsheet_error"
    column: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        for column in history.columns("category", "text", "id", drifting=True):
            if _errors(history.cells, column).mean() <= 5 * HABIT_EXCEPTIONS:
                yield cls(column=column)

    def test(self, rows: Cells) -> Iterator[Failure]:
        if self.column in rows:
            yield from failing(self.column, _errors(rows, self.column), "a value, not a spreadsheet's error")


def _errors(rows: Cells, column: str) -> np.ndarray:
    labels = rows.labels(column)
    return labels.for_rows(labels.distinct.str.fullmatch(_ERROR), False)
