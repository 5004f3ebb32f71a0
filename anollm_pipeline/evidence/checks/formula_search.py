"""Finds the sums, products and rates that hold among a table's numbers, to within their rounding.

Trying each formula on each column would cost the cube of the table's width. Instead each formula is worked
out on a few rows, and the column nearest to its results is looked up in a tree. Only those pairs meet all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, product

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.checks.check import MIN_SUPPORT, RELATION_EXCEPTIONS
from anollm_pipeline.evidence.checks.formulas import FORMS, Form, Formula, Term, evaluate
from anollm_pipeline.profile.cells import Cells, evenly_spaced

_ROWS = 3000
_PROBE_SETS, _PROBES = 4, 8  # several sets, since one may hold a faulty row
_NARROW = 16  # columns, up to which formulas of three operands and rates by category are tried
_NEAR = 0.02  # how far a probe's result may lie from the target's, relatively
_MOST_TRIED = 150
_MOST_GROUPS = 50
_FEWEST_IN_GROUP = 5
_FEWEST_EXCEPTIONS = 4  # rows, for a category to account for them by more than chance
_TELLING_ROWS = 10  # in which each operand makes a difference


def find_formulas(history: Cells, numbers: list[str], categories: list[str]) -> list[Formula]:
    rows = history.sample(_ROWS)
    numbers = [name for name in numbers if rows[name].nunique() > 1]
    if len(numbers) < 2 or len(rows) < MIN_SUPPORT:
        return []
    # The largest first, so that a sum is told as `gross = net + tax`, not as `net = gross - tax`.
    numbers.sort(key=lambda name: -np.nanmean(np.abs(rows.numbers(name))))
    groups = [name for name in categories if 1 < rows[name].nunique() <= _MOST_GROUPS][:_NARROW]
    search = _Search(rows, numbers, groups)
    for target, terms in chain(search.near_misses(), search.long_sums()):
        for from_exact in (False, True):
            search.consider(target, terms, from_exact)
    # The column that was worked out keeps to its own rounding, so that way round is tried first.
    for from_exact, (target, terms) in product((False, True), search.proportions()):
        search.consider(target, terms, from_exact, free_rate=True)
    return search.found


@dataclass
class _Search:
    rows: Cells
    numbers: list[str]
    groups: list[str]
    found: list[Formula] = field(default_factory=list)

    def near_misses(self) -> Iterator[tuple[str, tuple[Term, ...]]]:
        """Formulas of two or three operands that come out near a column on some probes, simplest first."""
        from scipy.spatial import cKDTree  # slow to import, and scoring does not need it

        values, names = np.nan_to_num(self.rows.matrix(self.numbers)), self.numbers
        unit = 50 * max(min(map(self.rows.step, names)), 1e-4)  # below which an error counts absolutely
        probes = evenly_spaced(len(values), _PROBE_SETS * _PROBES)
        votes: dict[tuple[int, int, int], float] = {}
        templates = list(_templates(len(names)))
        for start in range(_PROBE_SETS):
            probed = values[probes[start::_PROBE_SETS]].T
            tree = cKDTree(np.arcsinh(probed / unit))
            for number, (terms, operands) in enumerate(templates):
                with np.errstate(over="ignore", invalid="ignore"):
                    results = evaluate(terms, dict(zip("abc", probed[operands.T], strict=False)).__getitem__)
                points = np.arcsinh(np.nan_to_num(results) / unit)
                distances, targets = tree.query(points, k=3, p=np.inf, distance_upper_bound=_NEAR)
                fresh = np.isfinite(distances) & (targets[..., None] != operands[:, None]).all(-1)
                fresh &= np.ptp(points, axis=1, keepdims=True) > 0
                places = np.argwhere(fresh)
                for place, rank in places[np.argsort(distances[fresh], kind="stable")[:_MOST_TRIED]]:
                    key = number, place, targets[place, rank]
                    votes[key] = votes.get(key, 0) + 1 - distances[place, rank] / _NEAR
        for number, place, target in sorted(sorted(votes, key=lambda key: -votes[key])[:_MOST_TRIED]):
            terms, operands = templates[number]
            named = dict(zip("abc", (names[index] for index in operands[place]), strict=False))
            yield (
                names[target],
                tuple((sign, tuple((named[c], form) for c, form in part)) for sign, part in terms),
            )

    def long_sums(self) -> Iterator[tuple[str, tuple[Term, ...]]]:
        """Regressions whose coefficients are all near 1, 0 or -1. Least absolute error passes over faulty rows."""
        values = np.nan_to_num(self.rows.matrix(self.numbers))[:: len(self.rows) // 1500 + 1]
        values = values / np.abs(values).max(1, keepdims=True).clip(min=1e-12)
        gram = values.T @ values
        precision = np.linalg.inv(gram + 1e-9 * np.diag(gram.diagonal() + 1e-9))
        unexplained = 1 / (precision.diagonal() * gram.diagonal().clip(min=1e-12))
        for target in np.sort(np.argsort(unexplained)[:_NARROW]):
            taken = {self.numbers.index(formula.target) for formula in self.found if len(formula.terms) > 1}
            others = [i for i in np.argsort(-np.abs(precision[target])) if i != target and i not in taken]
            if target in taken or len(others := sorted(others[: 3 * _NARROW])) < 3:
                continue
            known, wanted, weights = values[:, others], values[:, target], np.ones(len(values))
            for _ in range(12):
                weighted = known.T * weights
                coefficients = np.linalg.lstsq(weighted @ known, weighted @ wanted, rcond=1e-12)[0]
                weights = 1 / (np.abs(wanted - known @ coefficients) + 1e-5)
            signs = coefficients.round().astype(int)
            if (
                np.abs(signs).max() == 1
                and np.count_nonzero(signs) > 2
                and np.abs(coefficients - signs).max() < 0.2
            ):
                terms = [
                    (int(s), (_plain(self.numbers[i]),)) for i, s in zip(others, signs, strict=True) if s
                ]
                yield self.numbers[target], tuple(sorted(terms, key=lambda term: -term[0]))

    def proportions(self) -> Iterator[tuple[str, tuple[Term, ...]]]:
        """Columns that are often in one proportion to another, or to a product: in all rows, or in a group."""
        names, narrow = self.numbers, len(self.numbers) <= _NARROW
        bases: list[tuple[str, ...]] = [(name,) for name in names]
        bases += [(a, b) for i, a in enumerate(names) for b in names[:i]] if narrow else []
        with np.errstate(divide="ignore"):
            logs = np.log(np.abs(self.rows.matrix(names)))
        logs[np.isinf(logs)] = np.nan
        base_logs = np.column_stack([logs[:, [names.index(name) for name in base]].sum(1) for base in bases])
        often = np.zeros((len(names), len(bases)))
        for by in [None, *self.groups] if narrow else [None]:
            # Neighbours in this order mostly share their group, and so their rate.
            order = np.argsort(self.rows.labels(by).codes, kind="stable") if by else np.arange(len(logs))
            first = evenly_spaced(len(order) - 1, 200 if narrow else 32)
            target_steps, base_steps = (
                part[order[first + 1]] - part[order[first]] for part in (logs, base_logs)
            )
            agree = np.abs(target_steps[:, :, None] - base_steps[:, None]) < _NEAR
            moved = (np.abs(target_steps) > 5 * _NEAR)[:, :, None] & ~np.isnan(base_steps)[:, None]
            often = np.maximum(often, (agree & moved).sum(0) / (moved.sum(0) + 3))
        pairs = [(t, b) for t, b in np.argwhere(often > 0.4) if names[t] not in bases[b]]
        found = [(names[t], ((1, tuple(map(_plain, bases[b]))),)) for t, b in pairs[::-1][:_MOST_TRIED]]

        def length(target: str, terms: tuple[Term, ...]) -> tuple[int, int]:
            formula = Formula(target=target, terms=terms, tolerance=0.51 * self.rows.step(target))
            return len(formula.operands), len(f"{self._rate(formula, self.rows):g}")

        # The roundest rate first, so that tax is told as 0.2 × net and not as 0.166667 × gross.
        return iter(sorted(found, key=lambda entry: length(*entry)))

    def consider(
        self, target: str, terms: tuple[Term, ...], from_exact: bool, free_rate: bool = False
    ) -> None:
        """Keep a formula if it holds, and says something that those already found do not.

        With `from_exact`, the target came from operands that were rounded only afterwards.
        """
        formula = Formula(target=target, terms=terms, tolerance=0.51 * self.rows.step(target))
        columns = {target, *formula.operands}
        known = [{other.target, *other.operands} for other in self.found]
        if any(columns >= other for other in known) or sum(target in other for other in known) >= 3:
            return
        if from_exact:
            steps = {name: step for name in formula.operands if 0 < (step := self.rows.step(name)) < 1}
            formula = formula.model_copy(update={"steps": steps, "tolerance": 2 * formula.tolerance})
        if held := self._fitted(formula, free_rate):
            self.found.append(held)

    def _fitted(self, formula: Formula, free_rate: bool) -> Formula | None:
        """With one rate for all rows, unless a category accounts for most of that one's exceptions."""
        everywhere = formula.model_copy(update={"rate": self._rate(formula, self.rows) if free_rate else 1})
        best, fewest = None, RELATION_EXCEPTIONS
        if (exceptions := self._exceptions(everywhere)) <= fewest:
            best, fewest = everywhere, exceptions / 2
        kept = everywhere.outcomes(self.rows)[0].mean()
        has_exceptions = exceptions * len(self.rows) >= _FEWEST_EXCEPTIONS
        for by in self.groups if has_exceptions and (free_rate or kept >= 0.5) else ():
            labels, rates = self.rows.labels(by), {}
            for code in np.flatnonzero(labels.counts >= _FEWEST_IN_GROUP):
                group = self.rows.take(labels.codes == code)
                rate = self._rate(formula, group) if free_rate else 1
                if formula.model_copy(update={"rate": rate}).outcomes(group)[0].mean() >= 0.7:
                    rates[labels.distinct[code]] = rate
            grouped = formula.model_copy(update={"by": by, "rates": rates})
            if rates and (exceptions := self._exceptions(grouped)) < fewest:
                best, fewest = grouped, exceptions / 2
        return best

    @staticmethod
    def _rate(formula: Formula, rows: Cells) -> float:
        """The shortest number that fits as well as the median ratio of the larger rows."""
        target, base = rows.numbers(formula.target), formula.result(rows)
        usable = ~np.isnan(target) & (np.abs(base) > 0)
        if not usable.any():
            return np.nan
        larger = usable & (np.abs(base) >= np.median(np.abs(base[usable])))
        median = np.median(target[larger] / base[larger])
        rates = np.array([float(f"{median:.{digits}g}") for digits in range(1, 10)])
        return float(
            rates[np.argmax(np.sum(np.abs(target - rates[:, None] * base) <= formula.slack(rows), axis=1))]
        )

    def _exceptions(self, formula: Formula) -> float:
        """The share of tested rows that break it, or 1 if it holds only for want of a real test."""
        rows = self.rows
        kept, broken = formula.outcomes(rows)
        if kept.sum() < max(MIN_SUPPORT, 0.2 * len(rows)) or broken.sum() > kept.sum() / 10:
            return 1
        target, result, slack = rows.numbers(formula.target), formula.result(rows), formula.slack(rows)
        varying = kept & (target != pd.Series(target).mode()[0])
        if (
            len(np.unique(target[kept])) < _TELLING_ROWS
            or np.median(slack[kept]) > target[varying].std() / 20
        ):
            return 1
        for name in formula.operands:
            # An operand must make a difference, and the formula must hold where it does.
            others = {name: np.roll(rows.numbers(name), len(rows) // 3)}
            usual = {name: np.full(len(rows), np.median(np.nan_to_num(rows.numbers(name))))}
            matters = np.abs(formula.result(rows, usual) - result) > 2 * slack
            moved = np.abs(formula.result(rows, others) - result) > 2 * slack
            telling = min(np.sum(kept & matters), np.sum(kept & moved))
            if telling < _TELLING_ROWS or np.sum(broken & matters) > telling / 10:
                return 1
        return float(broken.sum() / (kept.sum() + broken.sum()))


def _templates(width: int) -> Iterator[tuple[tuple[Term, ...], np.ndarray]]:
    """Formulas in a, b and c, each with the columns [choices, operands] to try in their places."""
    a, b, c = (_plain(name) for name in "abc")
    pairs = np.argwhere(~np.eye(width, dtype=bool))
    unordered = pairs[pairs[:, 0] < pairs[:, 1]]
    yield ((1, (a,)), (1, (b,))), unordered
    yield ((1, (a, b)),), unordered
    if width > 4 * _NARROW:
        return
    for form in list(FORMS)[1:]:
        yield ((1, (a, ("b", form))),), pairs
    if 3 < width <= _NARROW:
        triples = np.array(
            [(*pair, third) for pair in unordered for third in range(width) if third not in pair]
        )
        for sign in (1, -1):
            yield ((1, (a,)), (1, (b,)), (sign, (c,))), triples
            yield ((1, (a, b)), (sign, (c,))), triples
        for form in FORMS:
            yield ((1, (a, b, ("c", form))),), triples


def _plain(column: str) -> tuple[str, Form]:
    return column, "{}"
