"""What each tail of each kind of evidence is worth. It was learned from many tables, by `benchmarks/score`.

A kind has a shape, which is its score at each of the fixed tails, and a coefficient for each trait. A line of a
curve is that shape times exp(coefficients · traits), so evidence that is noisy in some column counts little there.
"""

from dataclasses import dataclass, replace
from functools import cache
from importlib import resources

import numpy as np
from pydantic import BaseModel
from scipy.stats import rankdata

from anollm_pipeline.evidence.curve import Curve, Part, Scale
from anollm_pipeline.evidence.traits import Traits, line_traits

WEIGHTS_FILE = "weights.json"
_DISTANCE = Scale(0.02, by_row=True, power=0.5)
_NATS = Scale(1)
SCALES = {
    "surprise": _NATS,
    "loss": Scale(0.5, by_row=True),
    "remoteness": Scale(0.3, by_row=True, power=0.5),
    "distance": _DISTANCE,
    "log_distance": _DISTANCE,
    "high_amount": Scale(1, by_row=True),
    "low_amount": Scale(1, by_row=True),
    "over_largest": Scale(0.5),
    "pair": Scale(1, power=0.5),
    "dissent": Scale(0.5, power=0.25),  # that a cell dissents matters more than from how many
    "broken_dependency": _NATS,
    "broken_witness": _NATS,
    "taken_key": _NATS,
    "new_value": _NATS,
    "rare_value": _NATS,
    "rare_trigram": _NATS,
    "spelling": Scale(0.5),
    "meaning": _NATS,
    # As narrow as those of real prose are, so that in a column of templates a new wording is not wild.
    "text_spread": Scale(0.2),
    "text_distance": Scale(0.04),
    "text_words": Scale(2.5),
    "no_text": _NATS,
}
_ORDINARY = 5  # the most that 19 normal rows in 20 may score
_LABELS_LIFT = 4  # for evidence that tells known anomalies perfectly
_SIGNIFICANT = 3  # standard errors, since many cells and signals are tried


class Weight(BaseModel, frozen=True):
    shape: list[float]
    traits: dict[str, tuple[float, float, float]]  # the coefficient, and the least and most that learning saw

    def factor(self, traits: Traits) -> np.ndarray:
        terms = (by * np.clip(traits[name], low, high) for name, (by, low, high) in self.traits.items())
        return np.exp(sum(terms, np.zeros(1)))


class Weights(BaseModel, frozen=True):
    kinds: dict[str, Weight]


@cache
def learned_weights() -> Weights:
    return Weights.model_validate_json(resources.files(__package__).joinpath(WEIGHTS_FILE).read_bytes())


@dataclass(frozen=True)
class Calibrated:
    """One part of a signal, as the held-out rows show it."""

    kind: str
    knots: np.ndarray  # [lines, TAILS]
    traits: Traits

    @classmethod
    def of(cls, held_out: Part, traits: Traits) -> Calibrated:
        scale = SCALES[held_out.kind]
        knots = scale.knots(held_out.evidence)
        return cls(held_out.kind, knots, line_traits(held_out, scale, knots, traits))

    def curve(self, weights: Weights) -> Curve:
        weight = weights.kinds[self.kind]
        score = np.broadcast_to(np.outer(weight.factor(self.traits), weight.shape), self.knots.shape)
        return Curve(self.kind, self.knots, score)


def shrinkage(held_out_scores: np.ndarray) -> float:
    """What all of a table's curves are multiplied by, so that its ordinary rows stay far under a failed check."""
    return _ORDINARY / max(float(np.quantile(held_out_scores, 0.95)), _ORDINARY)


def lifted_by_labels(curve: Curve, normal: np.ndarray, anomalies: np.ndarray) -> Curve:
    """More weight for each line whose evidence is higher in the known anomalies, beyond chance."""
    right, wrong = (SCALES[curve.kind].lines(evidence) for evidence in (normal, anomalies))
    ranks = rankdata(np.concatenate([wrong, right]), axis=0)[: len(wrong)]
    auc = (ranks.mean(0) - (len(wrong) + 1) / 2) / len(right)
    error = np.sqrt((1 / len(wrong) + 1 / len(right)) / 12)
    lift = np.where(auc - 0.5 > _SIGNIFICANT * error, np.square(2 * auc - 1), 0)
    return replace(curve, score=curve.score * (1 + _LABELS_LIFT * lift[:, None]))
