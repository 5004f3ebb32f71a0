"""Whether two of a row's categories go together: this card has bought fuel 200 times, and never a hotel.

Counting remembers each card and merchant exactly, where a network blurs the rarer ones. Counts also take in
the rows since the history, so a team that has moved is soon no surprise.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.evidence.signals.pair_table import PairTable
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, softplus, statistic

_MAX_PAIRS = 48
_MAX_CANDIDATES = 600
_CHOICE_ROWS = 10_000
_TELLING, _LEAST_WEIGHT = 0.4, 0.25  # a pair weighs in full from these nats, or from the median pair's
_LEAST_INFORMATION = 0.02  # nats that one column of a pair tells about the other


@dataclass(frozen=True, eq=False)
class Pairs(Signal):
    reads_categories_only: ClassVar[bool] = True

    pairs: list[list[str]]
    weights: np.ndarray  # [pairs]. In one that tells little, a large misfit is mostly a habit broken
    counts: Counts
    own: bool = False  # the counts include the rows that are measured

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> list[Self]:
        """Takes the pairs that best predict each other in rows that they were not counted on."""
        columns, counted = list(training.of_kind("category", "text")), training.cells.sample(_CHOICE_ROWS)
        by_distance = sorted(combinations(range(len(columns)), 2), key=lambda pair: pair[1] - pair[0])
        candidates = [[columns[a], columns[b]] for a, b in islice(by_distance, _MAX_CANDIDATES)]
        gains = np.zeros(len(candidates))
        for index, pair in enumerate(candidates):
            gains[index] = -PairTable.of(*_keys(counted, pair)).misfits(*_keys(held_out.cells, pair)).mean()
        best = [i for i in np.argsort(-gains, kind="stable")[:_MAX_PAIRS] if gains[i] > _LEAST_INFORMATION]
        if not best:
            return []
        weights = (gains[best] / max(np.median(gains[best]), _TELLING)).clip(_LEAST_WEIGHT, 1)
        return [cls([candidates[i] for i in best], weights, Counts.total([])).refit(training)]

    def refit(self, normal: EncodedRows) -> Self:
        return replace(self, counts=Counts.total(self.summarize(normal.cells)))

    def summarize(self, rows: Cells) -> list[Counts]:
        return [Counts.of(statistic("pairs", *pair), *_keys(rows, pair)) for pair in self.pairs]

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        return replace(self, counts=self.counts + context, own=includes_rows)

    def measure(self, rows: EncodedRows) -> np.ndarray:
        found, fields = rows.zeros(), rows.of_kind("category", "text")
        for pair, weight, table in zip(self.pairs, self.weights, self._tables, strict=True):
            evidence = weight * np.square(softplus(table.misfits(*_keys(rows.cells, pair), self.own)))
            found[:, fields[pair[1]]] += evidence[0]
            found[:, fields[pair[0]]] += evidence[1]
        return found

    @cached_property
    def _tables(self) -> list[PairTable]:
        return [PairTable(*self.counts.part(statistic("pairs", *pair))) for pair in self.pairs]


def _keys(rows: Cells, pair: list[str]) -> tuple[np.ndarray, np.ndarray]:
    return rows.labels(pair[0]).keys, rows.labels(pair[1]).keys
