"""How usual an event is for a party, and how unusual it must be to become a finding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from anollm_pipeline.findings.schemes.ledger import PERIODS, Ledger

_PRIOR_ROWS = 10  # a party's own rate counts for half once it has this many rows
_PRIOR_RATE = 0.03  # of an event, before any row is seen
_HABIT = 0.2  # an event this common for its party is no finding, whatever the amount
_RAREST = 1 / 20  # of the table's rate. Without this floor only the largest parties could surprise
_MONEY_WEIGHT, _MONEY_RANGE = 1.0, 3.0  # nats for each e-fold of the typical amount, and at most
_FEWEST_ALERTS = 3  # in the past, for their weakest to say where the bar lies
MANY = 3  # cases with the same parties, from which they make one finding


class Scheme(NamedTuple):
    """Payments that belong together, of which at least one is of the batch."""

    payments: np.ndarray
    excess: float  # in nats above the bar
    amount: float
    reason: str
    party: str  # the column of the ledger that the reason is about: actor, partner, pair or none
    cause: str  # with the party, what a standing verdict holds for
    cases: int = 1  # of which the reason gives the worst


def learned_surprise(
    event: np.ndarray, levels: Sequence[np.ndarray], periods: np.ndarray, learn: np.ndarray
) -> np.ndarray:
    """For each row, minus the log of how often the rows under the mask `learn` have the event.

    The table's rate is the prior of the first of `levels`, and each level is the prior of the next. A row's own
    period is left out, so that the past's rows are judged as a new batch is, and can show where the bar lies.
    """
    seen = event & learn
    overall = (seen.sum() + _PRIOR_ROWS * _PRIOR_RATE) / (learn.sum() + _PRIOR_ROWS)
    rate = np.full(len(event), overall)
    for level in levels:
        own = level * (PERIODS + 1) + periods
        events, rows = (np.bincount(level, of)[level] - np.bincount(own, of)[own] for of in (seen, learn))
        rate = (events + _PRIOR_ROWS * rate) / (rows + _PRIOR_ROWS)
    return np.where(rate < _HABIT, -np.log(np.maximum(rate, _RAREST * overall)), -np.inf)


def numbered(hashes: np.ndarray) -> np.ndarray:
    return pd.factorize(hashes)[0]


def money(ledger: Ledger, amounts: np.ndarray) -> np.ndarray:
    """What the amount adds to an event's strength. A small repeat is seldom worth a look."""
    ratios = np.nan_to_num(np.abs(amounts) / ledger.typical_amount, nan=1)
    return _MONEY_WEIGHT * np.log(ratios.clip(np.exp(-_MONEY_RANGE), np.exp(_MONEY_RANGE)))


def bar(ledger: Ledger, last: np.ndarray, strength: np.ndarray, rate: float, learn: np.ndarray) -> float:
    """The strength that events passed at `rate` for each payment under `learn`. `last` is each one's payment.

    It is the median over periods, so that a flood in one of them does not lift it. It is never so low that
    an event which is common for its party passes.
    """
    counted = learn[last]
    strength, before = strength[counted], np.cumsum(learn)[last[counted]] - 1
    alerts = rate * learn.sum()
    periods = int(np.clip(alerts // _FEWEST_ALERTS, 1, 7))
    period, rank = before * periods // max(learn.sum(), 1), max(round(alerts / periods), _FEWEST_ALERTS)
    ordered = (np.sort(strength[period == each])[::-1] for each in range(periods))
    floor = -np.log(rate) - 3
    passed = np.median([top[rank] if rank < len(top) else -np.inf for top in ordered])
    # A short past shows only where a commoner event lies. Each nat more is about e times as rare.
    return max(floor, float(passed + np.log(max(rank * periods / max(alerts, 1e-9), 1))))
