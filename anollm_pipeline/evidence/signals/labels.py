"""How much a row resembles the known anomalies. It only ever adds, so new kinds of anomaly still stand out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.signals.signal import Signal, softplus, spread

MIN_ANOMALIES = 5
_KEPT_ROWS = 5000
# Fewer labels weigh in proportion. The measured skill is also averaged with a prior that counts as this many.
_ENOUGH = 20
_WEIGHTS = 3.0, 10.0  # at full skill, where the other signals find the known anomalies and where they do not
_LEAST_WEIGHT = 0.35  # for labels too few to show their skill. It costs little if they mean nothing
_TEXT_SCALE = 3.0  # a text's vector has unit length, and would be held back too much by the penalty


@dataclass(frozen=True, eq=False)
class Resemblance(Signal[EncodedCells]):
    """A logistic regression on the cells' slots and the texts' vectors, so its logit is a sum over fields."""

    coefficients: np.ndarray  # the slots', then each text field's
    centres: np.ndarray  # [fields]: each field's mean part of the logit in normal rows
    unit: np.ndarray  # the held-out median and unit of the logit

    @classmethod
    def fit(cls, training: EncodedCells, held_out: EncodedCells) -> list[Self]:
        return []

    @classmethod
    def learn(
        cls,
        training: EncodedCells,
        held_out: EncodedCells,
        anomalies: EncodedCells,
        unaided_auc: float,
        seed: int,
    ) -> tuple[Self, float]:
        """`unaided_auc` is how well the other signals tell the anomalies from the held-out rows."""
        # Slow to import, and scoring needs none of them.
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import StratifiedKFold, cross_val_score

        classes = [_features(rows.sample(_KEPT_ROWS)) for rows in (training, anomalies)]
        features, y = sparse.vstack(classes, "csr"), np.repeat([0, 1], [part.shape[0] for part in classes])
        regression = LogisticRegression(alpha=10, class_weight="balanced", max_iter=1000)
        folds = StratifiedKFold(MIN_ANOMALIES, shuffle=True, random_state=seed)
        auc = cross_val_score(regression, features, y, cv=folds, scoring="roc_auc").mean()
        coefficients = regression.fit(features, y).coef_[0]
        parts = _parts(held_out, coefficients)
        unit = spread((parts - parts.mean(0)).sum(1), least=0.5)
        weight = _weight(len(anomalies), auc, unaided_auc)
        return cls(coefficients, parts.mean(0), np.array(unit)), weight

    def measure(self, rows: EncodedCells) -> list[Part]:
        parts = _parts(rows, self.coefficients) - self.centres
        strength = softplus((parts.sum(1) - self.unit[0]) / self.unit[1], 2)
        blame = parts.clip(min=1e-9)
        shares = blame / blame.sum(1, keepdims=True)
        return [Part("resemblance", list(range(shares.shape[1])), strength[:, None] * shares)]


def _weight(labels: int, auc: float, unaided_auc: float) -> float:
    """No more than is needed, since all weight given here lifts the threshold that new kinds must pass."""
    missed = min(2 - 2 * unaided_auc, 1)
    # Labels that mean nothing give an AUC of 0.5, give or take this.
    # Belief grows from one such error above that to two and a half.
    error = np.sqrt(1 / (12 * labels))
    belief = np.clip(((auc - 0.5) / error - 1) / 1.5, 0, 1)
    skill = (labels * (2 * auc - 1) + _ENOUGH * missed / 2) / (labels + _ENOUGH)
    weight = max(belief * skill * np.interp(missed, [0, 1], _WEIGHTS), _LEAST_WEIGHT * missed)
    return float(weight * min(labels / _ENOUGH, 1))


def _cell_slots(rows: EncodedCells) -> sparse.csr_array:
    """[distinct cells, slots]"""
    slots, weights = rows.table.slots.numpy(), rows.table.weights.numpy()
    starts = np.arange(len(slots) + 1) * slots.shape[1]
    return sparse.csr_array(
        (weights.ravel(), slots.ravel(), starts), shape=(len(slots), rows.predictor.vocabulary.starts[-1])
    )


def _features(rows: EncodedCells) -> sparse.csr_array:
    slots = _cell_slots(rows)
    blocks = [sum(slots[cells] for cells in rows.table.cells.numpy().T)]
    for texts in rows.texts.values():
        with_missing = np.pad(texts.vectors, ((0, 1), (0, 0)))
        blocks.append(sparse.csr_array(_TEXT_SCALE * with_missing[texts.codes]))
    return sparse.hstack(blocks, "csr")


def _parts(rows: EncodedCells, coefficients: np.ndarray) -> np.ndarray:
    """[rows, fields] of the logit."""
    start = rows.predictor.vocabulary.starts[-1]
    parts = (_cell_slots(rows) @ coefficients[:start])[rows.table.cells.numpy()]
    for field, texts in rows.texts.items():
        end = start + texts.vectors.shape[1]
        parts[:, field] += texts.for_rows(_TEXT_SCALE * texts.vectors @ coefficients[start:end])
        start = end
    return parts
