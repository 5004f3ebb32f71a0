"""One run: train a detector, score the test rows, and say how well, how fast and in how much memory."""

import json
import logging
import resource
import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.detectors import make_detector
from anollm_pipeline.settings import ModelSettings, Role


@dataclass(frozen=True)
class Run:
    settings: ModelSettings
    columns: dict[str, Role]
    train: pd.DataFrame
    labelled: np.ndarray
    test: pd.DataFrame
    is_anomaly: np.ndarray
    kinds: np.ndarray
    normal_weight: float


def measure(run: Run) -> dict[str, Any]:
    """Call it in a process of its own: a process's peak memory never falls."""
    from anollm_pipeline.bench.metrics import auc_by_kind, ranking_metrics

    logging.disable(logging.WARNING)  # every run would repeat which columns it leaves out
    detector = make_detector(run.settings, run.columns)
    memory, started = _peak_megabytes(), time.perf_counter()
    detector.fit(run.train, run.labelled.astype(int))
    trained = time.perf_counter()
    scores = detector.decision_function(run.test)
    scored = time.perf_counter()
    flags = scores > detector.threshold_
    return {
        **ranking_metrics(run.is_anomaly, scores, run.normal_weight),
        "flagged_normal": flags[~run.is_anomaly].mean(),
        "flagged_anomalies": flags[run.is_anomaly].mean(),
        "train_seconds": trained - started,
        "rows_per_second": len(scores) / (scored - trained),
        "peak_mb": _peak_megabytes() - memory,
        "auc_by_kind": json.dumps(auc_by_kind(run.is_anomaly, scores, run.kinds)),
    }


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
