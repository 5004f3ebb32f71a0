"""A few Llama layers with no position ids. The `fast` preset fills them from a pretrained model."""

from collections.abc import Iterator
from typing import override

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from anollm_pipeline.model.network.prefixes import Prefixes


class Shape(BaseModel, frozen=True):
    layers: int
    width: int
    heads: int  # which share one key and value
    head_width: int
    inner_width: int


class Layer(nn.Module):
    """Projections that read the same input are one matrix, and the norms' gains are folded into them."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.query_key_value = nn.Linear(shape.width, (shape.heads + 2) * shape.head_width, bias=False)
        self.attention_out = nn.Linear(shape.heads * shape.head_width, shape.width, bias=False)
        self.gate_up = nn.Linear(shape.width, 2 * shape.inner_width, bias=False)
        self.down = nn.Linear(shape.inner_width, shape.width, bias=False)

    def project(self, states: Tensor) -> Tensor:
        """Each state's queries, key and value."""
        return self.query_key_value(normalize(states))

    @override
    def forward(self, states: Tensor, mask: Tensor, prefixes: Prefixes, projected: Tensor | None) -> Tensor:
        heads, size = self.shape.heads, self.shape.head_width
        projected = prefixes.for_rows(self.project(states)) if projected is None else projected
        query, key, value = projected.split([heads * size, size, size], dim=-1)
        # All heads of a row in one product. On rows this short, it beats PyTorch's fused attention.
        logits = torch.baddbmm(mask, key, query.reshape(len(query), -1, size).mT, alpha=size**-0.5)
        mixed = torch.bmm(logits.softmax(1).mT, value)  # [rows, positions * heads, size]
        states = states + self.attention_out(prefixes.distinct(mixed.view(query.shape)))
        normed = normalize(states)  # two products, since the activation is far faster on adjoining numbers
        gate, up = (functional.linear(normed, half) for half in self.gate_up.weight.chunk(2))
        return states + self.down(functional.silu(gate) * up)


class Body(nn.ModuleList):
    def __init__(self, shape: Shape) -> None:
        super().__init__(Layer(shape) for _ in range(shape.layers))
        self.shape = shape

    @override
    def forward(self, states: Tensor, prefixes: Prefixes, projected: Tensor | None = None) -> Tensor:
        """States are [distinct prefixes, width]. `projected` [rows, positions, ...] spares the first `project`."""
        *_, last = self.each_layer(states, prefixes, projected)
        return last

    def each_layer(
        self, states: Tensor, prefixes: Prefixes, projected: Tensor | None = None
    ) -> Iterator[Tensor]:
        later = states.new_full((prefixes.shape[1],) * 2, -torch.inf).tril(-1)  # [keys, queries]
        mask = later.repeat_interleave(self.shape.heads, dim=1)
        for layer in self:
            states, projected = layer(states, mask, prefixes, projected), None
            yield states


def normalize(states: Tensor) -> Tensor:
    """RMS normalisation, in two passes over the states where PyTorch's own makes four on a CPU."""
    length = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
    return states * torch.rsqrt(length.square() / states.shape[-1] + 1e-5)
