"""A new value in a column that was constant, or whose short list of values had stopped growing."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA

from anollm_pipeline.columns.text import fold
from anollm_pipeline.evidence.checks.check import HABIT_EXCEPTIONS, MIN_SUPPORT, Check, Failure, NormalRows
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.usual import usual_spellings

_NEW_RATE = 0.0005  # of values met once, which tells how often a new one will come (Good and Turing)
_MOST_VALUES = 50  # in a longer list, such as of cards, new values come in bursts and are no surprise
_FEWEST_ROWS = 200
_CLOSED = 15  # values. In a longer list, such as of suppliers, only a misspelt one fails
_LISTED = 4
_SLIP = 0.3  # edits for each character, up to which a new value is taken for a known one misspelt

_PLACE = re.compile(r"\d+|\b[^\W\d]\b")  # in a series: the 40 of "card 40", the C of "team C"


class KnownValues(Check, frozen=True):
    adds_to_score: ClassVar[bool] = False

    kind: Literal["known_values"] = "known_values"
    column: str
    values: list[str]  # as most often typed, commonest first. None at all: the column was always blank

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        rows = history.cells
        for column in history.columns("category", "text"):
            counts = rows.labels(column).counts
            settled = history.roles[column] == "category" and len(counts) <= _MOST_VALUES
            settled &= np.sum(counts == 1) < _NEW_RATE * len(rows)
            settled &= len(rows) >= max(_FEWEST_ROWS, MIN_SUPPORT * len(counts))
            if settled or (len(counts) <= 1 and counts.sum() in (0, len(rows))):
                yield cls(column=column, values=list(usual_spellings(rows[column]).values()))

    def test(self, rows: Cells) -> Iterator[Failure]:
        labels, known = rows.labels(self.column), fold(pd.Series(self.values, dtype="str")).tolist()
        new = labels.distinct[~labels.distinct.isin(known)]
        series = Counter(_PLACE.sub("#", label) for label in known)
        expected = pd.Series(
            [self._expected(label, known, series) for label in new], new, dtype="str"
        ).dropna()
        if len(positions := np.flatnonzero(labels.for_rows(labels.distinct.isin(expected.index), False))):
            yield Failure(
                self.column,
                positions,
                expected[labels.distinct[labels.codes[positions]]].reset_index(drop=True),
            )

    def _expected(self, label: str, known: list[str], series: Counter[str]) -> str | None:
        """A value that differs from the known ones as they do from each other is the next of them, and no slip."""
        meant = process.extractOne(label, known, scorer=OSA.normalized_distance, score_cutoff=_SLIP)
        if meant and series[_PLACE.sub("#", label)] < 2:
            return wording.quoted(self.values[meant[2]])
        if len(self.values) > _CLOSED:
            return None
        if len(self.values) > _LISTED:
            return f"one of the {len(self.values)} known values"
        return " or ".join(wording.quoted(wording.cut(pd.Series(self.values, dtype="str")))) or "no value"


class Constant(Check, frozen=True):
    adds_to_score: ClassVar[bool] = False

    kind: Literal["constant"] = "constant"
    column: str
    value: float | None  # None: always blank

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        """Where many columns are constant but for one row, as in a sparse table, the next row will break another."""
        rows, found, lone = history.cells, [], np.zeros(len(history.cells), dtype=bool)
        for column in history.columns("number"):
            codes, distinct = pd.factorize(rows.numbers(column), use_na_sentinel=False)
            if len(distinct) == 1:
                found.append(cls(column=column, value=None if np.isnan(distinct[0]) else distinct[0]))
            elif len(distinct) == 2:
                lone |= np.bincount(codes)[codes] == 1
        if lone.sum() <= max(1, HABIT_EXCEPTIONS * len(rows)):
            yield from found

    def test(self, rows: Cells) -> Iterator[Failure]:
        values = rows.numbers(self.column)
        if self.value is None:
            wrong, expected = ~np.isnan(values), "no value"
        else:
            wrong = np.abs(values - self.value) > 1e-6 * abs(self.value)
            expected = wording.numbers(np.array([self.value]), self.value.is_integer())[0]
        if wrong.any():
            yield Failure(self.column, np.flatnonzero(wrong), expected)
