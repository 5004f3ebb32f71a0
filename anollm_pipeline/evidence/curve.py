"""From a signal's evidence to score, by way of one scale for all evidence.

Evidence comes in any unit: nats, a squared distance, a count of edits. Its *tail* is minus the log of the share of
held-out rows with at least as much, so 3 means one normal row in 20 whatever the signal. A curve joins the evidence
at some fixed tails to the score that such a tail is worth.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_SHARES = np.array([1, 0.5, 0.25, 0.1, 0.05])  # up to which the held-out rows are counted
# Further out, they would be few and some of them faults, so an exponential tail goes on from there.
TAILS = np.array([*-np.log(_SHARES), 4.5, 7, 12, 24, 100, 1e3, 1e6])


class Part(NamedTuple):
    """One kind of evidence on some fields."""

    kind: str
    fields: list[int]
    evidence: np.ndarray  # [rows, those fields], none below zero


class Scale(NamedTuple):
    """What is known of a kind of evidence before any table is seen."""

    # The evidence for each unit of tail, at least. Without it, evidence that normal rows lack would have no bound.
    least_unit: float
    by_row: bool = False  # the sum over a row is what counts, and its cells share the score
    power: float = 1  # the evidence to this power has a tail that is about exponential

    def lines(self, evidence: np.ndarray) -> np.ndarray:
        """[rows, lines]: the evidence that each line of a curve takes."""
        return evidence.sum(1, keepdims=True) if self.by_row else evidence

    def knots(self, held_out: np.ndarray) -> np.ndarray:
        """[lines, TAILS]: the evidence at each tail."""
        counted = np.quantile(self.lines(held_out) ** self.power, 1 - _SHARES, axis=0, method="lower").T
        counted[:, 0] = 0
        knots, last = np.zeros((len(counted), len(TAILS))), len(_SHARES) - 1
        for at in range(1, last + 1):
            least = knots[:, at - 1] + self.least_unit * (TAILS[at] - TAILS[at - 1])
            knots[:, at] = np.maximum(counted[:, at], least)
        unit = (knots[:, last] - knots[:, last - 2]) / (TAILS[last] - TAILS[last - 2])
        knots[:, last:] = knots[:, [last]] + unit[:, None] * (TAILS[last:] - TAILS[last])
        return knots ** (1 / self.power)


@dataclass(frozen=True, eq=False)
class Curve:
    """Rising lines through (`evidence`, `score`): one for each field of a part, or one for their sum."""

    kind: str
    evidence: np.ndarray  # [lines, knots]
    score: np.ndarray  # [lines, knots]

    def of(self, evidence: np.ndarray) -> np.ndarray:
        """[rows, the part's fields]"""
        if len(self.score) < evidence.shape[1]:
            total = evidence.sum(1, keepdims=True)
            return evidence * (np.interp(total, self.evidence[0], self.score[0]) / total.clip(min=1e-30))
        lines = zip(evidence.T, self.evidence, self.score, strict=True)
        return np.array([np.interp(*line) for line in lines]).T
