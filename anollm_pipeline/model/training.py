"""The one training loop: AdamW on shuffled rows, with a new order of fields at every step (Equation 3)."""

import logging
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.device import seeded
from anollm_pipeline.model.orders import draw_order
from anollm_pipeline.progress import track
from anollm_pipeline.settings import ModelSettings

Curve = list[tuple[int, float, float]]  # step, training loss, held-out loss

_CHECKS = 10  # points on the loss curve
_PATIENCE = 3  # checks with no gain before training stops
_LONG = 60  # seconds of training, of which a program with no logging set up should hear too

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingLoop:
    """What to train on, and for how long."""

    network: nn.Module
    rows: int
    fields: int
    steps: int
    batch_size: int
    # From row positions and an order to the batch's loss, in parts that each fit in memory.
    losses: Callable[[np.ndarray, np.ndarray], Iterator[Tensor]]
    held_out_loss: Callable[[], float]
    # Decay the rate, keep the best weights and stop once learning stalls. The paper does none of these.
    adaptive: bool


def train(loop: TrainingLoop, settings: ModelSettings, checkpoint: Checkpoint | None) -> Curve:
    weights = [weight for weight in loop.network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)
    backward = _backward(loop, settings, weights[0].device)
    start, curve, best = checkpoint.restore(weights, optimizer) if checkpoint else (0, [], [])
    _announce(lambda: backward(start), loop.steps - start)

    recent: list[float] = []
    with track("Training", loop.steps - start) as advance:
        for step in range(start, loop.steps):
            optimizer.zero_grad()
            recent.append(backward(step))
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.param_groups[0]["lr"] = settings.learning_rate * _rate(step, loop)
            optimizer.step()
            advance(1)
            if (loop.steps - step - 1) % max(loop.steps // _CHECKS, 1) == 0:
                loop.network.eval()
                curve.append((step + 1, float(np.mean(recent)), loop.held_out_loss()))
                recent.clear()
                stalled = len(curve) - 1 - int(np.argmin([held_out for _, _, held_out in curve]))
                if loop.adaptive and stalled == 0:
                    best = [weight.detach().clone() for weight in weights]
                if loop.adaptive and stalled >= _PATIENCE:
                    break
            if checkpoint:
                checkpoint.save_if_due(step + 1, curve, best, weights, optimizer)

    for weight, kept in zip(weights, best, strict=False):
        weight.data.copy_(kept)
    optimizer.zero_grad()
    loop.network.eval()
    if checkpoint:
        checkpoint.discard()
    return curve


def _backward(loop: TrainingLoop, settings: ModelSettings, device: torch.device) -> Callable[[int], float]:
    """One step's gradients. They follow from the seed and the step alone, so a resumed training is exact."""
    size = min(loop.batch_size, loop.rows)

    @lru_cache(maxsize=1)
    def shuffled(epoch: int) -> np.ndarray:
        return np.random.default_rng([settings.random_state, 0, epoch]).permutation(loop.rows)

    def backward(step: int) -> float:
        epoch, batch = divmod(step, loop.rows // size)
        rng = np.random.default_rng([settings.random_state, 1, step])
        rows, order = shuffled(epoch)[batch * size :][:size], draw_order(loop.fields, settings, rng)
        if not loop.network.training:
            loop.network.train()
        total = 0.0
        with seeded(int(rng.integers(2**31)), device):
            for loss in loop.losses(rows, order):
                loss.backward()
                total += loss.item()
        return total

    loop.network.train()
    return backward


def _rate(step: int, loop: TrainingLoop) -> float:
    if not loop.adaptive:
        return 1.0
    return min((step + 1) / max(0.05 * loop.steps, 1), 1 - step / loop.steps)


def _announce(trial: Callable[[], float], steps: int) -> None:
    """Time a trial step, and say how long all of them will take."""
    seconds = steps * min(timeit.repeat(trial, timer=time.perf_counter, number=1, repeat=2))
    count, duration = f"{steps:,} step{'s' * (steps != 1)}", timedelta(seconds=round(seconds))
    message = f"Training for up to {count} takes about {duration} on this machine."
    log.log(logging.WARNING if seconds > _LONG else logging.INFO, message)
