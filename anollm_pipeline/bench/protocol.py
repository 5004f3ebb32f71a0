"""Which rows train and which test. A split depends on the seed alone, so every detector gets the same one.

There are three protocols: half of the normal rows train (the AnoLLM paper), a fixed pair of files, and
stratified cross-validation (Xu et al. 2023).
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from anollm_pipeline.bench.sets import LabelledRows
from anollm_pipeline.detectors.vector.catalogue import Group
from anollm_pipeline.errors import UserError
from anollm_pipeline.settings import Role, Settings


@dataclass(frozen=True)
class Split:
    train: np.ndarray  # positions
    labelled: np.ndarray  # for each training row, whether the detector is told that it is an anomaly
    test: np.ndarray
    normal_weight: float  # how many normal test rows each one stands for


class Protocol(Settings):
    label: str = "is_anomaly"
    by: str | None = None
    columns: dict[str, Role] = Field(default_factory=dict)
    folds: int | None = Field(default=None, ge=2)
    sample: PositiveInt | None = None
    max_train: PositiveInt | None = None
    max_test: PositiveInt | None = None
    contamination: float = Field(default=0, ge=0, lt=0.5)
    labels: NonNegativeInt | None = None
    reuse_embeddings: bool = False

    def split(self, rows: LabelledRows, seed: int, fold: int, group: Group) -> Split:
        order = np.random.default_rng(seed).permutation(len(rows.is_anomaly))
        normal, anomalies = order[~rows.is_anomaly[order]], order[rows.is_anomaly[order]]
        if self.sample and self.sample < len(order):
            count = round(self.sample * len(anomalies) / len(order))
            normal, anomalies = normal[: self.sample - count], anomalies[:count]
        (normal_train, normal_test), (spare, anomalies_test) = (
            self._divide(part, rows, fold) for part in (normal, anomalies)
        )
        kept = normal_train[: self.max_train]
        if self.folds:
            count = round(len(spare) * len(kept) / max(len(normal_train), 1))
            labelled, hidden = self._by_group(spare[:count], group)
        else:
            labelled, hidden = self._by_settings(spare, len(kept))
            if not rows.in_training_file[anomalies].any():  # they were lent by the test rows
                anomalies_test = np.setdiff1d(anomalies, np.concatenate([labelled, hidden]))
        if not len(anomalies_test) or not len(normal_test):
            raise UserError(
                f"A test needs both normal rows and anomalies, and this one has {len(normal_test):,} and "
                f"{len(anomalies_test):,}. Check --label{', or use fewer --folds' if self.folds else ''}."
            )
        # In the file's order, since a shuffled order would hide that a column is a running id.
        train = np.sort(np.concatenate([kept, labelled, hidden]))
        tested = normal_test[: self.max_test]
        test = np.sort(np.concatenate([tested, anomalies_test]))
        return Split(train, np.isin(train, labelled), test, len(normal_test) / len(tested))

    def _divide(self, positions: np.ndarray, rows: LabelledRows, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of one class that may train, and the rest."""
        if self.folds:
            may_train = np.arange(len(positions)) % self.folds != fold
        elif rows.in_training_file[positions].any():
            may_train = rows.in_training_file[positions]
        else:
            may_train = np.arange(len(positions)) < len(positions) // 2
        return positions[may_train], positions[~may_train]

    def _by_settings(self, spare: np.ndarray, normal_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The anomalies that train with their label, and those that pass for normal rows."""
        labelled, rest = np.split(spare, [self.labels or 0])
        return labelled, rest[: round(normal_count * self.contamination / (1 - self.contamination))]

    def _by_group(self, spare: np.ndarray, group: Group) -> tuple[np.ndarray, np.ndarray]:
        if group == "contaminated":
            return spare[:0], spare
        if group == "normal":
            return spare[: self.labels or 0], spare[:0]
        labelled, hidden = np.split(spare, [len(spare) if self.labels is None else self.labels])
        return labelled, hidden
