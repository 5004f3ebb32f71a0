"""NeuTraL AD (Qiu et al. 2021): learn views of a row that each resemble it, and differ from one another."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Network, mlp


@dataclass(eq=False, repr=False)
class NeuTraL(Network):
    views: int = 11
    width: int = 64
    temperature: float = 0.1

    @override
    def build(self, rows: Tensor) -> None:
        columns = rows.shape[1]
        self.shifts_ = nn.ModuleList(mlp(columns, self.width, columns) for _ in range(self.views))
        self.encoder_ = mlp(columns, self.width, self.width, self.width // 2)

    @override
    def score(self, rows: Tensor) -> Tensor:
        """The deterministic contrastive loss, in which a view's rivals are the row's other views."""
        views = torch.stack([rows, *(rows + shift(rows) for shift in self.shifts_)], dim=1)
        codes = nn.functional.normalize(self.encoder_(views), dim=2)
        similarity = codes[:, 1:] @ codes.mT / self.temperature  # [rows, views, the row and its views]
        itself = torch.eye(self.views + 1, dtype=torch.bool)[1:]
        return -similarity.masked_fill(itself, -torch.inf).log_softmax(dim=2)[..., 0].sum(dim=1)
