"""SLAD (Xu et al. 2023): from a random projection of some of a row's columns, tell how many they were."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Network, mlp

_WIDE = 50  # from this many columns on, all weigh the same


@dataclass(eq=False, repr=False)
class SLAD(Network):
    steps: int = 400
    subspaces: int = 50
    groups: int = 20
    group_size: int = 10
    projection_width: int = 128
    magnification: float = 200
    width: int = 100

    @override
    def build(self, rows: Tensor) -> None:
        columns = rows.shape[1]
        sizes = torch.randint(1, columns + 1, (self.subspaces, 1))
        members = (torch.rand(self.subspaces, columns).argsort() < sizes).float()  # [subspaces, columns]
        # A fixed linear layer for each subspace, drawn as torch draws one of that size.
        layers = (
            torch.empty(self.subspaces, columns + 1, self.projection_width).uniform_(-1, 1)
            / sizes[..., None].sqrt()
        )
        self.projections_, self.offsets_ = layers[:, 1:] * members[..., None], layers[:, :1].clone()
        self.groups_ = torch.rand(self.groups, self.subspaces).argsort()[:, : self.group_size].clone()
        weights = (
            torch.ones(columns)
            if not 1 < columns < _WIDE
            else rows.T.corrcoef().nan_to_num().abs().mean(dim=1)
        )
        scales = members @ weights * self.magnification / self.projection_width
        self.targets_ = scales[self.groups_].log_softmax(dim=-1)  # [groups, group_size]
        self.network_ = mlp(self.projection_width, self.width, 1, activation=nn.LeakyReLU)

    @override
    def score(self, rows: Tensor) -> Tensor:
        """The Jensen-Shannon divergence between the predicted and the true scales, over all groups."""
        scales = self.network_(rows @ self.projections_ + self.offsets_)[..., 0].T  # [rows, subspaces]
        predicted = scales[:, self.groups_].log_softmax(dim=-1)
        middle = predicted.logaddexp(self.targets_) - torch.tensor(2).log()
        divergence = predicted.exp() * (predicted - middle) + self.targets_.exp() * (self.targets_ - middle)
        return divergence.sum(dim=(1, 2)) / 2
