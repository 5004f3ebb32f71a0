"""A party that does far more in a few days than its own past suggests, or that wakes after a long silence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc, stdtr

from anollm_pipeline.findings.cells import BLANK, count, quote
from anollm_pipeline.findings.schemes.ledger import PERIODS, Ledger
from anollm_pipeline.findings.schemes.rates import Scheme, bar, money, numbered

_DAYS = 3  # in a window
_PRIOR_DAYS = 4  # a party's own past counts for half once it was active on this many days
_LEAST_ROWS = 4  # for a burst. Fewer are judged as rows
_LEAST_SPAN = 14  # days that the past must cover
_LEAST_SILENCE = 60  # days
_COMMON = 10  # times the average partner's share of the rows
_SPREES = 8  # times the rate of another measure, since new partners are the surest sign of a stolen card
_WEEK = 7  # a longer time with no rows at all is a gap in the table
_TINY = 1e-300


class _Measure(NamedTuple):
    """By active day: what the window that ends there holds, what is usual, and the surprise in nats."""

    name: str
    value: np.ndarray
    usual: np.ndarray
    surprise: np.ndarray


@dataclass(frozen=True)
class _Activity:
    """The days on which each party was active, sorted by party and day."""

    ledger: Ledger
    party: str

    @cached_property
    def order(self) -> np.ndarray:
        known = np.flatnonzero(self.ledger[self.party] != BLANK)
        return known[np.argsort(self.ledger[self.party][known], kind="stable")]

    @cached_property
    def _stamps(self) -> np.ndarray:
        """For each payment in `order`, one number that sorts by party and day."""
        days = self.ledger["day"][self.order]
        return (numbered(self.ledger[self.party][self.order]) << 32) + days - days.min(initial=0) + _DAYS

    @cached_property
    def ends(self) -> np.ndarray:
        """For each active day, where its payments end in `order`."""
        return np.flatnonzero(np.diff(self._stamps, append=-1)) + 1

    @cached_property
    def stamp(self) -> np.ndarray:
        return self._stamps[self.ends - 1]

    @cached_property
    def starts(self) -> np.ndarray:
        """For each active day, where the payments of its window start in `order`."""
        return np.searchsorted(self._stamps, self.stamp - _DAYS + 1)

    @cached_property
    def first(self) -> np.ndarray:
        """For each active day, its party's first."""
        return np.searchsorted(self.stamp, self.stamp >> 32 << 32)

    @cached_property
    def last_payment(self) -> np.ndarray:
        return self.order[self.ends - 1]

    @cached_property
    def busy(self) -> np.ndarray:
        return self.ledger.busy[self.last_payment]

    @cached_property
    def is_first(self) -> np.ndarray:
        """For each payment of the ledger, whether its parties meet for the first time.

        Sooner or later everyone goes to the few partners that everyone uses, so those do not count.
        """
        partners = self.ledger.payments["partner"]
        shares = partners.groupby(partners).cumcount() / np.arange(1, len(partners) + 1)
        is_uncommon = (shares < _COMMON / partners.nunique()) & (partners != BLANK)
        return (is_uncommon & ~self.ledger.payments["pair"].duplicated()).to_numpy()

    def in_window(self, values: np.ndarray) -> np.ndarray:
        sums = np.r_[0, np.cumsum(values[self.order], dtype=np.longdouble)]
        return (sums[self.ends] - sums[self.starts]).astype(float)

    def before_window(self, values: np.ndarray) -> np.ndarray:
        """The sum of a figure of each active day, over the party's days before the window."""
        sums = np.r_[0, np.cumsum(values)]
        return sums[np.searchsorted(self.stamp, self.stamp - _DAYS + 1)] - sums[self.first]

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The number of the party's earlier days, and the mean and variance of a figure over them."""
        days = self.before_window(np.ones(len(values)))
        mean = self.before_window(values) / days.clip(1)
        return days, mean, (self.before_window(values**2) / days.clip(1) - mean**2).clip(0)


