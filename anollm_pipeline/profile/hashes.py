"""Cells of any role as 64-bit hashes, which are the same in every process. Models and warehouses store them."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.text import fold
from anollm_pipeline.profile.cells import label_keys

BLANK = np.uint64(0)  # the hash of a missing cell


def hashed(cells: pd.Series) -> np.ndarray:
    """Case and spacing do not count. Apart from a blank, a label's hash is its key in `Labels`."""
    if cells.dtype.kind in "fM":
        return np.where(cells.isna(), BLANK, pd.util.hash_array(cells.to_numpy()))
    codes, distinct = pd.factorize(cells)
    return np.append(label_keys(fold(pd.Series(distinct, dtype="str")).tolist()), BLANK)[codes]
