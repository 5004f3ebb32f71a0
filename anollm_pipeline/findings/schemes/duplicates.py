"""Payments made twice: the same parties and amount, under one reference or within a few days.

A plain rule flags a tenth of a real ledger, since many parties repeat as a matter of course. So each way of
repeating is weighed by how often this party has repeated in that way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anollm_pipeline.findings.cells import count, joined
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.rates import MANY, Scheme, bar, learned_surprise, money, numbered
from anollm_pipeline.findings.schemes.references import (
    ABSENT,
    DIFFERENT,
    MISTYPED,
    RETYPED,
    SAME,
    SWAPPED,
    References,
)

_NEIGHBOURS = 4  # in time, with which a payment is compared. All pairs would be quadratic
_REFUND_DAYS = 45
_FLOOD_ROWS = 3  # on one day, at least
_FLOOD_SHARE, _FLOOD_PAIRS = 0.2, 20  # of a day's rows beyond thrice the usual, and between how many parties
_FLOOD_EXCESS = 5.0  # nats


class _Way(NamedTuple):
    likeness: int  # of the references
    days: float  # between the two payments, at most
    share: float  # a rough guess at how many true duplicates look so
    words: str


# A pair repeats in the first of these ways that fits.
_WAYS = (
    _Way(SAME, 0, 1, "the same amount and reference"),
    _Way(SAME, np.inf, 1, "the same amount and reference"),
    _Way(RETYPED, np.inf, 0.5, "the same amount, and the reference retyped"),
    _Way(SWAPPED, np.inf, 0.2, "the same amount, and two characters of the reference swapped"),
    _Way(MISTYPED, 45, 0.1, "the same amount, and a reference that differs by one character"),
    _Way(ABSENT, 3, 1, "the same amount"),
    _Way(ABSENT, 14, 0.1, "the same amount"),
    _Way(DIFFERENT, 3, 0.01, "the same amount, under another reference"),
)
_NONE = len(_WAYS)


def find_duplicates(ledger: Ledger, rate: float) -> Iterator[Scheme]:
    price = numbered(joined(ledger["pair"], ledger["amount"].view(np.uint64)))
    way, original = _repeats(ledger, price)
    repeats = np.flatnonzero(way < _NONE)
    if not ledger["is_new"][repeats].any() and not ledger["is_new"][original[repeats]].any():
        return
    learn = _without_floods(ledger, way < _NONE)
    occasion = numbered(joined(price, ledger["day"]))
    levels = [*ledger.levels, price]
    strength = money(ledger, ledger["amount"])
    for index in np.unique(way[repeats]):
        # A party that repeats within days also does so within weeks.
        alike = [i for i, other in enumerate(_WAYS[: index + 1]) if other.likeness == _WAYS[index].likeness]
        surprise = learned_surprise(np.isin(way, alike), levels, ledger.periods, learn)
        strength[way == index] += np.log(_WAYS[index].share) + surprise[way == index]
        if _WAYS[index].likeness in (ABSENT, DIFFERENT):
            strength[way == index] -= np.log(ledger.busy[way == index])
    once = repeats[~pd.Series(occasion[repeats]).duplicated()]
    excess = strength - bar(ledger, once, strength[once], rate, learn)
    found = repeats[(excess[repeats] > 0) & (ledger["is_new"][repeats] | ledger["is_new"][original[repeats]])]

    flooded = _flooded_days(ledger, way < _NONE, learn)
    is_flood = np.isin(ledger["day"][repeats], flooded) & ledger["is_new"][repeats]
    if is_flood.any():
        yield _flood(ledger, repeats[is_flood], original, flooded)
        found = np.setdiff1d(found, repeats[is_flood])

    links = coo_array((np.ones(len(found)), (found, original[found])), shape=(len(ledger), len(ledger)))
    sets = connected_components(links, directed=False)[1][found]
    by_pair = pd.Series(sets).groupby(ledger["pair"][found])
    # One party may have a million, so those that will make one finding are not described one by one.
    groups = pd.Series(np.where(by_pair.transform("nunique") >= MANY, by_pair.transform("min"), sets))
    for members in groups.groupby(groups).indices.values():
        copies, best = found[members], members[excess[found[members]].argmax()]
        worst = copies[sets[members] == sets[best]]
        named = np.union1d(worst, original[worst])
        reason = f"{count(len(named), 'row')} with {_WAYS[way[found[best]]].words}: {ledger.name(named)}"
        payments, amount = np.union1d(copies, original[copies]), ledger["amount"][copies].sum()
        yield Scheme(
            payments, excess[found[best]], amount, reason, "pair", "duplicate", len(np.unique(sets[members]))
        )


def _flood(ledger: Ledger, copies: np.ndarray, original: np.ndarray, days: np.ndarray) -> Scheme:
    """Such as a file that was loaded twice. Its small repeats are as wrong as its large ones."""
    amounts = ledger["amount"][copies]
    first, last = np.array([days.min(), days.max()], "datetime64[D]")
    when = f"{first} to {last}" if len(days) > 1 else first
    largest = ledger.name(copies[np.argsort(-np.abs(amounts), kind="stable")])
    reason = f"{count(len(copies), 'row')} of {when} repeat others, far more than is usual: {largest}"
    payments = np.union1d(copies, original[copies])
    return Scheme(payments, _FLOOD_EXCESS, amounts.sum(), reason, "", f"duplicates of {first}")


def _flooded_days(ledger: Ledger, repeats: np.ndarray, learn: np.ndarray) -> np.ndarray:
    """The days on which the batch's rows repeat others far more often, and with more parties, than usual."""
    new = ledger["is_new"]
    rows = pd.Series(ledger["day"][new]).value_counts()
    copies = ledger.payments[new & repeats].groupby("day")["pair"].agg(["size", "nunique"])
    usual = repeats[learn].sum() / max(learn.sum(), 1)
    least = ((3 * usual + _FLOOD_SHARE) * rows[copies.index]).clip(_FLOOD_ROWS)
    high = copies[copies["size"] >= least]
    return high.index.to_numpy() if high["nunique"].sum() >= _FLOOD_PAIRS else np.empty(0, int)


