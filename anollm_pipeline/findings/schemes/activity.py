"""The days on which each party was active, and sums over the few days that end on each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from anollm_pipeline.findings.arrays import order_by, place_in_run, run_starts
from anollm_pipeline.findings.schemes.ledger import Ledger

DAYS = 3  # in a window


@dataclass(frozen=True)
class Activity:
    """Arrays have one place for each active day, in order of party and day, unless they say otherwise."""

    ledger: Ledger
    party: str  # actor or partner
    order: np.ndarray  # the payments that have the party, by party and day
    starts: np.ndarray  # where the day's payments start in `order`, and last where they all end
    stamp: np.ndarray  # a number that goes up by one a day, and by a great many from one party to the next

    @classmethod
    def of(cls, ledger: Ledger, party: str) -> Self:
        numbers = getattr(ledger, party)
        order = order_by(numbers)[np.count_nonzero(numbers == 0) :]
        starts = np.flatnonzero(run_starts(numbers[order], ledger.day[order]))
        stamp = (numbers[order[starts]].astype(np.int64) << 32) + ledger.day[order[starts]] - ledger.day[0]
        return cls(ledger, party, order, np.append(starts, len(order)).astype(np.int32), stamp)

    def __len__(self) -> int:
        return len(self.stamp)

    @cached_property
    def first(self) -> np.ndarray:
        """Its party's first active day."""
        return np.arange(len(self), dtype=np.int32) - place_in_run(run_starts(self.stamp >> 32))

    @cached_property
    def opening(self) -> np.ndarray:
        """The first active day of its window."""
        opening = np.arange(len(self), dtype=np.int32)
        for back in range(1, DAYS):
            opening[back:] -= self.stamp[back:] - self.stamp[:-back] < DAYS
        return opening

    @cached_property
    def last_payment(self) -> np.ndarray:
        return self.order[self.starts[1:] - 1]

    @cached_property
    def busy(self) -> np.ndarray:
        return self.ledger.busy[self.last_payment]

    def payments(self, first: int, last: int) -> np.ndarray:
        """Those of the windows that end on two active days, and of all between."""
        return self.order[self.starts[self.opening[first]] : self.starts[last + 1]]

    def in_window(self, values: np.ndarray) -> np.ndarray:
        """The sum of a figure of each payment. A running sum would lose small amounts after one huge one."""
        daily = np.add.reduceat(values[self.order], self.starts[:-1], dtype=float)
        sums = daily.copy()
        for back in range(1, DAYS):
            sums[back:] += np.where(self.stamp[back:] - self.stamp[:-back] < DAYS, daily[:-back], 0)
        return sums

    def moments(self, values: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For some `days`: how many the party had before the window, and the mean and variance of a figure there."""
        first, opening = self.first[days], self.opening[days]
        count = opening - first
        running = (np.append(0, np.cumsum(values**power)) for power in (1, 2))
        mean, square = ((sums[opening] - sums[first]) / count.clip(1) for sums in running)
        return count, mean, (square - mean**2).clip(0)
