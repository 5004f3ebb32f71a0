"""One scale, from 0 to 100, for findings of every kind. It rises with the loss that one may expect."""

import numpy as np
from numpy.typing import ArrayLike

CERTAIN = 100.0  # the excess of a finding that needs no statistics, such as an unreadable amount
# Beyond about 20 nats a finding is plainly not chance, and only money tells findings apart.
_SUREST = np.log1p(20)
_UNKNOWN = 5  # typical amounts, for one that is missing or unreadable. A mean is several times a median
_SCALE = 7.0


def priority(excess: ArrayLike, stake: ArrayLike, typical_amount: float) -> np.ndarray:
    """`excess` is in nats: a finding with 1 is e times as rare among normal rows as one at the bar.

    An expected loss is a chance times an amount, so their logs are added. With a typical amount, a finding at the
    bar has 21 and a certain one has 47. A thousand times the amount makes them 68 and 78.
    """
    evidence = _SUREST * np.tanh(np.log1p(np.maximum(excess, 0)) / _SUREST)
    return 100 * -np.expm1(-(1 + evidence + log_stake(stake, typical_amount)) / _SCALE)


def log_stake(stake: ArrayLike, typical_amount: float) -> np.ndarray:
    """log(1 + the stake in typical amounts). The 1 is what a wrong row costs even with no money on it."""
    ratio = np.abs(stake) / typical_amount
    return np.log1p(np.where(np.isnan(ratio), _UNKNOWN, ratio))


def merely_unusual(amounts: np.ndarray) -> float:
    """The stake of rows that are each as likely to be right: the root of the sum of their squares.

    So a hundred equal rows count as ten, and one large row among small ones counts in full.
    """
    known = amounts[~np.isnan(amounts)]
    return float(np.hypot.reduce(np.abs(known))) if len(known) else np.nan
