"""Narrows pretrained layers to the directions of their hidden states that a table's rows use.

An RMS norm does not change when the states are rotated. So they can be turned to their principal axes, and the
least used axes dropped from every matrix that reads or writes them. One table needs far fewer than language does.
"""

import torch
from torch import Tensor

from anollm_pipeline.model.network.body import Body, Shape, normalize
from anollm_pipeline.model.network.cell_network import input_gain

_WIDTH = 128


def narrow_shape(wide: Shape) -> Shape:
    return wide.model_copy(update={"width": min(wide.width, _WIDTH)})


@torch.no_grad()
def narrow(wide: Body, inputs: Tensor, into: Body) -> Tensor:
    """Fill `into` so that it does to `inputs` [rows, positions, width] nearly what `wide` does.

    Gives the matrix [wide, narrow] that turns an input of the one into an input of the other.
    """
    before, after = wide.shape.width, into.shape.width
    axes = torch.eye(before) if after == before else _principal_axes(wide, inputs)[:, -after:]
    shrink = (after / before) ** 0.5  # keeps the size of a state's single numbers, as the norm does
    reads, writes = axes / shrink, axes.T * shrink * input_gain(after) / input_gain(before)
    for source, layer in zip(wide, into, strict=True):
        layer.query_key_value.weight.copy_(source.query_key_value.weight @ reads)
        layer.attention_out.weight.copy_(writes @ source.attention_out.weight)
        layer.gate_up.weight.copy_(source.gate_up.weight @ reads)
        layer.down.weight.copy_(writes @ source.down.weight)
    return (axes * shrink).contiguous()


def _principal_axes(body: Body, inputs: Tensor) -> Tensor:
    """[width, width], as columns, the most used last."""
    inputs = input_gain(body.shape.width) * inputs
    states = normalize(torch.cat([inputs, *body.each_layer(inputs)])).flatten(0, 1)
    return torch.linalg.eigh((states.T @ states).double()).eigenvectors.float()
