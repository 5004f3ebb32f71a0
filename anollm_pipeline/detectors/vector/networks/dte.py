"""DTE (Livernoche et al. 2024), in its categorical form: tell how much noise a row has been given."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Batch, Network, mlp


@dataclass(eq=False, repr=False)
class DTE(Network):
    steps: int = 1500
    batch_size: int = 128
    weight_decay: float = 5e-4
    width: int = 128
    dropout: float = 0.1
    times: int = 300
    bins: int = 7

    @override
    def build(self, rows: Tensor) -> None:
        self.noise_ = (1 - (1 - torch.linspace(1e-4, 0.01, self.times)).cumprod(dim=0)).sqrt()
        self.network_ = mlp(
            rows.shape[1], self.width, 2 * self.width, self.width, self.bins, dropout=self.dropout
        )

    @override
    def loss(self, batch: Batch) -> Tensor:
        times = torch.randint(self.times, (len(batch.rows),))
        noisy = batch.rows + self.noise_[times, None] * torch.randn_like(batch.rows)
        return nn.functional.cross_entropy(self.network_(noisy), times * self.bins // self.times)

    @override
    def score(self, rows: Tensor) -> Tensor:
        """The expected bin, as log odds between the first and the last, so that it has no ceiling."""
        logits, log_bins = self.network_(rows), torch.arange(self.bins).log()
        return (logits + log_bins).logsumexp(dim=1) - (logits + log_bins.flip(0)).logsumexp(dim=1)
