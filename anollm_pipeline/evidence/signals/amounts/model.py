"""A number, or its ratio to another, as a sum of group effects.

Effects are medians, which faults in the history hardly move, shrunk towards the whole, so that a group of three
rows already tells something. On a log scale too small counts like too large.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from anollm_pipeline.evidence.signals.amounts.grouping import MAD, Grouping
from anollm_pipeline.profile.cells import LARGEST, Cells
from anollm_pipeline.profile.counts import Counts, look_up, statistic

_SCALE_ROWS = 6  # how many rows' worth of the column's spread each group's own starts with
_DEGREES = 4  # of freedom of the residuals' Student's t
_CLIP = 3  # spreads. No recent row pulls its group further
_THOUSANDTHS = 1000  # of a spread, in which residuals are summed as whole numbers


@dataclass(frozen=True, eq=False)
class AmountModel:
    column: str
    on_logs: bool
    zero: float  # what a zero counts as. NaN where zeros are a value of their own, left to the other signals
    least_scale: float
    base: str | None = None  # the number that the column is divided by
    groupings: tuple[Grouping, ...] = ()
    centre: float = 0
    scale: float = 1
    recent: Counts | None = None  # from the context
    own: bool = False  # it includes the rows that are measured
    counted_as: str = "amounts"  # keeps its sums in `Counts` apart from another model's of the same column

    def expected(self, rows: Cells, spreads: float) -> np.ndarray:
        """[rows, 2]: the column's values at this many spreads to either side of what is expected."""
        residuals, scales = self.residuals(rows)
        values, offsets = self._with_zeros(rows), spreads * scales[:, None] * [-1, 1] - residuals[:, None]
        with np.errstate(over="ignore"):
            ends = values[:, None] * np.exp(offsets) if self.on_logs else values[:, None] + offsets
        return np.sort(ends).clip(-LARGEST, LARGEST)

    def loss(self, rows: Cells) -> float:
        """The mean negative log-likelihood of the column's own values, so that any two models compare."""
        residuals, scales = self.residuals(rows)
        sizes = np.abs(rows.numbers(self.column))
        widths = scales * (sizes.clip(min=1e-300) if self.on_logs else 1)  # in the column's own unit
        losses = surprise(residuals / scales) + np.log(widths)
        losses = losses[(sizes > 0) & ~np.isnan(losses)]
        return float(losses.mean()) if len(losses) >= np.sum(sizes > 0) / 2 > 0 else np.inf

    def summarize(self, rows: Cells) -> list[Counts]:
        steps = self._steps(*replace(self, recent=None).residuals(rows))
        usable = ~np.isnan(steps)
        return [
            Counts.of(self._statistic(grouping), grouping.keys_of(rows)[usable], second, sums)
            for grouping in self.groupings
            if grouping.part is None
            for second, sums in enumerate([np.ones(usable.sum(), int), steps[usable]])
        ]

    def grouped_by(self, grouping: Grouping, rows: Cells) -> Self:
        """With one more grouping, unless that is a season which the history does not bear out."""
        residuals = self._values(rows) - self.centre - sum(g.look_up(rows)[1] for g in self.groupings)
        grouping = grouping.fitted(rows, residuals)
        if not grouping.repeats(rows, residuals):
            return self
        count, effect, _ = grouping.look_up(rows)
        return replace(self, groupings=(*self.groupings, grouping))._scaled(residuals - effect, count)

    def fitted(self, rows: Cells, rounds: int = 1) -> Self:
        """By backfitting: each grouping in turn, on what the others leave."""
        values = self._values(rows)
        centre = float(np.median(values[~np.isnan(values)])) if not np.isnan(values).all() else 0.0
        groupings, effects = list(self.groupings), np.zeros((len(self.groupings), len(rows)))
        fewest = np.full(len(rows), np.inf)
        for _ in range(rounds):
            for index, grouping in enumerate(groupings):
                groupings[index] = grouping.fitted(rows, values - centre - effects.sum(0) + effects[index])
                count, effects[index], _ = groupings[index].look_up(rows)
                fewest = np.minimum(fewest, count)
        model = replace(self, centre=centre, groupings=tuple(groupings))
        return model._scaled(values - centre - effects.sum(0), fewest)

    def _scaled(self, residuals: np.ndarray, group_rows: np.ndarray) -> Self:
        """From the rows of larger groups, since a small group's median hugs its own rows."""
        usable = ~np.isnan(residuals)
        larger = usable & (group_rows >= min(5, np.median(group_rows)))
        sizes = np.abs(residuals[larger if larger.any() else usable])
        # The wider of two estimates, as a column may repeat one value in most rows.
        scale = max(MAD * np.median(sizes), np.quantile(sizes, 0.85) / 1.44) if len(sizes) else 1
        return replace(self, scale=float(max(scale, self.least_scale)))

    def residuals(self, rows: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Each row's departure from its expected value, and the spread of such departures."""
        residuals, variance = self._values(rows) - self.centre, np.full(len(rows), self.scale**2)
        found = [grouping.look_up(rows) for grouping in self.groupings]
        if found:
            count, _, spread = found[0]
            degrees = (count - 1).clip(0)
            variance = (degrees * spread**2 + _SCALE_ROWS * variance) / (degrees + _SCALE_ROWS)
            # A narrow group counts only half, since a slip of a few percent is seldom what matters there.
            variance = np.maximum(variance, np.sqrt(variance) * self.scale).clip(min=self.least_scale**2)
            residuals = residuals - sum(effect for _, effect, _ in found)

        def scales(counts: list[np.ndarray]) -> np.ndarray:
            pairs = zip(self.groupings, counts, strict=True)
            return np.sqrt(
                variance + sum(g.variance * (g.prior_rows / (n + g.prior_rows)) ** 2 for g, n in pairs)
            )

        counts = [count for count, _, _ in found]
        if self.recent is None:
            return residuals, scales(counts)
        # Recent rows move each group's effect by their clipped mean, as far as the history knew little of it.
        own = np.nan_to_num(self._steps(residuals, scales(counts)))
        shift, pull = np.zeros(len(rows)), np.zeros(len(rows))
        for index, (grouping, recent) in enumerate(zip(self.groupings, self._recent_sums, strict=True)):
            seen, total = look_up(*recent, grouping.keys_of(rows)).T
            itself = self.own & (seen > 0) & ~np.isnan(residuals)
            seen, total = seen - itself, (total - own * itself) * (seen > itself)
            counts[index] = counts[index] + seen
            shift += total * self.scale / _THOUSANDTHS / (counts[index] + grouping.prior_rows)
            pull += seen / (counts[index] + grouping.prior_rows)
        return residuals - shift / pull.clip(min=1), scales(counts)

    def _steps(self, residuals: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return np.rint(residuals.clip(-_CLIP * scales, _CLIP * scales) / self.scale * _THOUSANDTHS)

    @cached_property
    def _recent_sums(self) -> list[tuple[np.ndarray, np.ndarray]]:
        assert self.recent is not None
        found = []
        for grouping in self.groupings:
            keys, which, sums = self.recent.part(self._statistic(grouping))
            distinct, places = np.unique(keys, return_inverse=True)
            table = np.zeros((len(distinct), 2))
            table[places, which.astype(int)] = sums
            found.append((distinct, table))
        return found

    def _statistic(self, grouping: Grouping) -> int:
        return statistic(self.counted_as, self.column, grouping.column, grouping.part or "")

    def _values(self, rows: Cells) -> np.ndarray:
        values = self._with_zeros(rows)
        if not self.on_logs:
            return values
        base = np.abs(rows.numbers(self.base)) if self.base else np.ones(len(rows))
        return np.log(np.abs(values)) - np.log(np.where(base > 0, base, np.nan))

    def _with_zeros(self, rows: Cells) -> np.ndarray:
        values = rows.numbers(self.column)
        return np.where(values == 0, self.zero, values)


def surprise(deviations: np.ndarray) -> np.ndarray:
    """In nats, beyond that of the expected value."""
    return (_DEGREES + 1) / 2 * np.log1p(np.square(deviations.clip(-LARGEST, LARGEST)) / _DEGREES)
