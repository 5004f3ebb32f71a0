"""The formulas that hold among a row's numbers, and which cell to blame when some are broken."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from anollm_pipeline.evidence.checks.check import Check, Failure, NormalRows
from anollm_pipeline.evidence.checks.formula_search import find_formulas
from anollm_pipeline.evidence.checks.formulas import Formula
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells


class Arithmetic(Check, frozen=True):
    kind: Literal["arithmetic"] = "arithmetic"
    formulas: list[Formula]
    ranges: dict[str, tuple[float, float]]  # of each column in them
    whole: list[str]

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        rows = history.cells
        if formulas := find_formulas(
            rows, history.columns("number", drifting=True), history.columns("category")
        ):
            columns = dict.fromkeys(
                name for formula in formulas for name in (formula.target, *formula.operands)
            )
            ranges = {name: tuple(np.nanquantile(rows.numbers(name), [0.001, 0.999])) for name in columns}
            yield cls(
                formulas=formulas, ranges=ranges, whole=[name for name in columns if rows.step(name) == 1]
            )

    def test(self, rows: Cells) -> Iterator[Failure]:
        broken = np.column_stack([formula.outcomes(rows)[1] for formula in self.formulas])
        positions = np.flatnonzero(broken.any(1))
        if not len(positions):
            return
        blamed, formulas = self._blame(rows.take(positions), broken[positions])
        for column, number in sorted(set(zip(blamed, formulas, strict=True))):
            formula, mine = self.formulas[number], positions[(blamed == column) & (formulas == number)]
            working, remark = formula.working(rows, mine, self.whole), None
            if column != formula.target:
                target = wording.shown(rows, formula.target, mine, formula.target in self.whole)
                remark = f"{formula.target} is " + target + ", but " + working
                working = f"a value that gives this {formula.target}"
            yield Failure(str(column), mine, working, remark=remark)

    def _blame(self, rows: Cells, broken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the likeliest wrong column and a broken formula that it is in.

        That is the one in the most broken formulas and the fewest kept ones. Among equals it is one outside its
        usual range, and then a formula's result.
        """
        columns = list(self.ranges)
        is_target = np.array([[name == formula.target for name in columns] for formula in self.formulas])
        is_in = is_target | np.array(
            [[name in formula.operands for name in columns] for formula in self.formulas]
        )
        kept = np.column_stack([formula.outcomes(rows)[0] for formula in self.formulas])
        values, (low, high) = rows.matrix(columns), np.array(list(self.ranges.values())).T
        margin = (high - low) / 4
        unusual = (values < low - margin) | (values > high + margin) | ((values < low / 2) & (low > 0))
        unusual |= np.column_stack(
            [np.isnan(values[:, i]) & ~rows.blank(name) for i, name in enumerate(columns)]
        )
        suspicion = 4.0 * broken @ is_in - 4.0 * kept @ is_in + 2 * unusual + broken @ is_target
        blamed = np.where(broken @ is_in, suspicion, -np.inf).argmax(1)
        formulas = (broken * (is_in[:, blamed] + 1.0 * is_target[:, blamed]).T).argmax(1)
        return np.array(columns)[blamed], formulas
