"""Refits the threshold as batches come, since later rows score higher than those that calibrated the model."""

import math
from collections.abc import Iterable
from statistics import median_low
from typing import Self

import numpy as np
from pydantic import BaseModel

from anollm_pipeline.findings.calibration import Calibration

_KEPT_SHARE, _KEPT_SCORES = 0.1, 500
_ALERTS = 5  # that a period must be large enough to expect
_PERIODS = 4
_BODY = (0.5, 0.95)  # the quantiles whose distance tells how widely ordinary rows score
_MOST_LIFT = 3  # in spreads. A fault that recurs every night can never lift the bar by more


class Tail(BaseModel, frozen=True):
    """The highest scores of one batch's rows, leaving out those in a change or with a failed check."""

    rows: int = 0
    scores: list[float] = []
    weight: int = 1  # the rows that each score stands for

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        top = np.sort(scores)[::-1][: math.ceil(_KEPT_SHARE * len(scores))]
        weight = len(top) // _KEPT_SCORES + 1
        return cls(rows=len(scores), scores=top[weight // 2 :: weight].tolist(), weight=weight)


def refitted(calibrated: float, spread: float, earlier: Iterable[Tail], alert_rate: float) -> float:
    """The lower median of the calibrated threshold and of what each of the last few periods would have needed.

    A period is one batch, or several small ones. So a flood, which is one vote, lifts nothing.
    `earlier` is newest first.
    """
    votes, period = [calibrated], list[Tail]()
    for tail in earlier:
        period.append(tail)
        if (alerts := alert_rate * sum(each.rows for each in period)) >= _ALERTS:
            scores = np.concatenate([np.repeat(each.scores, each.weight) for each in period])
            votes.append(np.sort(scores)[::-1][int(alerts)] if alerts < len(scores) else calibrated)
            period = []
        if len(votes) > _PERIODS:
            break
    return float(np.clip(median_low(votes), calibrated, calibrated + _MOST_LIFT * spread))


def stretched(calibrated: float, calibration: Calibration, scores: np.ndarray, alert_rate: float) -> float:
    """The threshold for a large batch whose ordinary rows score more widely than those that calibrated the model.

    It goes by the body of the scores and not by their top. Scores beyond the highest lift are left out first, so a
    flood of plain faults has no effect. `scores` are lifted by their stakes.
    """
    highest = calibrated + _MOST_LIFT * calibration.spread
    scores = scores[scores <= highest]
    middle, high = np.quantile(calibration.lifted.scores, _BODY)
    if alert_rate * len(scores) < _ALERTS or high <= middle or (scores > calibrated).mean() < 2 * alert_rate:
        return calibrated
    own_middle, own_high = np.quantile(scores, _BODY)
    by_body = own_middle + (calibrated - middle) * (own_high - own_middle) / (high - middle)
    return float(np.clip(by_body, calibrated, np.quantile(scores, 1 - alert_rate)))
