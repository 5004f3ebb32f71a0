"""A scan's models: one from the normal rows, or one from each half of the file to score the other half."""

from dataclasses import replace

import numpy as np

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.detectors.assessment import Assessment
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.detectors.split import MIN_ROWS, NORMAL, hold_out, row_hashes
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.finder import InMemory
from anollm_pipeline.settings import ModelSettings


def trained(settings: ModelSettings, schema: Schema, rows: Typed, labels: np.ndarray) -> Detector:
    held_out = hold_out(row_hashes(rows.values), labels == NORMAL)
    return make_detector(settings).fit_typed(schema, rows, labels, held_out)


def cross_fitted(settings: ModelSettings, schema: Schema, rows: Typed, labels: np.ndarray) -> Assessment:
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
        parts.append((np.flatnonzero(fold == side), detector.score_typed(half, detector.context_of(half))))
    scored = Scored.interleave(parts)
    scored = replace(scored, scores=on_one_scale(scored.scores, fold))
    # With no history there is no change from it, and the parties' habits are those of the file itself.
    columns = FindingColumns.draft(schema, rows, settings, detector.checklist_.drifting)
    # Every row was held out from the model that scored it, so all of them calibrate one threshold.
    normal, categories = np.flatnonzero(labels == NORMAL), detector.finder.categories
    amounts = np.where(labels == NORMAL, columns.amounts(rows), np.nan)
    calibration = Calibration.with_stakes(scored.scores[normal], normal, rows, amounts, categories)
    finder = replace(detector.finder, columns=columns, baseline=None, calibration=calibration)
    return Assessment.of(
        scored, finder.judge(InMemory(finder, rows, scored, detector.score_typed)), calibration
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
