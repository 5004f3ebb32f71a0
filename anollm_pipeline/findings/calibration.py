"""The scores of normal rows that a model did not learn from, and the threshold that they give for any alert rate.

A reviewer's time is better spent on a doubtful large payment than on an odd refund of three cents. So, as in weighted
hypothesis testing, a row with w times the weight gets w times the share of the alerts. The tail of the scores is about
exponential, which makes that a lift of spread × log(w). Lifted scores have their own threshold, from the same rows.
"""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.findings.dear_kinds import DearKinds
from anollm_pipeline.findings.entries import typical_amount
from anollm_pipeline.findings.priority import log_stake

_LEVELS = np.linspace(0, 100, 1001)
_TAIL_SHARE, _TAIL_ROWS = 0.1, 15  # the tail is at least this much of the scores, and at most half
_WILD = 25  # times the tail's median. One score beyond it is taken for a fault
_HIGH = 6  # times the same. No score counts for more in the fit, so that faults in the history lift it little
_EVEN = 2  # rows above the threshold at which counting them is trusted as much as the fitted tail
# A weight is the stake to this power. That catches the most money if the share of the faults that a threshold catches
# goes with the root of its false alerts. See benchmarks/large_bills.py.
_POWER = 2
# The most that one row's weight may be, in another's. So the rent is no finding merely for being large, and a small
# row never needs over six spreads more than it would with no weights.
_HEAVIEST = 400


class Calibration(BaseModel, frozen=True):
    scores: list[float]  # ascending
    typical_amount: float | None = None  # None where all rows weigh the same
    log_stakes: list[float] = []  # of the same rows, in the same order
    dear_kinds: DearKinds = DearKinds()

    @classmethod
    def fit(cls, scores: np.ndarray, amounts: np.ndarray | None = None) -> Self:
        """`amounts` are the same rows', if the table has any."""
        order = np.argsort(scores, kind="stable")
        if amounts is None or np.isnan(amounts).all():
            return cls(scores=scores[order].tolist())
        typical = typical_amount(amounts)
        stakes = log_stake(amounts[order], typical).round(3)
        return cls(scores=scores[order].tolist(), typical_amount=typical, log_stakes=stakes.tolist())

    @classmethod
    def with_stakes(
        cls,
        scores: np.ndarray,
        positions: np.ndarray,
        normal: Typed,
        amounts: np.ndarray,
        categories: list[str],
    ) -> Self:
        """`scores` are of the `normal` rows at `positions`."""
        kinds = DearKinds.fit(normal, amounts, categories)
        stakes = kinds.discounted(normal.take(positions), amounts[positions])
        return cls.fit(scores, stakes).model_copy(update={"dear_kinds": kinds})

    def lifts(self, amounts: np.ndarray) -> np.ndarray:
        """What is added to the scores of rows with these amounts, before they meet the threshold of `lifted`."""
        if self.typical_amount is None:
            return np.zeros(len(amounts))
        return self._lifts(log_stake(amounts, self.typical_amount))

    @cached_property
    def lifted(self) -> Calibration:
        """Of the same rows' scores with their lifts."""
        scores = self._scores + (self._lifts(np.array(self.log_stakes)) if self.log_stakes else 0)
        return Calibration.fit(scores)

    def threshold(self, alert_rate: float) -> float:
        """A few hundred rows cannot show where the top half percent begins, so an exponential tail is fitted.

        The more rows there are, the more the plain quantile takes over.
        """
        scores = self._scores
        base, count, spread = self._tail(alert_rate)
        tail = max(count, 1)

        # The exponential's quantile, widened for a spread that was estimated from so few rows.
        above = len(scores) * alert_rate
        fitted = spread * tail * (max(count / above, 1) ** (1 / tail) - 1)
        counted = min(float(np.quantile(scores, 1 - alert_rate)) - base, 4 * fitted)
        trust = above**2 / (above**2 + _EVEN**2)
        threshold = base + (1 - trust) * fitted + trust * counted
        if above >= 2:  # bounded scores, such as a forest's, end before an exponential tail does
            threshold = min(threshold, scores.max())
        return float(threshold + _least_gap(base))

    @cached_property
    def spread(self) -> float:
        """The mean height of the tail, which is a unit that compares across models."""
        return self._tail(0)[2]

    @cached_property
    def quantiles(self) -> np.ndarray:
        """At every tenth of a percent."""
        return np.percentile(self._scores, _LEVELS)

    def percentile(self, scores: np.ndarray) -> np.ndarray:
        """The share of held-out normal rows that scored lower, from 0 to 100."""
        return _LEVELS[np.searchsorted(self.quantiles, scores).clip(max=len(_LEVELS) - 1)]

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.array(self.scores)

    def _lifts(self, log_stakes: np.ndarray) -> np.ndarray:
        """A row with the typical amount has none."""
        return self.spread * (np.minimum(_POWER * log_stakes, np.log(_HEAVIEST)) - _POWER * log_stake(1, 1))

    def _tail(self, least_share: float) -> tuple[float, int, float]:
        """Where the tail starts, its rows, and their mean height above the start."""
        scores = self._scores
        share = max(_TAIL_SHARE, min(0.5, _TAIL_ROWS / len(scores)), least_share)
        base = float(np.quantile(scores, 1 - share))
        heights = scores[scores > base + _least_gap(base)] - base
        if len(heights) and heights[-1] > _WILD * np.median(heights):
            heights = heights[:-1]
        spread = heights.clip(max=_HIGH * np.median(heights)).mean() if len(heights) else _least_gap(base)
        return base, len(heights), float(spread)


def _least_gap(score: float) -> float:
    """So that rounding never flags a tie with the normal rows."""
    return 1e-4 * max(abs(score), 1e-3)
