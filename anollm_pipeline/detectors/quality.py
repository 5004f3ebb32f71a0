"""How well a detector tells held-out normal rows from wrong ones, so that two models can be compared.

Raw scores under different models cannot be compared, but the order that they put the same rows in can.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.settings import Role

if TYPE_CHECKING:
    from anollm_pipeline.detectors.base import Detector

MIN_ANOMALIES = 10  # with fewer, the AUC is mostly noise
_MAX_WRONG_ROWS = 1000
_CORRUPTED_SHARE = 0.2  # of a copy's cells, and at least one


def trial(
    held_out: Typed, anomalies: Typed | None, features: Mapping[str, Role], seed: int
) -> tuple[Typed, np.ndarray]:
    """The held-out rows, then the known anomalies if there are enough, else corrupted copies; and labels."""
    rng = np.random.default_rng(seed)
    if anomalies is not None and len(anomalies) >= MIN_ANOMALIES:
        wrong = _sample(anomalies, rng)
    else:
        wrong = _sample(held_out, rng)
        wrong = replace(wrong, values=_corrupt(wrong.values, features, rng), unreadable={})
    return Typed.concat([held_out, wrong]), np.repeat([0, 1], [len(held_out), len(wrong)])


def auc(detector: Detector, rows: Typed, y: np.ndarray) -> float:
    """The chance that a wrong row scores above a normal one, for a model that has stored neither."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(y, detector.before_held_out_rows().score_typed(rows, reasons=False).scores))


def _sample(rows: Typed, rng: np.random.Generator) -> Typed:
    return rows.take(np.sort(rng.permutation(len(rows))[:_MAX_WRONG_ROWS]))


def _corrupt(values: pd.DataFrame, features: Mapping[str, Role], rng: np.random.Generator) -> pd.DataFrame:
    """Copies in which some filled cells are wrong."""
    draws = rng.random((len(values), len(features))) + values[list(features)].isna().to_numpy()
    chosen = draws.argsort(axis=1).argsort(axis=1) < max(1, round(_CORRUPTED_SHARE * len(features)))
    copies = values.copy()
    for mask, (name, role) in zip(chosen.T, features.items(), strict=True):
        copies[name] = values[name].mask(mask, _wrong_cells(values[name], role, rng))
    return copies


def _wrong_cells(cells: pd.Series, role: Role, rng: np.random.Generator) -> pd.Series:
    count = len(cells)
    if role == "number":
        spread = cells.std() if cells.std() > 0 else 1
        return cells + spread * rng.uniform(2, 6, count) * rng.choice([-1, 1], count)
    if role == "time":
        return cells - rng.integers(6, 6 * 24, count).astype("timedelta64[h]")
    if role == "text":  # a mere swap would leave a table of texts alone as it was
        return cells.str[::-1]
    codes, seen = pd.factorize(cells)
    if len(seen) < 2:
        return cells + " (altered)"
    return pd.Series(seen[(codes + rng.integers(1, len(seen), count)) % len(seen)], index=cells.index)