def _repeats(ledger: Ledger, price: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each payment, the closest way in which it repeats one before it, and that one."""
    way, original = np.full(len(ledger), _NONE), np.arange(len(ledger))
    shared = np.flatnonzero((np.bincount(price)[price] > 1) & (np.abs(ledger["amount"]) > 0))
    shared = shared[~_refunded(ledger, shared)]
    references = References.of(ledger.payments["reference"].take(shared))
    for one, other in _pairs(price[shared], references):
        likeness, earlier, later = references.compare(one, other), shared[one], shared[other]
        days = ledger["day"][later] - ledger["day"][earlier]
        fits = [(likeness == each.likeness) & (days <= each.days) for each in _WAYS]
        ways = np.select(fits, range(_NONE), _NONE)
        # A payment may come twice here, and its best must be written last.
        closer = np.flatnonzero((ways < way[later]) | ((ways == way[later]) & (earlier > original[later])))
        closer = closer[np.lexsort((earlier[closer], -ways[closer]))]
        way[later[closer]], original[later[closer]] = ways[closer], earlier[closer]
    return way, original


def _pairs(price: np.ndarray, references: References) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Earlier and later positions of one price, that lie side by side in time or when sorted by reference."""
    in_time = np.argsort(price, kind="stable")
    sortings = [(in_time, 1)]
    if references.lengths.any():
        sortings += [(in_time, step) for step in range(2, _NEIGHBOURS + 1)]
        sortings += [(np.lexsort((rank, price)), 1) for rank in references.ranks]
    for order, step in sortings:
        one, other = order[:-step], order[step:]
        if (same := price[one] == price[other]).any():
            yield np.minimum(one, other)[same], np.maximum(one, other)[same]


def _refunded(ledger: Ledger, payments: np.ndarray) -> np.ndarray:
    """Whether the same amount soon went the other way, as when a booking is reversed and made again."""
    pair, amount, day = ledger["pair"], ledger["amount"], ledger["day"]
    each = pd.DataFrame({"day": day, "price": joined(pair, amount.view(np.uint64)), "found": 1})
    opposite = joined(pair[payments], (-amount[payments]).view(np.uint64))
    wanted = pd.DataFrame({"day": day[payments], "price": opposite})
    each = each[each["price"].isin(opposite)]
    nearest = pd.merge_asof(wanted, each, on="day", by="price", direction="nearest", tolerance=_REFUND_DAYS)
    return nearest["found"].notna().to_numpy()


def _without_floods(ledger: Ledger, repeats: np.ndarray) -> np.ndarray:
    """The past, less any period that was loaded twice, from which every party would seem to repeat."""
    past = ledger["is_past"]
    shares = pd.Series(repeats[past]).groupby(ledger.periods[past]).mean()
    return past & ~np.isin(ledger.periods, shares.index[shares > 2 * shares.median() + 0.1])
