"""No GPU is needed: PyTorch's answers about one are simulated."""

import pytest
import torch

from anollm_pipeline import AnoLLM
from anollm_pipeline.detectors import load_detector, make_detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.model.device import can_compute, pick_device
from anollm_pipeline.settings import ModelSettings
from tests.model.expenses import NORMAL


@pytest.fixture
def gpus(monkeypatch):
    """The names in this set compute, and any other GPU is found but has no kernels in the build."""
    working, ones = set(), torch.ones

    def on_device(*size, device="cpu", **options):
        if str(device).startswith("cuda") and device not in working:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*size, device="cpu" if device in working else device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", on_device)
    can_compute.cache_clear()
    yield working
    can_compute.cache_clear()


def test_auto_takes_a_gpu_that_computes(gpus):
    gpus.add("cuda")
    assert pick_device("auto") == torch.device("cuda")


def test_a_gpu_that_is_too_old_for_the_build_leaves_the_cpu(gpus, caplog):
    assert pick_device("auto") == torch.device("cpu")
    assert "no kernel image" in caplog.text


@pytest.mark.parametrize("name", ["cuda:7", "abacus"])
def test_a_device_that_is_set_and_cannot_compute_is_refused(gpus, name):
    with pytest.raises(UserError, match=f'device is "{name}"'):
        pick_device(name)


def test_training_needs_no_foreach_kernels_as_on_mps(monkeypatch):
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *arguments: False)
    assert AnoLLM("small", steps=2).fit(NORMAL[:60]).decision_function(NORMAL[:3]).shape == (3,)


def test_a_loaded_model_keeps_its_device_where_that_works(gpus, tmp_path):
    gpus.add("cuda:1")
    for trained, loaded in [("cuda:1", "cuda:1"), ("cuda:2", "auto")]:
        make_detector(ModelSettings(detector="knn", vectors="tfidf", device=trained)).fit(NORMAL[:60]).save(
            tmp_path
        )
        assert load_detector(tmp_path).settings.device == loaded
