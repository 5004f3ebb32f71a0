"""What a preset supplies to the engine: how cells become positions, and which body reads them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pandas as pd

from anollm_pipeline.model.bins import Binner
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.training import Curve
from anollm_pipeline.settings import ModelSettings


@dataclass(frozen=True)
class Expectation:
    """What a model expected in one field of some rows. By default it has nothing to offer."""

    # Labels (None for missing), or the ends of a range as floats [rows, 2] (NaN for missing).
    values: np.ndarray | None = None
    is_vague: np.ndarray | bool = False  # the label is only the likeliest of many


@dataclass(frozen=True)
class Evidence:
    contributions: np.ndarray  # [rows, fields]; a row's add up to its score
    expected: Callable[[int, np.ndarray], Expectation]  # from a field's index and row positions


@dataclass(frozen=True)
class TrainingData:
    """Binned rows to learn from."""

    training: pd.DataFrame
    held_out: pd.DataFrame
    anomalies: pd.DataFrame


class Scorer(Protocol):
    @classmethod
    def learn(
        cls, binner: Binner, settings: ModelSettings, data: TrainingData, checkpoint: Checkpoint | None
    ) -> tuple[Self, Curve, np.ndarray]:
        """The trained scorer, its loss curve, and the scores of normal rows that it did not train on."""

    @classmethod
    def load(cls, binner: Binner, settings: ModelSettings, folder: Path) -> Self: ...

    def save(self, folder: Path) -> None: ...

    def evidence(self, cells: pd.DataFrame) -> Evidence: ...

    def embed(self, cells: pd.DataFrame) -> np.ndarray:
        """[rows, width]: the body's last hidden states, averaged over each row."""
