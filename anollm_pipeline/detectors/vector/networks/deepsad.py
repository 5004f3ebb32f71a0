"""Deep SAD (Ruff et al. 2020): pull normal rows to a centre, and push known anomalies away from it."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Batch, Network, mlp

_PRETRAINING = 1 / 3  # of the steps, as an autoencoder


@dataclass(eq=False, repr=False)
class DeepSAD(Network):
    weight_decay: float = 1e-6
    width: int = 128
    eta: float = 1  # the weight of the known anomalies

    @override
    def build(self, rows: Tensor) -> None:
        widths = rows.shape[1], self.width, self.width // 2, self.width // 4
        # With a bias, the network could map every row onto the centre.
        self.encoder_ = mlp(*widths, activation=nn.LeakyReLU, bias=False)
        self.decoder_ = mlp(*reversed(widths), activation=nn.LeakyReLU, bias=False)
        self.centre_ = torch.zeros(widths[-1])

    @override
    def loss(self, batch: Batch) -> Tensor:
        if batch.progress < _PRETRAINING:
            codes = self.encoder_(batch.rows)
            # A running mean, which is fixed afterwards.
            self.centre_ = self.centre_.lerp(codes.detach().mean(dim=0), 0.1)
            return nn.functional.mse_loss(self.decoder_(codes), batch.rows)
        pushed = (self.score(batch.anomalies) + 1e-6).reciprocal().sum() / self.batch_size
        return self.score(batch.rows).mean() + self.eta * pushed

    @override
    def score(self, rows: Tensor) -> Tensor:
        return (self.encoder_(rows) - self.centre_).square().sum(dim=1)
