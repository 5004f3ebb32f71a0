"""One relation among a row's numbers, such as `total = quantity × price`, and whether rows bear it out."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells

Form = Literal["{}", "{}%", "(1 + {})", "(1 - {})", "(1 + {}%)", "(1 - {}%)"]
# How a column enters a product: what is added to it, after it is multiplied by what.
FORMS: dict[Form, tuple[float, float]] = {
    "{}": (0, 1),
    "{}%": (0, 0.01),
    "(1 + {})": (1, 1),
    "(1 - {})": (1, -1),
    "(1 + {}%)": (1, 0.01),
    "(1 - {}%)": (1, -0.01),
}
Term = tuple[int, tuple[tuple[str, Form], ...]]  # a sign, and the factors of a product
_FLOAT_ERROR = 2e-6  # relative. Enough for a number that was once a float32


def evaluate(terms: tuple[Term, ...], numbers: Callable[[str], np.ndarray]) -> np.ndarray:
    """A blank that is only added, or is a rate added to one, counts as zero."""
    total = np.zeros(1)
    for sign, factors in terms:
        product = np.full(1, float(sign))
        for column, form in factors:
            offset, scale = FORMS[form]
            optional = offset or (len(factors) == 1 and len(terms) > 1)
            values = np.nan_to_num(numbers(column)) if optional else numbers(column)
            product = product * (offset + scale * values)
        total = total + product
    return total


class Formula(BaseModel, frozen=True):
    target: str
    terms: tuple[Term, ...]
    rate: float = 1  # multiplies the terms' sum
    by: str | None = None  # a category that has its own rate for each value. Other values are not tested
    rates: dict[str, float] = {}
    tolerance: float = 0  # for the target's own rounding
    # The operands whose rounding counts too, since the target came from exact values.
    steps: dict[str, float] = {}

    @property
    def operands(self) -> list[str]:
        return [column for _, factors in self.terms for column, _ in factors]

    def rate_of(self, rows: Cells) -> np.ndarray:
        if self.by is None:
            return np.full(len(rows), self.rate)
        labels = rows.labels(self.by)
        return labels.for_rows(labels.distinct.map(self.rates).to_numpy(float), np.nan)

    def result(self, rows: Cells, changed: Mapping[str, np.ndarray] = {}) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.rate_of(rows) * evaluate(
                self.terms, lambda name: changed.get(name, rows.numbers(name))
            )

    def slack(self, rows: Cells) -> np.ndarray:
        result = self.result(rows)
        slack = self.tolerance + _FLOAT_ERROR * np.nansum(np.abs(rows.matrix([self.target])), axis=1)
        for name, step in self.steps.items():
            slack = slack + np.abs(self.result(rows, {name: rows.numbers(name) + step / 2}) - result)
        return slack

    def outcomes(self, rows: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The rows that keep it, and those that break it. The others lack a number to test it by."""
        error, slack = np.abs(rows.numbers(self.target) - self.result(rows)), self.slack(rows)
        return error <= slack, error > slack

    def working(self, rows: Cells, positions: np.ndarray, whole: list[str]) -> pd.Series:
        """`quantity × price = 3 × 2.50 = 7.50`"""
        rates = self.rate_of(rows)[positions]
        prefix = wording.each(rates, lambda rate: "" if rate == 1 else f"{rate:.10g} × ")
        names = self._written(lambda name: name)
        figures = self._written(lambda name: wording.shown(rows, name, positions, name in whole).fillna("0"))
        decimals = round(-np.log10(self.tolerance) - 0.2) if self.tolerance else 8
        result = wording.numbers(self.result(rows)[positions].round(decimals), self.target in whole)
        is_a_copy = (rates == 1) & (len(self.operands) == 1)
        working = prefix + names + " = " + (prefix + figures + " = ").mask(is_a_copy, "") + result
        if self.by and len(set(self.rates.values())) > 1:
            return working + f" where {self.by} is " + wording.quoted(wording.shown(rows, self.by, positions))
        return working

    def _written(self, write: Callable[[str], str | pd.Series]) -> str | pd.Series:
        text: str | pd.Series = ""
        for place, (sign, factors) in enumerate(self.terms):
            text = text + ((" + " if sign > 0 else " - ") if place else "" if sign > 0 else "-")
            for index, (column, form) in enumerate(factors):
                before, after = form.split("{}")
                text = text + (" × " if index else "") + before + write(column) + after
        return text
