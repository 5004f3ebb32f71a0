"""How usual an event is for a party, and how unusual it must be to become a finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anollm_pipeline.findings.arrays import sum_by
from anollm_pipeline.findings.schemes.ledger import PERIODS, Ledger

_PRIOR_ROWS = 10  # a party's own rate counts for half once it has this many rows
_PRIOR_RATE = 0.03  # of an event, before any row is seen
HABIT = 0.2  # an event this common for its party is no finding, whatever the amount
_RAREST = 1 / 20  # of the table's rate. Without this floor only the largest parties could surprise
_MONEY_RANGE = 3.0  # nats that an amount may add or take away, at one for each e-fold of the typical amount
_FEWEST_ALERTS = 3  # in the past, for their weakest to say where the bar lies
_MOST_PERIODS = 7
_LEAST_BAR = 3  # nats under the surprise of an event that is as rare as the alerts may be


@dataclass(frozen=True)
class Habits:
    """How often each party has an event, among the payments under the mask `learn`.

    The table's rate is the prior of a partner's, and that of a pair's, and so on through `finer`. A payment's own
    period is left out, so that the past is judged as a new batch is, and can show where the bar lies.
    """

    ledger: Ledger
    learn: np.ndarray
    finer: Sequence[np.ndarray] = ()  # for each payment, a number from 0

    def surprise(self, events: np.ndarray) -> np.ndarray:
        """For each of the payments that have an event, minus the log of its rate."""
        seen, periods = self.learn[events], self.ledger.periods[events]
        overall = (seen.sum() + _PRIOR_ROWS * _PRIOR_RATE) / (self._learned[-1] + _PRIOR_ROWS)
        rate = np.full(len(events), overall)
        for level, rows in self._levels:
            rate = (_in_other_periods(level[events], periods, seen) + _PRIOR_ROWS * rate) / (
                rows[events] + _PRIOR_ROWS
            )
        return np.where(rate < HABIT, -np.log(np.maximum(rate, _RAREST * overall)), -np.inf)

    def bar(self, last: np.ndarray, strength: np.ndarray, rate: float) -> float:
        """The strength that events passed at `rate` for each payment. `last` is each event's last payment.

        It is the median over periods, so that a flood in one of them does not lift it. It is never so low that
        an event which is common for its party passes.
        """
        counted, payments = self.learn[last], int(self._learned[-1])
        strength, before = strength[counted], self._learned[last[counted]].astype(int) - 1
        alerts = rate * payments
        periods = int(np.clip(alerts // _FEWEST_ALERTS, 1, _MOST_PERIODS))
        period, rank = before * periods // max(payments, 1), max(round(alerts / periods), _FEWEST_ALERTS)
        ordered = (np.sort(strength[period == each])[::-1] for each in range(periods))
        passed = np.median([top[rank] if rank < len(top) else -np.inf for top in ordered])
        # A short past shows only where a commoner event lies. Each nat more is about e times as rare.
        further = np.log(max(rank * periods / max(alerts, 1e-9), 1))
        return max(-np.log(rate) - _LEAST_BAR, float(passed + further))

    @cached_property
    def _learned(self) -> np.ndarray:
        """Up to each payment."""
        return np.cumsum(self.learn, dtype=np.int32)

    @cached_property
    def _levels(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each payment's number at a level, and how many payments its rate there is learned from."""
        ledger = self.ledger
        levels = [level for level in (ledger.partner, ledger.pair) if level.any()] + list(self.finer)
        return [(each, _in_other_periods(each, ledger.periods, self.learn)) for each in levels]


def money(ledger: Ledger, amounts: np.ndarray) -> np.ndarray:
    """What the amount adds to an event's strength. A small repeat is seldom worth a look."""
    ratios = np.nan_to_num(np.abs(amounts) / ledger.typical_amount, nan=1)
    return np.log(ratios.clip(np.exp(-_MONEY_RANGE), np.exp(_MONEY_RANGE)))


def _in_other_periods(level: np.ndarray, periods: np.ndarray, counted: np.ndarray) -> np.ndarray:
    own = level.astype(np.int64) * (PERIODS + 1) + periods
    return (np.bincount(level, counted)[level] - sum_by(own, counted)).astype(np.float32)
