"""A party's habits before each row: its usual amount, how much that varies, and how often it has rows.

A payment of 300 is ordinary on one card and five times the usual on another. A network can learn that card by
card only where each has many rows, and never for a card that is newer than its training. Told the card's usual
amount, it learns one rule for all cards.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts, statistic
from anollm_pipeline.profile.timeline import DAY, WHATS, Timeline, events, who_and_when

_YEAR, _LATELY = 365 * DAY, 28 * DAY
_SHORT, _HOUR = 14 * DAY, DAY // 24
_LEVELS = 10  # to a factor of e, so an amount is kept to about 5%


class Habits(BaseModel, frozen=True):
    party: str
    time: str
    sides: dict[str, float]  # the columns that add up to the amount, with their signs
    unit: float  # amounts well above it are on a log scale
    lately: float  # in seconds, as is the next
    tick: int  # a day, or an hour if the history is short. A party's rows of one tick are kept as a few sums

    @classmethod
    def fit(cls, normal: Cells, party: str, time: str, sides: Mapping[str, float]) -> Self:
        sizes, when = np.abs(normal.net(sides)), who_and_when(normal, party, time)[1]
        when = when[~np.isnan(when)]
        span = np.ptp(np.quantile(when, [0.01, 0.99])) if len(when) else 0
        tick = DAY if span >= _SHORT or not (when % DAY).any() else _HOUR
        return cls(
            party=party,
            time=time,
            sides=dict(sides),
            unit=np.median(sizes[sizes > 0]) / 10 if (sizes > 0).any() else 1,
            lately=np.clip(
                span / 4, tick, _LATELY
            ),  # so that most of the history has a whole window before it
            tick=tick,
        )

    @property
    def statistic(self) -> int:
        return statistic("habits", self.party)

    def summarize(self, rows: Cells) -> Counts:
        """What happened is the amount's level, or 0 for no amount."""
        levels = np.rint(_LEVELS * np.arcsinh(rows.net(self.sides) / self.unit)) + WHATS // 2
        what = np.nan_to_num(levels.clip(1, WHATS - 1)).astype(int)
        return events(self.statistic, *self._who_and_when(rows), what)

    def before(self, rows: Cells, timelines: Sequence[Timeline]) -> dict[str, np.ndarray]:
        """From the year before each row. NaN where that has too few rows to say."""
        who, when = self._who_and_when(rows)
        sums, lately, last = np.zeros((3, len(rows))), np.zeros(len(rows)), np.full(len(rows), -np.inf)
        for timeline in timelines:
            start, recent, stop = timeline.places(who, when - _YEAR, when - self.lately, when)
            sums += timeline.sums(start, stop)
            lately += timeline.count(recent, stop)
            last = np.maximum(last, timeline.last(start, stop)[0])
        found = {
            "rows lately": np.where(np.isnan(when), np.nan, lately),
            "time since its last": np.where(np.isfinite(last), when - last, np.nan) / self.tick,
        }
        if not self.sides:
            return found
        count, total, squares = sums
        mean = total / np.where(count > 0, count, np.nan)
        variance = (squares - total * mean).clip(0) / np.where(count > 2, count - 1, np.nan)
        usual = self.unit * np.sinh((mean - WHATS // 2) / _LEVELS)
        return {"usual amount": usual, "spread of amounts": np.sqrt(variance) / _LEVELS} | found

    def _who_and_when(self, rows: Cells) -> tuple[np.ndarray, np.ndarray]:
        who, when = who_and_when(rows, self.party, self.time)
        return who, np.floor(when / self.tick) * self.tick
