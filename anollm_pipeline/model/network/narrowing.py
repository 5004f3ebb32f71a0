"""Narrows pretrained layers to the directions of their hidden states that a table's rows use.

An RMS norm does not change when the states are rotated. So they can be turned to their principal axes, and the
least used axes dropped from every matrix that reads or writes them. One table needs far fewer than language does.
"""

import torch
from torch import Tensor

from anollm_pipeline.model.network.body import Body, Shape, normalize
from anollm_pipeline.model.network.cell_network import input_gain
from anollm_pipeline.model.network.prefixes import Prefixes

_WIDTH = 128
_WRITERS = ("attention_out.weight", "down.weight")  # the other matrices read the states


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
    narrowed = {
        name: writes @ weight if name.endswith(_WRITERS) else weight @ reads
        for name, weight in wide.state_dict().items()
    }
    into.load_state_dict(narrowed)
    return (axes * shrink).contiguous()


def _principal_axes(body: Body, inputs: Tensor) -> Tensor:
    """[width, width], as columns, the most used last."""
    prefixes = Prefixes(inputs.shape[:2])
    inputs = input_gain(body.shape.width) * prefixes.distinct(inputs)
    states = normalize(torch.cat([inputs, *body.each_layer(inputs, prefixes)]))
    return torch.linalg.eigh((states.T @ states).double()).eigenvectors.float()