def find_bursts(ledger: Ledger, rate: float, partners: str) -> Iterator[Scheme]:
    """`partners` is what the second party is called. `rate` holds for each measure of each party."""
    past = ledger["day"][ledger["is_past"]]
    if not len(past) or np.ptp(np.quantile(past, [0.01, 0.99])) < _LEAST_SPAN:
        return
    # At first every partner is new, and nobody has a past.
    settled = ledger["is_past"] & (ledger.periods >= 2)
    for party in ("actor", "partner"):
        activity = _Activity(ledger, party)
        if not len(activity.order):
            continue
        measures = [(_rows(activity), 1), (_total(activity), 1), (_silence(activity), 1)]
        if party == "actor" and partners:
            measures.append((_new_partners(activity), _SPREES))
        stakes = money(ledger, activity.in_window(np.nan_to_num(ledger["amount"]))) / 2
        stakes = stakes if np.isfinite(ledger["amount"]).any() else np.zeros(len(stakes))
        excess = np.array([_excess(activity, m.surprise + stakes, w * rate, settled) for m, w in measures])
        found = np.flatnonzero((excess.max(axis=0) > 0) & (activity.in_window(ledger["is_new"]) > 0))
        runs = np.split(found, np.flatnonzero(np.diff(activity.stamp[found]) >= _DAYS) + 1)
        for days in filter(len, runs):
            which, place = np.unravel_index(excess[:, days].argmax(), (len(measures), len(days)))
            peak = days[place]
            scheme = _scheme(activity, measures[which][0], days, peak, excess[which, peak], partners)
            if ledger["is_new"][scheme.payments].any():
                yield scheme


def _excess(activity: _Activity, strength: np.ndarray, rate: float, learn: np.ndarray) -> np.ndarray:
    """Windows overlap, so only the peak of each run of them counts towards the bar."""
    close = np.diff(activity.stamp) < _DAYS
    next_is_higher = strength[1:] > strength[:-1]
    beaten = np.r_[close & next_is_higher, False] | np.r_[False, close & ~next_is_higher]
    peaks = ~beaten & np.isfinite(strength)
    return strength - bar(activity.ledger, activity.last_payment[peaks], strength[peaks], rate, learn)


