"""A party that does far more in a few days than its own past suggests, or that wakes after a long silence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, stdtr

from anollm_pipeline.findings.arrays import is_first, order_by, place_in_run, run_starts
from anollm_pipeline.findings.priority import merely_unusual
from anollm_pipeline.findings.schemes.activity import DAYS, Activity
from anollm_pipeline.findings.schemes.ledger import PERIODS, Ledger
from anollm_pipeline.findings.schemes.rates import Habits, money
from anollm_pipeline.findings.schemes.scheme import Scheme

_PRIOR_DAYS = 4  # a party's own past counts for half once it was active on this many days
_LEAST_ROWS = 4  # for a burst. Fewer are judged as rows
_LEAST_SPREAD = 2.5  # equal rows that a total must be as spread as, since one large row is no burst
_LEAST_SPAN = 14  # days that the past must cover
_LEAST_SILENCE = 60  # days
_COMMON = 10  # times the average partner's share of the rows
_SPREES = 8  # times the rate of another measure, since new partners are the surest sign of a stolen card
_WEEK = 7  # a longer time with no rows at all is a gap in the table
_TINY = 1e-300


class _Measure(NamedTuple):
    """For some active days: what the window that ends there holds, what is usual, and the surprise in nats."""

    name: str
    days: np.ndarray
    value: np.ndarray
    usual: np.ndarray
    surprise: np.ndarray


class _Window(NamedTuple):
    """One that passed the bar."""

    day: int
    excess: float
    measure: str
    value: float
    usual: float


def find_bursts(ledger: Ledger, rate: float, partners: str) -> Iterator[Scheme]:
    """`partners` is what the second party is called. `rate` holds for each measure of each party."""
    past = ledger.day[ledger.is_past]
    if not len(past) or np.ptp(np.quantile(past, [0.01, 0.99])) < _LEAST_SPAN:
        return
    # At first every partner is new, and nobody has a past.
    habits, is_meeting = Habits(ledger, ledger.is_past & (ledger.periods >= 2)), _first_meetings(ledger)
    for party in "actor", "partner":
        if len(activity := Activity.of(ledger, party)):
            windows = sorted(_windows(activity, habits, rate, is_meeting))
            stamps = activity.stamp[[window.day for window in windows]]
            for run in np.split(np.arange(len(windows)), np.flatnonzero(np.diff(stamps) >= DAYS) + 1):
                if len(run):
                    yield from _scheme(activity, windows[run[0] : run[-1] + 1], is_meeting, partners)


def _windows(activity: Activity, habits: Habits, rate: float, is_meeting: np.ndarray) -> Iterator[_Window]:
    ledger = activity.ledger
    has_new = activity.in_window(ledger.is_new) > 0
    totals = activity.in_window(np.nan_to_num(ledger.amount)) if np.isfinite(ledger.amount).any() else None
    for name, days, value, usual, surprise in _measures(activity, is_meeting):
        strength = surprise + (0 if totals is None else money(ledger, totals[days]) / 2)
        # Windows overlap, so only the peak of each run of them counts towards the bar.
        close, rises = np.diff(activity.stamp[days]) < DAYS, np.diff(strength) > 0
        peaks = ~(np.append(close & rises, False) | np.append(False, close & ~rises))[: len(days)]
        own_rate = rate * (_SPREES if name == "partners" else 1)
        excess = strength - habits.bar(activity.last_payment[days[peaks]], strength[peaks], own_rate)
        for each in np.flatnonzero((excess > 0) & has_new[days]):
            yield _Window(days[each], excess[each], name, value[each], usual[each])


def _measures(activity: Activity, is_meeting: np.ndarray) -> Iterator[_Measure]:
    yield _rows(activity)
    yield _total(activity)
    yield _silence(activity)
    if activity.party == "actor" and is_meeting.any():
        yield _new_partners(activity, is_meeting)


def _first_meetings(ledger: Ledger) -> np.ndarray:
    """For each payment, whether its parties meet for the first time.

    Sooner or later everyone goes to the few partners that everyone uses, so those do not count.
    """
    order, before = order_by(ledger.partner), np.empty(len(ledger), np.int32)
    starts = run_starts(ledger.partner[order])
    before[order] = place_in_run(starts)
    is_uncommon = before / np.arange(1, len(ledger) + 1) < _COMMON / starts.sum()
    return is_uncommon & (ledger.partner > 0) & is_first(ledger.pair)


def _count_surprise(
    activity: Activity, counts: np.ndarray, level: np.ndarray, days: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a negative binomial that is fitted to each party's past, and minus the log of its tail.

    `level` is how high the counts of all parties ran on each active day.
    """
    levelled, parties = counts / level, np.flatnonzero(run_starts(activity.first))
    typical = max(np.mean(np.add.reduceat(levelled, parties) / np.diff(parties, append=len(activity))), 0.1)
    known, own_mean, own_variance = activity.moments(levelled, days)
    trust = known / (known + _PRIOR_DAYS)
    mean = trust * own_mean + (1 - trust) * typical
    # 1 is the dispersion of a geometric distribution, and 0 that of a Poisson.
    dispersion = trust * ((own_variance - own_mean) / mean**2).clip(0) + (1 - trust)
    mean = mean * level[days]
    tail = betainc(counts[days], 1 / dispersion, mean * dispersion / (1 + mean * dispersion))
    return mean, -np.log(tail + _TINY)


