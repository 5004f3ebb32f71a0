"""ICL (Shenkar and Wolf 2022): match each window of a row's columns with the rest of that same row."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Network, matching_loss

_MIN_COLUMNS = 4
_MAX_WINDOWS = 64


@dataclass(eq=False, repr=False)
class ICL(Network):
    steps: int = 400
    width: int = 64
    temperature: float = 0.01
    orders: int = 2  # of the columns, each with networks of its own

    @override
    def build(self, rows: Tensor) -> None:
        # A table too narrow to have several windows repeats its columns.
        columns = max(rows.shape[1], _MIN_COLUMNS)
        size = 2 if columns <= 40 else 10 if columns <= 160 else columns - 150
        starts = (
            torch.linspace(0, columns - size, min(columns - size + 1, _MAX_WINDOWS)).round().long()[:, None]
        )
        rest = torch.arange(columns - size)
        orders = torch.rand(self.orders, columns).argsort() % rows.shape[1]
        self.windows_ = orders[:, starts + torch.arange(size)]  # [orders, windows, size]
        self.rests_ = orders[:, rest + size * (rest >= starts)]
        self.window_encoders_ = nn.ModuleList(self._encoder(size, nn.LeakyReLU) for _ in orders)
        self.rest_encoders_ = nn.ModuleList(self._encoder(columns - size, nn.Tanh) for _ in orders)

    @override
    def score(self, rows: Tensor) -> Tensor:
        total = torch.zeros(len(rows))
        for order in range(self.orders):
            windows = _normalise(self.window_encoders_[order](rows[:, self.windows_[order]]))
            rests = _normalise(self.rest_encoders_[order](rows[:, self.rests_[order]]))
            total = total + matching_loss(rests @ windows.mT / self.temperature).mean(dim=1)
        return total

    def _encoder(self, inputs: int, first: type[nn.Module]) -> nn.Module:
        windows, width = self.windows_.shape[1], self.width
        return nn.Sequential(
            *(nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(windows), first()),
            *(nn.Linear(width, width, bias=False), nn.BatchNorm1d(windows), nn.LeakyReLU(0.2)),
            nn.Linear(width, width, bias=False),
        )


def _normalise(codes: Tensor) -> Tensor:
    """First each feature across a row's windows, then each window's vector."""
    return nn.functional.normalize(nn.functional.normalize(codes, dim=1), dim=2)
