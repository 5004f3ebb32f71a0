"""RCA (Liu et al. 2021): two autoencoders, and each learns from the rows that the other rebuilds best."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from anollm_pipeline.detectors.vector.networks.loop import Batch, Network, mlp


@dataclass(eq=False, repr=False)
class RCA(Network):
    steps: int = 300
    width: int = 128
    dropout: float = 0.5
    anomaly_ratio: float = 0.02  # of each batch is left out, by the middle of the training
    passes: int = 10

    @override
    def build(self, rows: Tensor) -> None:
        self.encoders_ = nn.ModuleList(mlp(rows.shape[1], self.width, self.width) for _ in range(2))
        self.decoders_ = nn.ModuleList(mlp(self.width, self.width, rows.shape[1]) for _ in range(2))
        # The paper scores with dropout on. Stored masks give the same ensemble, with no chance in it.
        self.masks_ = nn.functional.dropout(torch.ones(self.passes, 1, self.width), self.dropout)

    @override
    def loss(self, batch: Batch) -> Tensor:
        masks = nn.functional.dropout(torch.ones(len(batch.rows), self.width), self.dropout)
        errors = self._errors(batch.rows, masks)  # [2, rows]
        kept = round(len(batch.rows) * (1 - self.anomaly_ratio * min(1, 2 * batch.progress)))
        easiest = errors.topk(kept, largest=False).indices
        return errors.gather(1, easiest.flip(0)).mean()

    @override
    def score(self, rows: Tensor) -> Tensor:
        return self._errors(rows, self.masks_).mean(dim=(0, 1))

    def _errors(self, rows: Tensor, masks: Tensor) -> Tensor:
        pairs = zip(self.encoders_, self.decoders_, strict=True)
        return torch.stack(
            [(decode(encode(rows) * masks) - rows).square().sum(dim=-1) for encode, decode in pairs]
        )
