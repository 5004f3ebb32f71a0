"""Where the arithmetic runs, and in which precision."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from anollm_pipeline.errors import UserError

_LARGE_BLOCK = 30 << 20  # bytes. It is never written, so it costs no memory
# oneDNN compiles for milliseconds whenever a matrix leaves a new number of rows over from its blocks.
_ROW_BLOCK = 32
_LARGE_PRODUCT = 2_000_000  # multiplications; a smaller one would not repay that

log = logging.getLogger(__name__)


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() and can_compute("cuda") else "cpu")
    if not can_compute(name):
        raise UserError(
            f'device is "{name}", but PyTorch cannot compute on that here. Set it to "auto" or "cpu".'
        )
    return torch.device(name)


@cache
def can_compute(name: str) -> bool:
    """Only a trial shows it: a GPU that is too old for this build of PyTorch still counts as available."""
    try:
        return torch.ones(1, device=name).add(1).item() == 2
    except (RuntimeError, AssertionError, ImportError) as error:
        log.warning('The device "%s" cannot be used: %s', name, str(error).partition("\n")[0])
        return False


def mixed_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """bf16 products over fp32 weights, on hardware that has them. Emulated, they are far slower than fp32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and native)


class _OneDnnProducts(TorchFunctionMode):
    """Send fp32 linear layers to oneDNN. PyTorch's default, MKL, reaches half of its speed on AMD processors."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.linear and not kwargs and args[0].numel() * len(args[1]) >= _LARGE_PRODUCT:
            return _one_dnn_linear(*args)
        return func(*args, **(kwargs or {}))


def _one_dnn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    count = len(rows)
    if count > _ROW_BLOCK and (spare := -count % _ROW_BLOCK):
        rows = torch.cat([rows, rows[:spare]])
    outputs = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return outputs[:count].view(*inputs.shape[:-1], -1)


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """For scoring. On a CPU it stays in fp32, so that a row's score does not depend on its batch."""
    # Once it has freed a block this large, glibc keeps smaller ones for reuse, and does not map each tensor anew.
    torch.empty(_LARGE_BLOCK, dtype=torch.uint8)
    with torch.no_grad():
        if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_f"):
            with _OneDnnProducts():
                yield
        else:
            yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch, and give the caller's own random state back afterwards."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        # `torch.manual_seed` seeds every kind of device, which takes longer than a small training step.
        (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
        yield
