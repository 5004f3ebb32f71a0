"""What `pairs` and `consensus` share: counts of two columns' values together, in the history and the context."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.signals.signal import Signal
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts, statistic
from anollm_pipeline.profile.pair_table import PairTable
from anollm_pipeline.profile.profiled import ProfiledCells


@dataclass(frozen=True, eq=False, kw_only=True)
class CountedPairs(Signal[ProfiledCells]):
    reads_categories_only: ClassVar[bool] = True
    counted_as: ClassVar[str]  # keeps its sums in `Counts` apart from another signal's

    pairs: list[list[str]]
    counts: Counts
    own: bool = False  # the counts include the rows that are measured

    def refit(self, normal: ProfiledCells) -> Self:
        return replace(self, counts=Counts.total(self.summarize(normal)))

    def summarize(self, rows: Cells) -> list[Counts]:
        present = (pair for pair in self.pairs if all(name in rows for name in pair))
        return [Counts.of(statistic(self.counted_as, *pair), *pair_keys(rows, pair)) for pair in present]

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        return replace(self, counts=self.counts + context, own=includes_rows)

    @cached_property
    def tables(self) -> list[PairTable]:
        return [PairTable(*self.counts.part(statistic(self.counted_as, *pair))) for pair in self.pairs]


def pair_keys(rows: Cells, pair: list[str]) -> tuple[np.ndarray, np.ndarray]:
    return rows.keys(pair[0]), rows.keys(pair[1])
