"""Builds and trains a catalogue entry's class, the same way for the same seed and without its chatter."""

import inspect
import io
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pkgutil import resolve_name
from typing import Any

import numpy as np

from anollm_pipeline.detectors.vector.catalogue import CATALOGUE
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.settings import ModelSettings


def fit_estimator(settings: ModelSettings, vectors: np.ndarray, is_anomaly: np.ndarray) -> Any:
    """A trained object with PyOD's `decision_function`."""
    entry = CATALOGUE[settings.detector]
    cls = resolve_name(entry.path)
    accepted = inspect.signature(cls).parameters
    for name in settings.options:
        if name not in accepted:
            raise UserError(f'"{settings.detector}" has no option "{name}".{did_you_mean(name, accepted)}')
    seed = settings.random_state
    implied = {"random_state": seed, "random_seed": seed, "n_features": vectors.shape[1], "device": "cpu"}
    options = {name: value for name, value in implied.items() if name in accepted}
    if entry.distinct:
        distinct = np.unique(vectors, axis=0)
        vectors = distinct if len(distinct) > 2 else vectors
    with _seeded(seed), redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            estimator = cls(**{**options, **entry.options, **settings.options})
            estimator.fit(vectors, is_anomaly.astype(int) if entry.group == "labelled" else None)
        except (TypeError, ValueError) as error:
            raise UserError(
                f'"{settings.detector}" could not learn from these {len(vectors):,} rows: {error}\n'
                "Check its options, or choose another detector."
            ) from error
    return estimator


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Several of PyOD's detectors draw from the global generators. The caller gets them back as they were."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):  # a deep detector has imported it by now
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield
