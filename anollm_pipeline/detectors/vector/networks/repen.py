"""REPEN (Pang et al. 2018): learn a small space in which distance to a few random rows finds the outliers."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Batch, Network, draw

_CANTELLI = 3**0.5  # at most a quarter of any scores lie this many deviations above their mean


@dataclass(eq=False, repr=False)
class REPEN(Network):
    steps: int = 300
    batch_size: int = 256
    width: int = 20
    margin: float = 1000
    samples: int = 50
    sample_size: int = 8

    @override
    def build(self, rows: Tensor) -> None:
        self.encoder_ = nn.Sequential(nn.Linear(rows.shape[1], self.width), nn.ReLU())
        self.samples_ = draw(rows, self.samples * self.sample_size)

    @override
    def loss(self, batch: Batch) -> Tensor:
        """Triplets of two likely inliers and a likely outlier, by their scores in the original space."""
        scores = self._distance(batch.rows, self.samples_) + 1e-9
        outlying = scores >= min(scores.mean() + _CANTELLI * scores.std(), scores.max())
        inlying = ~outlying | outlying.all()
        codes = self.encoder_(batch.rows)
        query, inlier, outlier = (
            codes[weights.multinomial(len(codes), replacement=True)]
            for weights in (inlying / scores, inlying.float(), outlying * scores)
        )
        near, far = (query - inlier).square().sum(dim=1), (query - outlier).square().sum(dim=1)
        return (self.margin + near - far).relu().mean()

    @override
    def score(self, rows: Tensor) -> Tensor:
        return self._distance(self.encoder_(rows).double(), self.encoder_(self.samples_).double())

    def _distance(self, rows: Tensor, samples: Tensor) -> Tensor:
        """To the nearest row of each sample, on average."""
        return torch.cdist(rows, samples).unflatten(1, (self.samples, -1)).amin(dim=2).mean(dim=1)
