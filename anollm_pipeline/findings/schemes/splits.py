"""One purchase paid in several parts, each under an approval limit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anollm_pipeline.findings.arrays import is_first, order_by, run_starts, spans
from anollm_pipeline.findings.cells import joined
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.rates import HABIT, Habits, money
from anollm_pipeline.findings.schemes.scheme import Scheme

_DAYS = 2  # between one part and the next, at most
_LONGEST = 7  # days from the first part to the last. A longer run is routine
_JUST_UNDER, _WELL_UNDER = 0.75, 0.25  # the least share of the limit that a part has
_MOST_PARTS = 4  # that add to the evidence
# The leading digits of round amounts, each with a rough guess at how often a limit starts so.
_ROUND = {1: 0.2, 2: 0.05, 2.5: 0.1, 3: 0.05, 5: 0.2, 7.5: 0.05}
_ROUTINE = 0.7  # of the payments, which at least lie under any limit: it is there for the larger ones
_BUNCHING, _LEAST_BUNCHED = 4, 20  # times as many amounts just under a limit as just over it, and how many
_PLENTY = 0.01  # of the payments. With fewer just under it, a round amount is that much less likely a limit
_SELDOM = 0.02  # of an actor's payments. So many over a guessed limit halve the chance that it binds them


class _Runs(NamedTuple):
    """Runs of one pair's payments that lie in a band under a limit, and together pass it."""

    start: np.ndarray  # in `parts`
    length: np.ndarray
    strength: np.ndarray
    parts: np.ndarray  # payments


def find_splits(ledger: Ledger, rate: float, limits: tuple[float, ...] | None) -> Iterator[Scheme]:
    """With no `limits`, any round amount may be one, and it is taken for one if amounts bunch under it."""
    sizes, habits = ledger.amount * ledger.sign, Habits(ledger, ledger.is_past)
    chances = dict.fromkeys(limits, 1.0) if limits is not None else _likely_limits(ledger, sizes)
    bands = [(limit, _JUST_UNDER, chance) for limit, chance in chances.items()]
    bands += [(limit, _WELL_UNDER, _WELL_UNDER) for limit, chance in chances.items() if chance == 1]
    close = _close_together(ledger)
    close_sizes, found = sizes[close], []
    for limit, least, chance in bands:
        runs = _runs(habits, close[(close_sizes >= least * limit) & (close_sizes < limit)], limit)
        if len(runs.start):
            doubt = _overruns(ledger, sizes, limit, runs.parts[runs.start]) if limits is None else 0
            found.append((limit, runs._replace(strength=runs.strength + np.log(chance) - doubt)))
    if found:
        yield from _strongest(habits, found, rate)


def _strongest(habits: Habits, found: list[tuple[float, _Runs]], rate: float) -> Iterator[Scheme]:
    """Runs under several limits may share payments, and then the strongest has them."""
    ledger = habits.ledger
    of_runs = [
        (
            np.full(len(runs.start), band),
            np.arange(len(runs.start)),
            runs.strength,
            runs.parts[runs.start + runs.length - 1],
            np.logical_or.reduceat(ledger.is_new[runs.parts], runs.start),
        )
        for band, (_, runs) in enumerate(found)
    ]
    band, run, strength, last, is_new = map(np.concatenate, zip(*of_runs, strict=True))
    order = np.argsort(-strength, kind="stable")
    order = order[is_first(last[order])]
    excess = strength - habits.bar(last[order], strength[order], rate)
    taken = np.zeros(len(ledger), bool)
    for each in order[is_new[order] & (excess[order] > 0)]:
        limit, runs = found[band[each]]
        payments = runs.parts[runs.start[run[each]] :][: runs.length[run[each]]]
        if not taken[payments].any():
            taken[payments], total = True, ledger.amount[payments].sum()
            figures = {"way": "split", "limit": float(limit), "value": float(total)}
            scheme = Scheme(payments, excess[each], total, abs(total), figures, payments, "pair", "split")
            yield scheme._replace(case=np.full(len(payments), payments[0]))


def _likely_limits(ledger: Ledger, sizes: np.ndarray) -> dict[float, float]:
    """The round amounts above the typical one, each with the chance that it is a limit."""
    past = np.sort(sizes[ledger.is_past & (sizes > 0)])
    power = int(np.log10(ledger.typical_amount))
    chances = {}
    for limit, chance in ((d * 10.0**p, c) for p in range(power, power + 6) for d, c in _ROUND.items()):
        edges = np.searchsorted(past, limit * np.array([_JUST_UNDER, 0.9, 0.998, 1.001, 1.11]))
        lower, under, _, over = np.diff(edges)
        # Prices such as 99.99 bunch too, so the very edge is left out.
        if limit > ledger.typical_amount and under >= max(_LEAST_BUNCHED, _BUNCHING * over):
            chances[limit] = 1.0
        elif np.searchsorted(past, limit) >= _ROUTINE * len(past):
            # Amounts that the table hardly has would be a surprise with no limit near them.
            chances[limit] = chance * min((lower + under + 1) / (_PLENTY * len(past) + 1), 1)
    return chances


def _close_together(ledger: Ledger) -> np.ndarray:
    """By pair and day, the payments that are near enough in time to another of their pair to be a part."""
    order = order_by(ledger.pair)
    order = order[~ledger.is_refunded[order]]
    starts = _run_starts(ledger, order)
    return order[~(starts & np.roll(starts, -1))]


def _run_starts(ledger: Ledger, payments: np.ndarray) -> np.ndarray:
    starts = run_starts(ledger.pair[payments])
    starts[1:] |= np.diff(ledger.day[payments]) > _DAYS
    return starts


def _runs(habits: Habits, within: np.ndarray, limit: float) -> _Runs:
    """`within` are the payments in the band, by pair and day."""
    ledger = habits.ledger
    starts = _run_starts(ledger, within)
    run, sizes = np.cumsum(starts) - 1, np.abs(ledger.amount[within])
    length, total = np.bincount(run), np.bincount(run, sizes)
    # Equal parts are as likely to be several of one thing, so they are one piece of evidence. Two are a duplicate.
    prices = np.bincount(run, is_first(joined(run, sizes.view(np.uint64))))
    is_split = (total >= limit) & ((prices > 1) | (length > 2))
    parts, length, total, prices = within[is_split[run]], length[is_split], total[is_split], prices[is_split]
    start = np.cumsum(length) - length
    if not len(parts):
        return _Runs(start, length, total, parts)
    surprise = np.minimum.reduceat(habits.surprise(parts) - np.log(ledger.busy[parts]), start)
    days = ledger.day[parts[start + length - 1]] - ledger.day[parts[start]]
    # Each further part adds as much as the event is rarer than a habit. More days give more chances to meet.
    further = (prices.clip(2, _MOST_PARTS) - 2) * (surprise + np.log(HABIT)).clip(0)
    strength = surprise + further + money(ledger, total) - np.log1p(days)
    start, length, strength = (each[days <= _LONGEST] for each in (start, length, strength))
    return _Runs(np.cumsum(length) - length, length, strength, parts[spans(start, length)])


def _overruns(ledger: Ledger, sizes: np.ndarray, limit: float, payments: np.ndarray) -> np.ndarray:
    """In nats, for each payment: an actor who often pays more than a limit at once has no need to split under it."""
    actors, count = ledger.actor[payments], ledger.actor.max() + 1
    over = np.bincount(ledger.actor[ledger.is_past & (sizes >= limit)], minlength=count)[actors]
    every = np.bincount(ledger.actor, ledger.is_past, count)[actors]
    return np.log1p(over / every.clip(1) / _SELDOM)
