"""GOAD (Bergman and Hoshen 2020): tell which of many random projections a row has been through."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Batch, Network, matching_loss, mlp


@dataclass(eq=False, repr=False)
class GOAD(Network):
    steps: int = 300
    transformations: int = 64
    projection_width: int = 32
    width: int = 32
    margin: float = 1
    triplet_weight: float = 0.1

    @override
    def build(self, rows: Tensor) -> None:
        self.projections_ = torch.randn(self.transformations, rows.shape[1], self.projection_width)
        self.encoder_ = mlp(
            self.projection_width, self.width, self.width, activation=nn.LeakyReLU, bias=False
        )
        self.head_ = nn.Sequential(nn.LeakyReLU(), nn.Linear(self.width, self.transformations))
        self.centres_ = torch.zeros(self.transformations, self.width)

    @override
    def loss(self, batch: Batch) -> Tensor:
        codes = self._codes(batch.rows)
        centres = codes.mean(dim=0)
        self.centres_ = self.centres_.lerp(centres.detach(), 0.1)  # a running mean over the training rows
        distances = _squared_distances(codes, centres)
        others = distances.masked_fill(torch.eye(self.transformations, dtype=torch.bool), torch.inf)
        triplet = (distances.diagonal(dim1=1, dim2=2) + self.margin - others.amin(dim=2)).relu()
        return self.triplet_weight * triplet.mean() + matching_loss(self.head_(codes)).mean()

    @override
    def score(self, rows: Tensor) -> Tensor:
        # In double precision, since the softmax takes small differences between large distances.
        distances = _squared_distances(self._codes(rows).double(), self.centres_.double())
        return matching_loss(-distances).sum(dim=1)

    def _codes(self, rows: Tensor) -> Tensor:
        return self.encoder_(rows @ self.projections_).transpose(0, 1)  # [rows, transformations, width]


def _squared_distances(codes: Tensor, centres: Tensor) -> Tensor:
    return codes.square().sum(dim=2, keepdim=True) - 2 * codes @ centres.T + centres.square().sum(dim=1)
