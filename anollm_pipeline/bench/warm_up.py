"""The imports and compilation that a detector's first use costs, paid once before its runs are forked."""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pkgutil import resolve_name

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from anollm_pipeline.bench.measure import Run
from anollm_pipeline.columns.schema import Schema, as_frame
from anollm_pipeline.detectors import detector_class
from anollm_pipeline.detectors.vector.catalogue import CATALOGUE
from anollm_pipeline.settings import ModelSettings

# PyOD compiles parts of these with Numba on first use.
_COMPILED = {"abod", "autoencoder", "cblof", "hbos", "xgbod"}


def warm_up(run: Run) -> None:
    settings = run.settings
    tqdm.monitor_interval = 0  # or the first progress bar, even a hidden one, would start a thread
    with suppress(Exception):  # the run itself will meet the same fault, and report it
        import_module("anollm_pipeline.bench.metrics")
        _warm_detector(settings.detector)
        if "anollm" in (settings.detector, settings.vectors):
            _warm_detector("anollm")
        if settings.preset == "paper":
            import_module("peft")
            import_module("transformers.models.llama.modeling_llama")
        roles = Schema.draft(as_frame(run.train[:2000]), run.columns).features.values()
        if "text" in roles and settings.vectors != "tfidf":
            import_module("anollm_pipeline.model.text_model")


@cache
def _warm_detector(name: str) -> None:
    cls = detector_class(name)
    if name in CATALOGUE:
        resolve_name(CATALOGUE[name].path)
    if "torch" in sys.modules:
        import_module("torch._dynamo")  # the first optimiser would
    if name in _COMPILED:
        rows = np.random.default_rng(0).normal(size=(80, 3))
        with threadpool_limits(1):  # a process that has started OpenMP's threads cannot be forked
            cls(**ModelSettings(detector=name).model_dump()).fit(rows, np.arange(len(rows)) < 5)
