import pytest
import torch

from anollm_pipeline import AnoLLM
from tests.model.expenses import NORMAL


@pytest.fixture(scope="session", params=["small", "fast"])
def model(request, tiny_base_model):
    return AnoLLM(request.param, base_model=str(tiny_base_model), steps=120).fit(NORMAL)


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
