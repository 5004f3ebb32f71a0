"""A number, or its sign, that a category fixes: each plan has its fee, and a refund is negative."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.checks.check import (
    HABIT_EXCEPTIONS,
    MIN_SUPPORT,
    RELATION_EXCEPTIONS,
    Check,
    Failure,
    NormalRows,
)
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.usual import commonest_values

_SIGNS = {-1: "a negative number", 0: "zero", 1: "a positive number", 2: "no value"}
_MOST_PAIRS = 600
_FEWEST_ROWS = 4  # of a group, where the whole table follows the rule
_NATS = 40  # how unlikely a lone group's agreement must be by chance


class FixedByCategory(Check, frozen=True):
    kind: Literal["fixed"] = "fixed"
    column: str
    by: str
    sign_only: bool
    values: dict[str, float]  # by folded label. For signs, a key of _SIGNS

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        rows, categories = history.cells.sample(50_000), history.columns("category")
        for column in history.columns("number")[: _MOST_PAIRS // max(len(categories), 1)]:
            for sign_only in (False, True):
                values = _aspect(rows, column, sign_only)
                if len(np.unique(values)) > 1:
                    found = [(by, *_fixed(rows, by, values)) for by in categories]
                    # The one category that accounts for the most rows, since others would repeat it.
                    by, table, _ = max(found, key=lambda entry: entry[2], default=("", {}, 0))
                    if table:
                        yield cls(column=column, by=by, sign_only=sign_only, values=table)

    def test(self, rows: Cells) -> Iterator[Failure]:
        labels = rows.labels(self.by)
        fixed = labels.for_rows(labels.distinct.map(self.values).to_numpy(float), np.nan)
        wrong = np.abs(_aspect(rows, self.column, self.sign_only) - fixed) > 1e-6 * np.abs(fixed)
        if len(positions := np.flatnonzero(wrong)):
            whole = all(value.is_integer() for value in self.values.values())
            wanted = fixed[positions]
            expected = (
                wording.each(wanted, _SIGNS.__getitem__) if self.sign_only else wording.numbers(wanted, whole)
            )
            group = wording.quoted(wording.shown(rows, self.by, positions))
            yield Failure(self.column, positions, expected + f" where {self.by} is " + group)


def _aspect(rows: Cells, column: str, sign_only: bool) -> np.ndarray:
    values = rows.numbers(column)
    return np.nan_to_num(np.sign(values), nan=2) if sign_only else values


def _fixed(rows: Cells, by: str, values: np.ndarray) -> tuple[dict[str, float], int]:
    """The value of each group that has one, and the rows of those groups."""
    labels = rows.labels(by)
    usable = (labels.codes >= 0) & ~np.isnan(values)
    codes, usual, sizes, agreeing = commonest_values(labels.codes[usable], values[usable])
    is_large, exceptions = sizes >= _FEWEST_ROWS, sizes - agreeing
    if sizes[is_large].sum() < MIN_SUPPORT:
        return {}, 0
    shares = pd.Series(values[usable]).value_counts(normalize=True)
    allowed = min(RELATION_EXCEPTIONS, (1 - shares.iloc[0]) / 10)
    if exceptions[is_large].sum() <= allowed * sizes[is_large].sum():
        fixed = np.flatnonzero(is_large & (exceptions <= sizes / 5))
    else:
        chance = agreeing * -np.log(shares.reindex(usual).to_numpy())
        is_pure = exceptions <= 5 * HABIT_EXCEPTIONS * sizes
        fixed = np.flatnonzero(is_pure & (chance >= _NATS) & (sizes >= 5 * MIN_SUPPORT))
    return dict(zip(labels.distinct[codes[fixed]], usual[fixed].tolist(), strict=True)), int(
        sizes[fixed].sum()
    )
