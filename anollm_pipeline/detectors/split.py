"""Which normal rows are kept from training, to stop it in time and to calibrate the flags."""

import numpy as np
import pandas as pd

from anollm_pipeline.errors import UserError

ANOMALY, NORMAL, UNKNOWN = 1, 0, -1
CLEARED = 2  # normal, by a reviewer's verdict
MIN_ROWS = 20
MAX_HELD_OUT = 4000


def row_hashes(rows: pd.DataFrame) -> np.ndarray:
    """One uint64 for each row, from its cells and its number among identical rows."""
    cells = pd.util.hash_pandas_object(rows, index=False)
    numbered = pd.DataFrame({"cells": cells, "repeat": cells.groupby(cells.to_numpy()).cumcount()})
    return pd.util.hash_pandas_object(numbered, index=False).to_numpy()


def hold_out(hashes: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """A mask of the eligible rows with the lowest hashes: an eighth, or up to a quarter of a small table.

    Going by hash spreads them over all dates, and keeps most of them the same from one training to the next.
    """
    candidates = np.flatnonzero(eligible)
    if len(candidates) < MIN_ROWS:
        raise UserError(
            f"Learning needs at least {MIN_ROWS} normal rows, and there are {len(candidates)}. Add more rows."
        )
    count = min(max(len(candidates) // 8, min(len(candidates) // 4, 50)), MAX_HELD_OUT)
    mask = np.zeros(len(hashes), dtype=bool)
    mask[candidates[np.argsort(hashes[candidates], kind="stable")[:count]]] = True
    return mask
