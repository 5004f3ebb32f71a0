import pytest
import torch

from anollm_pipeline.model.network.body import Body, Shape
from anollm_pipeline.model.network.cell_network import input_gain
from anollm_pipeline.model.network.narrowing import narrow, narrow_shape
from anollm_pipeline.model.network.prefixes import Prefixes


@pytest.mark.parametrize("width", [32, 320])
def test_layers_whose_states_use_few_directions_lose_nothing(width):
    torch.manual_seed(0)
    wide = Body(Shape(layers=2, width=width, heads=2, head_width=8, inner_width=12))  # writes 56 directions
    inputs = torch.randn(50, 6, 20) @ torch.randn(20, width)
    body = Body(narrow_shape(wide.shape))
    projection = narrow(wide, inputs, into=body)
    assert projection.shape == (width, min(width, 128))

    def change(layers, states):
        gain = input_gain(layers.shape.width)
        return layers(gain * states.flatten(0, 1), Prefixes(states.shape[:2])).view_as(states) / gain - states

    expected = change(wide, inputs) @ projection
    torch.testing.assert_close(change(body, inputs @ projection), expected, atol=1e-4, rtol=1e-3)
    assert expected.std() > 0.01
