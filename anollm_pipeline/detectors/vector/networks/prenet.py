"""PReNet (Pang et al. 2023): predict how many known anomalies a pair of rows holds."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Batch, Network

_BOTH, _ONE, _NEITHER = 8.0, 4.0, 0.0  # the target for a pair, by which of its rows are anomalies


@dataclass(eq=False, repr=False)
class PReNet(Network):
    steps: int = 1000
    batch_size: int = 128  # a step has four times as many pairs
    weight_decay: float = 0.01
    width: int = 20

    @override
    def build(self, rows: Tensor) -> None:
        self.encoder_ = nn.Sequential(nn.Linear(rows.shape[1], self.width), nn.ReLU())
        self.head_ = nn.Linear(2 * self.width, 1)

    @override
    def loss(self, batch: Batch) -> Tensor:
        rows, anomalies = self.encoder_(batch.rows), self.encoder_(batch.anomalies)
        pairs = [
            (anomalies, anomalies.roll(1, 0), _BOTH),
            (anomalies, rows, _ONE),
            (rows, rows.roll(1, 0), _NEITHER),
            (rows, rows.roll(2, 0), _NEITHER),
        ]
        return (
            torch.cat([self._relate(first, second) - target for first, second, target in pairs]).abs().mean()
        )

    @override
    def score(self, rows: Tensor) -> Tensor:
        """The paper's random partners would only add noise and a constant, since the head is linear."""
        codes = self.encoder_(rows)
        return self._relate(codes, codes)

    def _relate(self, first: Tensor, second: Tensor) -> Tensor:
        return self.head_(torch.cat([first, second], dim=1))[:, 0]
