"""Finds the faults among a history's scores, where a valley parts them from the normal rows'.

If 4% of a history are miscoded, the top half percent of its scores are all theirs, and a threshold there passes seven
in eight of their like. A long tail has no valley, however heavy it is, so it still sets the threshold.
"""

import numpy as np
from pydantic import BaseModel

_SHARES = 0.01, 0.08  # of the rows. Fewer lift a threshold little, and more are a second kind of normal row
_WIDTH = 1.5  # the ratio between a valley's two sides, as heights over the median
_DEPTH = 0.5  # the most rows that it may hold, for each one in as wide a stretch beyond it
_SIGNIFICANT = 3  # standard errors. With 2, a quarter of heavy tails of 400 rows would seem to have one


class Valley(BaseModel, frozen=True):
    low: float
    high: float  # the lowest score beyond it
    share: float  # of the rows, that lie beyond it


def valley_in(scores: np.ndarray) -> Valley | None:
    """The clearest one. `scores` are ascending."""
    count, middle = len(scores), np.median(scores)
    heights = scores - middle
    beyond = np.arange(
        max(int(_SHARES[0] * count), 1), int(_SHARES[1] * count)
    )  # each size that the group may have
    firsts = count - beyond
    within = firsts - np.searchsorted(heights, heights[firsts] / _WIDTH)
    just_beyond = np.searchsorted(heights, heights[firsts] * _WIDTH) - firsts
    clarity = (_DEPTH * beyond - within) / np.sqrt(_DEPTH**2 * beyond + within.clip(0))
    clarity[within > _DEPTH * just_beyond] = 0
    # Where nine rows in ten tie, nothing shows how far a normal row may go.
    if np.quantile(heights, 0.9) <= least_gap(middle) or not (clarity > _SIGNIFICANT).any():
        return None
    first = firsts[clarity.argmax()]
    return Valley(low=middle + heights[first] / _WIDTH, high=scores[first], share=1 - first / count)


def least_gap(score: float) -> float:
    """So that rounding never flags a tie with the normal rows."""
    return 1e-4 * max(abs(score), 1e-3)