def _rows(activity: Activity) -> _Measure:
    rows = activity.starts[1:] - activity.starts[activity.opening]
    days = np.flatnonzero((rows >= _LEAST_ROWS) & (activity.opening > activity.first))
    mean, surprise = _count_surprise(activity, rows - 1.0, activity.busy, days)
    return _Measure("rows", days, rows[days], mean + 1, surprise)


def _new_partners(activity: Activity, is_meeting: np.ndarray) -> _Measure:
    ledger, new = activity.ledger, activity.in_window(is_meeting)
    # At first every partner is new.
    rows = np.bincount(ledger.periods, minlength=PERIODS + 1)
    shares = np.bincount(ledger.periods, is_meeting, PERIODS + 1) / rows.clip(1)
    levels = np.append((shares[:PERIODS] / max(shares[PERIODS - 1], 0.01)).clip(1), 1)
    days = np.flatnonzero(new >= _LEAST_ROWS)
    level = activity.busy * levels[ledger.periods[activity.last_payment]]
    return _Measure("partners", days, new[days], *_count_surprise(activity, new, level, days))


def _total(activity: Activity) -> _Measure:
    """Student's t on the log of the total."""
    sizes = np.nan_to_num(np.abs(activity.ledger.amount))
    totals = activity.in_window(sizes)
    logs = np.log(totals / activity.busy + activity.ledger.typical_amount / 100)
    known = activity.opening - activity.first
    varied = np.flatnonzero(known > 1)
    common = activity.moments(logs, varied)[2].mean() if len(varied) else 1
    is_spread = totals**2 >= _LEAST_SPREAD * activity.in_window(sizes**2)
    days = np.flatnonzero(is_spread & (known >= _PRIOR_DAYS) & (totals > 0))
    known, mean, variance = activity.moments(logs, days)
    shrunk = (known * variance + _PRIOR_DAYS * common) / (known + _PRIOR_DAYS)
    surprise = -np.log(stdtr(known + _PRIOR_DAYS, (mean - logs[days]) / np.sqrt(shrunk + 0.01)) + _TINY)
    return _Measure("total", days, totals[days], np.exp(mean) * activity.busy[days], surprise)


def _silence(activity: Activity) -> _Measure:
    """The chance of so long a gap, for a steady rate that is estimated from the gaps so far.

    The table's own payments are the clock, so that a month with no rows is nobody's silence.
    """
    ledger, stamp = activity.ledger, activity.stamp
    days = np.flatnonzero(np.diff(stamp) >= _LEAST_SILENCE) + 1
    days = days[days - activity.first[days] > 2]  # with two gaps before it
    starts = np.flatnonzero(run_starts(ledger.day))
    calendar = ledger.day[starts]
    open_days = np.cumsum(np.diff(calendar, prepend=calendar[0]).clip(max=_WEEK))
    first, before, now = (
        np.searchsorted(calendar, ledger.day[activity.last_payment[each]])
        for each in (activity.first[days], days - 1, days)
    )
    gaps, day_of_payments = days - activity.first[days] - 1, len(ledger) / len(calendar)
    ratio = (starts[now] - starts[before]) / (starts[before] - starts[first] + DAYS * day_of_payments)
    surprise = gaps.clip(max=2 * _PRIOR_DAYS) * np.log1p(ratio * np.maximum(gaps / (2 * _PRIOR_DAYS), 1))
    figures = days, calendar[now] - calendar[before], (calendar[before] - calendar[first]) / gaps, surprise
    is_long = open_days[now] - open_days[before] >= _LEAST_SILENCE
    # A refund comes when the other side sends it, so it wakes nobody.
    is_long &= ~(activity.in_window(np.nan_to_num(ledger.amount) * ledger.sign)[days] < 0)
    return _Measure("silence", *(each[is_long] for each in figures))


def _scheme(
    activity: Activity, run: list[_Window], is_meeting: np.ndarray, partners: str
) -> Iterator[Scheme]:
    """One for a run of windows that overlap, if it has a payment of the batch."""
    ledger, (_, excess, measure, value, usual) = activity.ledger, max(run, key=lambda each: each.excess)
    payments = activity.payments(run[0].day, run[-1].day)
    sizes = np.nan_to_num(np.abs(ledger.amount[payments]))
    is_part = np.ones(len(payments), bool)
    if measure == "partners":
        is_part = np.isin(ledger.pair[payments], ledger.pair[payments[is_meeting[payments]]])
    elif measure == "total":  # the party's small payments of those days are no part of it
        is_part = sizes >= sizes.mean() / 2
    payments = payments[is_part][np.argsort(-sizes[is_part], kind="stable")]
    if not len(new := payments[ledger.is_new[payments]]):
        return
    figures = {"way": measure, "value": float(value), "usual": float(usual), "days": DAYS, "of": partners}
    amounts = ledger.amount[new]
    total = np.nansum(amounts) if np.isfinite(amounts).any() else np.nan
    # Many actors who go to one partner at once are a season more often than a scheme.
    stake = merely_unusual(amounts) / len(np.unique(ledger.actor[new]))
    yield Scheme(payments, excess, total, stake, figures, payments, activity.party, measure)
