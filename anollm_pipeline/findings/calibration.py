"""From the scores of held-out normal rows to a threshold, percentiles and priorities."""

from typing import Self

import numpy as np
from pydantic import BaseModel

_LEVELS = np.linspace(0, 100, 1001)
_TAIL_SHARE, _TAIL_ROWS = 0.1, 15  # the tail is at least this much of the scores, and at most half
_WILD = 25  # times the tail's median. One score beyond it is taken for a fault
_HIGH = 6  # times the same. No score counts for more in the fit, so that faults in the history lift it little
_EVEN = 2  # rows above the threshold at which counting them is trusted as much as the fitted tail


class Calibration(BaseModel, frozen=True):
    threshold: float
    spread: float  # the mean height of the tail, and the unit of `priority`
    quantiles: list[float]  # of the held-out scores, at every tenth of a percent

    @classmethod
    def fit(cls, scores: np.ndarray, alert_rate: float) -> Self:
        """A few hundred rows cannot show where the top half percent begins, so an exponential tail is fitted.

        The more rows there are, the more the plain quantile takes over.
        """
        share = max(_TAIL_SHARE, min(0.5, _TAIL_ROWS / len(scores)), alert_rate)
        base = float(np.quantile(scores, 1 - share))
        least = 1e-4 * max(abs(base), 1e-3)  # so that rounding never flags a tie with the normal rows
        heights = np.sort(scores[scores > base + least] - base)
        if len(heights) and heights[-1] > _WILD * np.median(heights):
            heights = heights[:-1]
        spread = float(heights.clip(max=_HIGH * np.median(heights)).mean()) if len(heights) else least
        tail = max(len(heights), 1)

        # The exponential's quantile, widened for a spread that was estimated from so few rows.
        above = len(scores) * alert_rate
        fitted = spread * tail * (max(len(heights) / above, 1) ** (1 / tail) - 1)
        counted = min(float(np.quantile(scores, 1 - alert_rate)) - base, 4 * fitted)
        trust = above**2 / (above**2 + _EVEN**2)
        threshold = base + (1 - trust) * fitted + trust * counted
        if above >= 2:  # bounded scores, such as a forest's, end before an exponential tail does
            threshold = min(threshold, scores.max())
        return cls(
            threshold=threshold + least, spread=spread, quantiles=np.percentile(scores, _LEVELS).tolist()
        )

    def flag(self, scores: np.ndarray) -> np.ndarray:
        return scores > self.threshold

    def percentile(self, scores: np.ndarray) -> np.ndarray:
        """The share of held-out normal rows that scored lower, from 0 to 100."""
        return _LEVELS[np.searchsorted(self.quantiles, scores).clip(max=len(_LEVELS) - 1)]

    def priority(self, scores: np.ndarray) -> np.ndarray:
        """The distance above the threshold in units of the spread, which compares across models."""
        return (scores - self.threshold) / self.spread