def _count_surprise(
    activity: _Activity, counts: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a negative binomial that is fitted to each party's past, and minus the log of its tail.

    `level` is how high the counts of all parties ran on each active day.
    """
    days, own_mean, own_variance = activity.moments(counts / level)
    trust = days / (days + _PRIOR_DAYS)
    typical = max(pd.Series(counts / level).groupby(activity.first).mean().mean(), 0.1)
    mean = trust * own_mean + (1 - trust) * typical
    # 1 is the dispersion of a geometric distribution, and 0 that of a Poisson.
    dispersion = trust * ((own_variance - own_mean) / mean**2).clip(0) + (1 - trust)
    mean = mean * level
    tail = betainc(counts.clip(1), 1 / dispersion, mean * dispersion / (1 + mean * dispersion))
    return mean, -np.log(tail + _TINY)


def _rows(activity: _Activity) -> _Measure:
    rows = (activity.ends - activity.starts).astype(float)
    mean, surprise = _count_surprise(activity, rows - 1, activity.busy)
    has_past = activity.before_window(np.ones(len(rows))) > 0
    return _Measure("rows", rows, mean + 1, np.where((rows >= _LEAST_ROWS) & has_past, surprise, -np.inf))


def _new_partners(activity: _Activity) -> _Measure:
    new = activity.in_window(activity.is_first)
    # At first every partner is new.
    ledger = activity.ledger
    shares = pd.Series(activity.is_first[ledger["is_past"]]).groupby(ledger.periods[ledger["is_past"]]).mean()
    levels = (shares / max(shares.iloc[-1], 0.01)).clip(1).reindex(range(PERIODS + 1), fill_value=1).array
    mean, surprise = _count_surprise(
        activity, new, activity.busy * levels[ledger.periods[activity.last_payment]]
    )
    return _Measure("partners", new, mean, np.where(new >= _LEAST_ROWS, surprise, -np.inf))


def _total(activity: _Activity) -> _Measure:
    """Student's t on the log of the total. One large row is no burst, so the total must be spread over several."""
    sizes = np.nan_to_num(np.abs(activity.ledger["amount"]))
    totals = activity.in_window(sizes)
    logs = np.log(totals / activity.busy + activity.ledger.typical_amount / 100)
    days, mean, variance = activity.moments(logs)
    common = variance[days > 1].mean() if (days > 1).any() else 1
    shrunk = (days * variance + _PRIOR_DAYS * common) / (days + _PRIOR_DAYS)
    surprise = -np.log(stdtr(days + _PRIOR_DAYS, (mean - logs) / np.sqrt(shrunk + 0.01)) + _TINY)
    is_spread = totals**2 >= 2.5 * activity.in_window(sizes**2)  # as if from that many equal rows
    fits = is_spread & (days >= _PRIOR_DAYS) & (totals > 0)
    return _Measure("total", totals, np.exp(mean) * activity.busy, np.where(fits, surprise, -np.inf))


def _silence(activity: _Activity) -> _Measure:
    """The chance of so long a gap, for a steady rate that is estimated from the gaps so far.

    The table's own payments are the clock, so that a month with no rows is nobody's silence.
    """
    ledger = activity.ledger
    clock = np.searchsorted(ledger["day"], ledger["day"][activity.last_payment])
    calendar = np.unique(ledger["day"])
    open_days = np.cumsum(np.diff(calendar, prepend=calendar[0]).clip(max=_WEEK))
    silent = np.diff(open_days[np.searchsorted(calendar, ledger["day"][activity.last_payment])], prepend=0)
    gaps = np.arange(len(clock)) - activity.first - 1
    days, active = np.diff(activity.stamp, prepend=0), np.roll(clock, 1) - clock[activity.first]
    day_of_payments = len(ledger) / len(calendar)
    ratio = (clock - np.roll(clock, 1)).clip(0) / (active.clip(0) + _DAYS * day_of_payments)
    usual = (np.roll(activity.stamp, 1) - activity.stamp[activity.first]) / gaps.clip(1)
    surprise = gaps.clip(max=2 * _PRIOR_DAYS) * np.log1p(ratio * np.maximum(gaps / (2 * _PRIOR_DAYS), 1))
    return _Measure(
        "silence", days, usual, np.where((gaps >= 2) & (silent >= _LEAST_SILENCE), surprise, -np.inf)
    )


def _scheme(
    activity: _Activity, measure: _Measure, days: np.ndarray, peak: int, excess: float, partners: str
) -> Scheme:
    ledger, value, usual = activity.ledger, measure.value[peak], measure.usual[peak]
    payments = activity.order[activity.starts[days[0]] : activity.ends[days[-1]]]
    payments = payments[np.argsort(-np.abs(ledger["amount"][payments]), kind="stable")]
    if measure.name == "partners":
        pairs = ledger["pair"][payments]
        payments = payments[np.isin(pairs, pairs[activity.is_first[payments]])]
    elif measure.name == "total":  # the party's small payments of those days are no part of it
        sizes = np.nan_to_num(np.abs(ledger["amount"][payments]))
        payments = payments[sizes >= sizes.mean() / 2]
    within = f"within {_DAYS} days, where"
    words = {
        "rows": f"{count(value, 'row')} {within} about {usual:,.0f} is usual",
        "partners": f"{value:,.0f} new values of {partners} {within} about {usual:,.1f} is usual",
        "total": f"a total of {quote(round(value, 2))} {within} about {usual:,.0f} is usual",
        "silence": f"active after {count(value, 'day')} of silence, where {count(usual, 'day')} is usual",
    }[measure.name]
    total = pd.Series(ledger["amount"][payments[ledger["is_new"][payments]]]).sum(min_count=1)
    return Scheme(payments, excess, total, f"{words}: {ledger.name(payments)}", activity.party, measure.name)
