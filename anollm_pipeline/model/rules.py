"""Cells that flag their row however little they surprise the model."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.model.bins import Binner


def apply_rules(
    contributions: np.ndarray,
    binner: Binner,
    rows: Typed,
    cells: pd.DataFrame,
    calibration: Calibration,
    as_published: bool,
) -> None:
    """Raise `contributions` [rows, fields] in place. The paper has no rules, but it has no unreadable cells either."""
    wrong = np.zeros(cells.shape, dtype=bool) if as_published else binner.far_out(rows)
    columns = [field.column for field in binner.fields]
    for index, field in enumerate(binner.fields):
        if field.since is not None:  # a gap with no start is the start's fault
            startless = rows.values[field.since].isna().to_numpy()
            contributions[startless, columns.index(field.since)] += contributions[startless, index]
            contributions[startless, index] = 0
    for column, texts in rows.unreadable.items():
        if column in columns:
            wrong[texts.index, columns.index(column)] = True
    contributions[wrong] += calibration.threshold + calibration.spread
    if as_published:
        return

    # A new value in a settled column is more often a renaming than a fault. It lifts its row just over the
    # threshold, keeping the order among such rows, so that hundreds of them do not bury the rest of the queue.
    new, scores = binner.new_values(rows, cells), contributions.sum(1)
    lift = np.maximum(calibration.threshold + 0.05 * (calibration.spread + scores) - scores, 0)
    contributions += new * (lift / np.maximum(new.sum(1), 1))[:, None]
