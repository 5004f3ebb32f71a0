"""LoRA for the cell network's small matrices.

Each step adds the low-rank change to a matrix once, which costs less than passing every position through adapters.
It also spares the import of peft and transformers, which takes as long as the training.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from anollm_pipeline.settings import ModelSettings


class _LowRankChange(nn.Module):
    def __init__(self, weight: Tensor, rank: int, alpha: int) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.down = nn.Parameter(weight.new_empty(rank, inputs).uniform_(-(inputs**-0.5), inputs**-0.5))
        self.up = nn.Parameter(weight.new_zeros(outputs, rank))
        self.scale = alpha / rank

    @override
    def forward(self, weight: Tensor) -> Tensor:
        with torch.autocast(weight.device.type, enabled=False):  # in bf16 a small change would be lost
            return torch.addmm(weight, self.up, self.down, alpha=self.scale)


@contextmanager
def low_rank_tuning(body: nn.Module, settings: ModelSettings) -> Iterator[None]:
    """Within it, if `lora` is set, only a low-rank change to each matrix trains. It is merged in afterwards."""
    layers = [module for module in body.modules() if isinstance(module, nn.Linear) and settings.lora]
    for layer in layers:
        change = _LowRankChange(layer.weight.requires_grad_(False), settings.lora_rank, settings.lora_alpha)
        parametrize.register_parametrization(layer, "weight", change)
    yield
    for layer in layers:
        parametrize.remove_parametrizations(layer, "weight")
