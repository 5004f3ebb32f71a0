"""One purchase paid in several parts, each under an approval limit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anollm_pipeline.findings.cells import quote
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.rates import Scheme, bar, learned_surprise, money

_DAYS = 2  # between one part and the next, at most
_LONGEST = 7  # days from the first part to the last. A longer run is routine
_JUST_UNDER, _WELL_UNDER = 0.75, 0.25  # the least share of the limit that a part has
_MOST_PARTS = 4  # that add to the evidence
# The leading digits of round amounts, each with a rough guess at how often a limit starts so.
_ROUND = {1: 0.2, 2: 0.05, 2.5: 0.1, 3: 0.05, 5: 0.2, 7.5: 0.05}
_ROUTINE = 0.7  # of the payments, which at least lie under any limit: it is there for the larger ones
_BUNCHING, _LEAST_BUNCHED = 4, 20  # times as many amounts just under a limit as just over it, and how many


def find_splits(ledger: Ledger, rate: float, limits: tuple[float, ...] | None) -> Iterator[Scheme]:
    """With no `limits`, any round amount may be one, and it is taken for one if amounts bunch under it."""
    sizes = ledger["amount"] * (-1 if (ledger["amount"] < 0).mean() > 0.5 else 1)  # a bank's debits
    chances = dict.fromkeys(limits, 1.0) if limits is not None else _likely_limits(ledger, sizes)
    bands = [(limit, _JUST_UNDER, chance) for limit, chance in chances.items()]
    bands += [(limit, _WELL_UNDER, _WELL_UNDER) for limit, chance in chances.items() if chance == 1]
    found = [_parts(ledger, sizes, *band) for band in bands]
    if not found:
        return
    parts = pd.concat(found, keys=range(len(found)), names=["band", "index"]).reset_index(level="band")
    groups = parts.groupby(["band", "group"])
    splits = groups.agg(last=("payment", "max"), strength=("strength", "first"), is_new=("is_new", "any"))
    splits = splits.sort_values("strength", ascending=False, kind="stable").drop_duplicates("last")
    least = bar(ledger, splits["last"].to_numpy(), splits["strength"].to_numpy(), rate, ledger["is_past"])
    taken: set[int] = set()
    found_now = splits[splits["is_new"] & (splits["strength"] > least)]
    for (band, group), strength in found_now["strength"].items():
        payments = groups.get_group((band, group))["payment"].to_numpy()
        if taken.isdisjoint(payments):
            taken.update(payments)
            limit, total = bands[band][0], ledger["amount"][payments].sum()
            reason = (
                f"{len(payments):,} rows, each under {limit:,.10g}, come to {quote(round(total, 2))}: "
                f"{ledger.name(payments)}"
            )
            yield Scheme(payments, strength - least, total, reason, "pair", "split")


def _likely_limits(ledger: Ledger, sizes: np.ndarray) -> dict[float, float]:
    """The round amounts above the typical one, each with the chance that it is a limit."""
    past = np.sort(sizes[ledger["is_past"] & (sizes > 0)])
    power = int(np.log10(ledger.typical_amount))
    chances = {}
    for limit, chance in ((d * 10.0**p, c) for p in range(power, power + 6) for d, c in _ROUND.items()):
        under, _, over = np.diff(np.searchsorted(past, limit * np.array([0.9, 0.998, 1.001, 1.11])))
        # Prices such as 99.99 bunch too, so the very edge is left out.
        if limit > ledger.typical_amount and under >= max(_LEAST_BUNCHED, _BUNCHING * over):
            chances[limit] = 1.0
        elif (past < limit).sum() >= _ROUTINE * len(past):
            chances[limit] = chance
    return chances


def _parts(ledger: Ledger, sizes: np.ndarray, limit: float, least: float, chance: float) -> pd.DataFrame:
    """Runs of one pair's payments that lie in a band under the limit, and together pass it."""
    within = np.flatnonzero((sizes >= least * limit) & (sizes < limit))
    within = within[np.argsort(ledger["pair"][within], kind="stable")]
    pair, day, size = ledger["pair"][within], ledger["day"][within], sizes[within]
    group = np.cumsum(np.r_[True, (pair[1:] != pair[:-1]) | (np.diff(day) > _DAYS)][: len(within)]) - 1
    members, totals = np.bincount(group)[group], np.bincount(group, size)[group]
    varied = pd.Series(size).groupby(group).transform("nunique").to_numpy() > 1
    is_part = (totals >= limit) & (varied | (members > 2))  # two equal parts are a duplicate
    days = pd.Series(day).groupby(group)
    span = (days.transform("max") - days.transform("min")).to_numpy()

    event = np.zeros(len(ledger), bool)
    event[within[is_part]] = True
    surprises = np.zeros(len(within))
    if is_part.any():
        surprises = learned_surprise(event, ledger.levels, ledger.periods, ledger["is_past"])[within]
    surprise = pd.Series(surprises - np.log(ledger.busy[within])).groupby(group).transform("min").to_numpy()
    strength = surprise * (members.clip(2, _MOST_PARTS) - 1) + np.log(chance) + money(ledger, totals)
    strength -= np.log1p(span)  # the more days, the more chances to meet
    parts = {"payment": within, "group": group, "strength": strength, "is_new": ledger["is_new"][within]}
    return pd.DataFrame(parts)[is_part & (span <= _LONGEST)]
