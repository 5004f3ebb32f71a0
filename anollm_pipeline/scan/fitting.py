"""A scan's models: one from the normal rows, or one from each half of the file to score the other half."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.detectors.split import MIN_ROWS, NORMAL, hold_out, row_hashes
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.settings import ModelSettings


def trained(settings: ModelSettings, schema: Schema, rows: Typed, labels: np.ndarray) -> Detector:
    held_out = hold_out(row_hashes(rows.values), labels == NORMAL)
    return make_detector(settings).fit_typed(schema, rows, labels, held_out)


def cross_fitted(settings: ModelSettings, schema: Schema, rows: Typed, labels: np.ndarray) -> pd.DataFrame:
    if (count := int((labels == NORMAL).sum())) < 2 * MIN_ROWS:
        raise UserError(
            f"Learning from the file itself needs at least {2 * MIN_ROWS} normal rows, and there are "
            f"{count}. Add more rows, or name a file of normal rows with --normal."
        )
    fold = _folds(rows, labels)
    parts = []
    for side in (0, 1):
        detector = trained(settings, schema, rows.take(fold != side), labels[fold != side])
        half = rows.take(fold == side)
        scored = detector.score_typed(half, detector.own_context(half))
        columns = {
            "anomaly_score": scored.scores,
            "anomaly_reason": scored.sentences,
            "failed": scored.failed,
        }
        parts.append(pd.DataFrame(columns).set_axis(np.flatnonzero(fold == side)))
    table = pd.concat(parts).sort_index().reset_index(drop=True)
    scores = on_one_scale(table["anomaly_score"].to_numpy(), fold)
    # Every row was held out from the model that scored it, so all of them calibrate one threshold.
    calibration = Calibration.fit(scores[labels == NORMAL])
    return table.assign(
        anomaly_score=scores,
        anomaly_percentile=calibration.percentile(scores),
        anomaly_flag=(scores > calibration.threshold(settings.alert_rate)) | table["failed"],
    )


def on_one_scale(scores: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Shift and stretch each fold's scores, so that the folds' medians and upper deciles agree.

    The folds are random halves of one file, so what differs between their scores is the models' doing.
    """
    middle, high = np.transpose([np.quantile(scores[fold == side], [0.5, 0.9]) for side in (0, 1)])
    spread = high - middle
    # Where most rows tie, the spread is noise and stretching by it would do harm.
    stretch = np.clip(spread.mean() / spread, 2 / 3, 3 / 2) if spread.min() > 0 else np.ones(2)
    return middle.mean() + (scores - middle[fold]) * stretch[fold]


def _folds(rows: Typed, labels: np.ndarray) -> np.ndarray:
    """Fold 0 or 1 for each row, by its hash. Each fold gets half of the known anomalies."""
    fold = np.empty(len(rows), dtype=int)
    fold[np.lexsort((row_hashes(rows.values), labels))] = np.arange(len(rows)) % 2
    return fold
