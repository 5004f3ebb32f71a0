"""The training loop that the nine networks share.

PyOD's own loop passes no labels, fetches rows one at a time and has no limit on steps, so it is not used.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from anollm_pipeline.progress import track

_SCORING_ROWS = 512


@dataclass(frozen=True)
class Batch:
    rows: Tensor  # unlabelled, which mostly means normal
    anomalies: Tensor  # as many known anomalies, drawn with replacement; none if there are none
    progress: float  # of the training, from 0 to 1


@dataclass(eq=False, repr=False)
class Network(BaseEstimator, ABC):
    """A subclass's fields are its options. Its caller seeds torch's generator."""

    steps: int = 500
    batch_size: int = 64
    learning_rate: float = 1e-3
    weight_decay: float = 0

    @abstractmethod
    def build(self, rows: Tensor) -> None:
        """Set the layers as attributes, and draw whatever the score will need by chance."""

    @abstractmethod
    def score(self, rows: Tensor) -> Tensor: ...

    def loss(self, batch: Batch) -> Tensor:
        return self.score(batch.rows).mean()

    def fit(self, X: np.ndarray, y: np.ndarray | None = None) -> Self:
        # One factor for all columns: it lifts text vectors to the size that the papers' inputs have.
        self.scale_ = float(np.sqrt(X.var(axis=0).mean())) or 1.0
        known = np.zeros(len(X), dtype=bool) if y is None else y == 1
        rows, anomalies = self._tensor(X[~known]), self._tensor(X[known])
        self.build(rows)
        layers = nn.ModuleList(value for value in vars(self).values() if isinstance(value, nn.Module))
        optimiser = torch.optim.Adam(
            layers.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        with track(f"Training {type(self).__name__}", self.steps) as advance:
            for step in range(self.steps):
                batch = Batch(
                    draw(rows, self.batch_size), draw(anomalies, self.batch_size), step / self.steps
                )
                optimiser.zero_grad()
                self.loss(batch).backward()
                optimiser.step()
                advance(1)
        layers.eval()
        return self

    @torch.no_grad()
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return torch.cat([self.score(rows) for rows in self._tensor(X).split(_SCORING_ROWS)]).numpy()

    def _tensor(self, X: np.ndarray) -> Tensor:
        return torch.tensor(X / self.scale_, dtype=torch.float32)


def draw(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,))] if len(rows) else rows


def mlp(
    *widths: int, activation: type[nn.Module] = nn.ReLU, bias: bool = True, dropout: float = 0
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [
            nn.Linear(inputs, outputs, bias),
            activation(),
            *([nn.Dropout(dropout)] if dropout else []),
        ]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1], bias))


def matching_loss(logits: Tensor) -> Tensor:
    """From [rows, n, n] to [rows, n]: the cross-entropy when the right answer to question i is i."""
    return -logits.log_softmax(dim=2).diagonal(dim1=1, dim2=2)
