"""A finding: one row, or many with one cause, on which a reviewer decides."""

from typing import NamedTuple

import numpy as np

NO_REASON = "The row is unlike the normal rows"  # for a detector that gives no reasons


class Finding(NamedTuple):
    kind: str  # one of `settings.KINDS`
    reason: str
    rows: np.ndarray  # positions in the batch
    amount: float  # the money at stake, or NaN
    priority: float
    cause: int
    wide_cause: int
    # A verdict holds for a later finding of its cause whose size is NaN, or lies from `low` to `high`.
    size: float = np.nan
    low: float = np.nan
    high: float = np.nan
    explains_schemes: bool = False  # for a change: its rows' amounts or parties are wrong
    column: str | None = None  # for a change: the one that changed
    # One of its rows meets a rule, and is grossly wrong in cells that no such rule reads.
    beyond_rules: bool = False
