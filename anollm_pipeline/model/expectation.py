"""What a model expected in a cell."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Expectation:
    """In one field of some rows. By default the model has nothing to offer."""

    # Labels (None for missing), or the ends of a range as floats [rows, 2] (NaN for missing).
    values: np.ndarray | None = None
    is_vague: np.ndarray | bool = False  # the label is only the likeliest of many
