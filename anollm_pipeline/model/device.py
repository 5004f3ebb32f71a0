"""Where the arithmetic runs, and in which precision."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, override

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from anollm_pipeline.errors import UserError

_LARGE_BLOCK = 30 << 20  # bytes. It is never written, so it costs no memory
# oneDNN compiles for milliseconds whenever a matrix leaves a new number of rows over from its blocks.
_ROW_BLOCK = 32
_USUAL_ROWS = 512  # of a product, for which weights are laid out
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
        native = _cpu_has(device, "avx512_bf16")
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and native)


def _cpu_has(device: torch.device, instructions: str) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get(instructions))


class FrozenLinear:
    """A layer that is never trained, so its weights can be laid out once for oneDNN.

    With `bf16`, its products are in bf16 on a processor that has them. In that layout a row's result has the
    same bits in any batch, so the rounding cannot tie a score to its batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor, bf16: bool) -> None:
        self._weight, self._bias = weight, bias
        if _cpu_has(weight.device, "avx512_f"):
            kind = torch.bfloat16 if bf16 and _cpu_has(weight.device, "avx512_bf16") else weight.dtype
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(kind), _USUAL_ROWS)
            self._bias = bias.to(kind)

    def __call__(self, inputs: Tensor, gelu: bool = False) -> Tensor:
        if self._weight.is_mkldnn:
            return _one_dnn_linear(inputs.to(self._bias.dtype), self._weight, self._bias, gelu)
        outputs = functional.linear(inputs, self._weight, self._bias)
        return functional.gelu(outputs) if gelu else outputs


class _OneDnnProducts(TorchFunctionMode):
    """Send fp32 linear layers to oneDNN. PyTorch's default, MKL, reaches half of its speed on AMD processors."""

    @override
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.linear and not kwargs and args[0].numel() * len(args[1]) >= _LARGE_PRODUCT:
            return _one_dnn_linear(*args)
        return func(*args, **(kwargs or {}))


def _one_dnn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    count = len(rows)
    if count > _ROW_BLOCK and (spare := -count % _ROW_BLOCK):
        rows = torch.cat([rows, rows[:spare]])
    activation, approximation = "gelu" if gelu else "none", "none"
    outputs = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, activation, [], approximation)
    return outputs[:count].view(*inputs.shape[:-1], -1)


def large_tensor(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """An empty one. NumPy asks the system for huge pages, which are far quicker to fill."""
    return (
        torch.from_numpy(np.empty(shape, np.float32))
        if device.type == "cpu"
        else torch.empty(shape, device=device)
    )


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """For scoring. On a CPU it has no mixed precision, so that a row's score does not depend on its batch."""
    # Once it has freed a block this large, glibc keeps smaller ones for reuse, and does not map each tensor anew.
    torch.empty(_LARGE_BLOCK, dtype=torch.uint8)
    with torch.no_grad():
        if _cpu_has(device, "avx512_f"):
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
