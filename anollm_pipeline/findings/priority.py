"""One scale, from 0 to 100, for findings of every kind."""

import numpy as np
from numpy.typing import ArrayLike

CERTAIN = 100.0  # the excess of a finding that needs no statistics, such as an unreadable amount
_SUREST = 20.0  # nats. Beyond it a finding is plainly not chance, and only the money tells findings apart
_MONEY_WEIGHT = 0.7
_UNKNOWN = 5  # typical amounts, for one that is missing or unreadable. A mean is several times a median
_SCALE = 6.0


def priority(excess: ArrayLike, amount: ArrayLike, typical_amount: float) -> np.ndarray:
    """`excess` is in nats: a finding with 1 is e times as rare among normal rows as one at the bar.

    With a typical amount, a finding at the bar has 22 and a certain one has 51. A thousand times the amount
    makes them 62 and 76.
    """
    doubt = np.log1p(np.clip(excess, 0, None))
    evidence = np.log1p(_SUREST) * np.tanh(doubt / np.log1p(_SUREST))
    money = np.log1p(np.nan_to_num(np.abs(amount) / typical_amount, nan=_UNKNOWN))
    return 100 * -np.expm1(-(1 + evidence + _MONEY_WEIGHT * money) / _SCALE)
