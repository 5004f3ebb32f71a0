"""Payments made twice: the same parties and amount, under one reference or within a few days.

A plain rule flags a tenth of a real ledger, since many parties repeat as a matter of course. So each way of
repeating is weighed by how often this party has repeated in that way.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anollm_pipeline.findings.arrays import groups_of, is_first, numbered, sum_by
from anollm_pipeline.findings.cells import joined
from anollm_pipeline.findings.schemes.ledger import PERIODS, Ledger
from anollm_pipeline.findings.schemes.rates import Habits, money
from anollm_pipeline.findings.schemes.references import ABSENT, DIFFERENT
from anollm_pipeline.findings.schemes.repeats import WAYS, Repeats, find_repeats
from anollm_pipeline.findings.schemes.scheme import MANY, Scheme

_FLOOD_ROWS = 3  # on one day, at least
_FLOOD_SHARE, _FLOOD_PAIRS = 0.2, 20  # of a day's rows beyond thrice the usual, and between how many parties
_FLOOD_EXCESS = 5.0  # nats
_MONTH = 30  # days


def find_duplicates(ledger: Ledger, rate: float) -> tuple[list[Scheme], np.ndarray]:
    """Also gives the copies of any day that was loaded twice, which are no purchases."""
    price = numbered(joined(ledger.pair, ledger.amount.view(np.uint64)))
    repeats = find_repeats(ledger, price)
    copy, is_new = repeats.copy, ledger.is_new[repeats.copy] | ledger.is_new[repeats.original]
    if not is_new.any():
        return [], copy[:0]
    habits = Habits(ledger, _without_floods(ledger, copy), [price])
    strength = _strength(habits, repeats)
    # A pair's many cases make one finding, so only its strongest of each month bears on the bar.
    cases = np.argsort(-strength, kind="stable")
    cases = cases[is_first(joined(ledger.pair[copy], ledger.day[copy] // _MONTH)[cases])]
    excess = strength - habits.bar(copy[cases], strength[cases], rate)

    is_flood = np.isin(ledger.day[copy], _flooded_days(ledger, copy, habits.learn)) & ledger.is_new[copy]
    is_found = (excess > 0) & is_new & ~is_flood
    schemes = list(_schemes(ledger, Repeats(*(each[is_found] for each in repeats)), excess[is_found], price))
    if is_flood.any():
        schemes.append(_flood(ledger, copy[is_flood], repeats.original[is_flood]))
    return schemes, copy[is_flood]


def _strength(habits: Habits, repeats: Repeats) -> np.ndarray:
    ledger, (copy, _, way) = habits.ledger, repeats
    strength = money(ledger, ledger.amount[copy])
    for index in np.flatnonzero(np.bincount(way)):
        likeness, mine = WAYS[index].likeness, way == index
        # A party that repeats within days also does so within weeks.
        alike = np.array([other.likeness == likeness for other in WAYS])[way] & (way <= index)
        strength[mine] += np.log(WAYS[index].share) + habits.surprise(copy[alike])[mine[alike]]
        if likeness in (ABSENT, DIFFERENT):
            strength[mine] -= np.log(ledger.busy[copy[mine]])
    return strength


def _schemes(ledger: Ledger, found: Repeats, excess: np.ndarray, price: np.ndarray) -> Iterator[Scheme]:
    """A case is an original with all its copies. Cases of one price go together, as do a pair's many."""
    copy, original, way = found
    case = _cases(copy, original)
    # The payments of a case may differ in their parties, and its first copy stands for all.
    first = copy[is_first(case)][case]
    pair, own_price = ledger.pair[first], price[first]
    weight = excess + np.log(np.abs(ledger.amount[copy]))
    for members in groups_of(np.where(sum_by(pair, is_first(case)) >= MANY, -pair, own_price)):
        best = members[weight[members].argmax()]
        worst = members[case[members] == case[best]]
        listed = np.union1d(copy[worst], original[worst])
        figures, cases = {"way": "repeat", "likeness": WAYS[way[best]].words}, len(np.unique(case[members]))
        (payments, of), amount = (
            _with_cases(copy[members], original[members]),
            ledger.amount[copy[members]].sum(),
        )
        yield Scheme(
            payments, excess[best], amount, abs(amount), figures, listed, "pair", "duplicate", cases, of, True
        )


def _cases(copies: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """For each copy, a number that it shares with the other copies of its original."""
    ends = numbered(np.concatenate([copies, originals])).reshape(2, -1)
    links = coo_array((np.ones(len(copies)), tuple(ends)), shape=(2 * len(copies), 2 * len(copies)))
    return numbered(connected_components(links, directed=False)[1][ends[0]])


def _with_cases(copies: np.ndarray, originals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the payments, each with one payment of its case."""
    payments, places = np.unique(np.concatenate([copies, originals]), return_index=True)
    case = _cases(copies, originals)
    return payments, np.tile(copies[is_first(case)][case], 2)[places]


def _flood(ledger: Ledger, copies: np.ndarray, originals: np.ndarray) -> Scheme:
    """Such as a file that was loaded twice. Its small repeats are as wrong as its large ones."""
    amounts = ledger.amount[copies]
    first, last = ledger.day[copies[[0, -1]]].astype("datetime64[D]")
    figures, cause = {"way": "flood", "first": str(first), "last": str(last)}, f"duplicates of {first}"
    (payments, of), largest = (
        _with_cases(copies, originals),
        copies[np.argsort(-np.abs(amounts), kind="stable")],
    )
    total = amounts.sum()
    return Scheme(
        payments, _FLOOD_EXCESS, total, abs(total), figures, largest, "", cause, case=of, repeats=True
    )


def _flooded_days(ledger: Ledger, copies: np.ndarray, learn: np.ndarray) -> np.ndarray:
    """The days on which the batch's rows repeat others far more often, and with more parties, than usual."""
    usual = learn[copies].sum() / max(learn.sum(), 1)
    copies, every_day = copies[ledger.is_new[copies]], ledger.day[ledger.is_new]
    days, day, repeats = np.unique(ledger.day[copies], return_inverse=True, return_counts=True)
    rows = np.searchsorted(every_day, days, "right") - np.searchsorted(every_day, days)
    is_high = repeats >= ((3 * usual + _FLOOD_SHARE) * rows).clip(_FLOOD_ROWS)
    pairs = is_first(joined(day, ledger.pair[copies])[is_high[day]]).sum()
    return days[is_high & (pairs >= _FLOOD_PAIRS)]


def _without_floods(ledger: Ledger, copies: np.ndarray) -> np.ndarray:
    """The past, less any period that was loaded twice, from which every party would seem to repeat."""
    rows, repeats = (
        np.bincount(each, minlength=PERIODS + 1) for each in (ledger.periods, ledger.periods[copies])
    )
    shares = repeats / rows.clip(1)
    known = shares[:PERIODS][rows[:PERIODS] > 0]
    is_flood = shares > 2 * np.median(known) + 0.1 if len(known) else np.zeros(PERIODS + 1, bool)
    return ledger.is_past & ~is_flood[ledger.periods]
