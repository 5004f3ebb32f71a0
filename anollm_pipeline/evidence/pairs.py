"""Whether two of a row's categories go together: this card has bought fuel 200 times, and never a hotel.

Counting remembers each card and merchant exactly, where a network blurs the rarer ones.
"""

from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Self

import numpy as np

from anollm_pipeline.evidence.signal import EncodedRows, softplus, spread
from anollm_pipeline.model.bins import MAX_VALUES
from anollm_pipeline.model.network.vocabulary import OTHER

_MAX_PAIRS = 48
_MAX_CANDIDATES = 2000
_LEAST_INFORMATION = 0.02  # nats that one field of a pair tells about the other
_LEAST_UNIT = 12.0
_SIDE = MAX_VALUES + 1  # outcomes of one field


@dataclass(frozen=True)
class Pairs:
    fields: np.ndarray  # [pairs, 2]
    keys: np.ndarray  # sorted: each combination of outcomes that was seen, as in `_keys`
    misfits: np.ndarray  # [keys, 2]: the log of how much rarer either side makes the other
    unseen: np.ndarray  # [pairs, 2, outcomes]: the same for a combination that was never seen
    unit: np.ndarray

    @classmethod
    def choose(cls, training: EncodedRows, held_out: EncodedRows) -> np.ndarray:
        """The pairs of fields that best predict each other in rows that they were not counted on."""
        candidates = sorted(
            combinations(training.vocabulary.categories, 2), key=lambda pair: pair[1] - pair[0]
        )
        counted, checked = training.sample(20_000).targets, held_out.targets
        pairs = np.array(list(islice(candidates, _MAX_CANDIDATES)), dtype=int).reshape(-1, 1, 2)
        gains = np.array([-cls._count(counted, pair)._misfits(checked).mean() for pair in pairs])
        best = np.argsort(-gains, kind="stable")[:_MAX_PAIRS]
        return pairs[best[gains[best] > _LEAST_INFORMATION], 0]

    @classmethod
    def fit(cls, normal: EncodedRows, fields: np.ndarray) -> Self:
        return cls._count(normal.targets, fields)

    def scaled(self, held_out: EncodedRows) -> Self:
        return replace(self, unit=np.array(spread(self.measure(held_out).sum(1), _LEAST_UNIT)[1]))

    def measure(self, rows: EncodedRows) -> np.ndarray:
        targets = rows.targets
        evidence, found = np.square(softplus(self._misfits(targets))), np.zeros(targets.shape)
        for pair, (first, second) in enumerate(self.fields):
            found[:, second] += evidence[:, pair, 0]
            found[:, first] += evidence[:, pair, 1]
        return found / self.unit

    @classmethod
    def _count(cls, targets: np.ndarray, fields: np.ndarray) -> Self:
        """Witten-Bell smoothing: a value that has met many partners is expected to meet new ones."""
        keys, together = np.unique(_keys(targets[:, fields].astype(int)), return_counts=True)
        pair, *sides = np.unravel_index(keys, (max(len(fields), 1), _SIDE, _SIDE))
        totals, partners = np.zeros((len(fields), 2, _SIDE)), np.ones((len(fields), 2, _SIDE))
        for side, outcome in enumerate(sides):
            place = np.ravel_multi_index((pair, np.full_like(pair, side), outcome), totals.shape)
            np.add.at(totals.ravel(), place, together)
            np.add.at(partners.ravel(), place, 1)
        given = pair[:, None], np.arange(2), np.column_stack(sides)
        other_share = totals[given][:, ::-1] / len(targets)
        misfits = -np.log((together[:, None] / other_share + partners[given]) / (totals + partners)[given])
        return cls(fields, keys, misfits, np.log1p(totals / partners), np.array(1.0))

    def _misfits(self, targets: np.ndarray) -> np.ndarray:
        """[rows, pairs, 2]. A new value says nothing about its partner."""
        outcomes = targets[:, self.fields].astype(int)
        keys = _keys(outcomes)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        unseen = self.unseen[np.arange(len(self.fields))[:, None], np.arange(2), outcomes]
        misfits = np.where((self.keys[places] == keys)[..., None], self.misfits[places], unseen)
        return misfits * (outcomes != OTHER).all(-1, keepdims=True)


def _keys(outcomes: np.ndarray) -> np.ndarray:
    """One number for each pair's combination in `outcomes` [rows, pairs, 2]."""
    return (np.arange(outcomes.shape[1]) * _SIDE + outcomes[..., 0]) * _SIDE + outcomes[..., 1]
