"""Rows that are wrong together: duplicates, splits and bursts, each weighed by its party's habits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.findings.cells import hash_of, joined
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.finding import Finding
from anollm_pipeline.findings.priority import priority
from anollm_pipeline.findings.schemes.bursts import find_bursts
from anollm_pipeline.findings.schemes.describing import Describer
from anollm_pipeline.findings.schemes.duplicates import find_duplicates
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.scheme import MANY, Scheme
from anollm_pipeline.findings.schemes.splits import find_splits
from anollm_pipeline.settings import FindingSettings

# How often each may be found among normal rows, in units of `alert_rate`. Bursts have this for each measure.
_DUPLICATES, _SPLITS, _BURSTS = 1.0, 0.15, 0.02
_HIGHEST_RATE = 0.02  # beyond it, a scheme would be no rarer than chance


def find_schemes(
    batch: pd.DataFrame,
    past: pd.DataFrame | None,
    columns: FindingColumns,
    settings: FindingSettings,
    typical: float,
) -> Iterator[Finding]:
    """Both are entries. With no `past`, habits are learned from the batch itself."""
    ledger, rate = (
        Ledger.of(batch, past, typical, columns.per_document),
        min(settings.alert_rate, _HIGHEST_RATE),
    )
    if not ledger.is_new.any():
        return
    if columns.amount:
        duplicates, loaded_twice = find_duplicates(ledger, _DUPLICATES * rate)
        yield from _findings("duplicate", duplicates, ledger, columns)
        ledger = ledger.without(loaded_twice) if len(loaded_twice) else ledger
        yield from _findings("split", find_splits(ledger, _SPLITS * rate, settings.limits), ledger, columns)
    bursts = find_bursts(ledger, _BURSTS * rate, " and ".join(columns.parties[1:]))
    yield from _findings("burst", bursts, ledger, columns)


def _findings(
    kind: str, schemes: Iterable[Scheme], ledger: Ledger, columns: FindingColumns
) -> Iterator[Finding]:
    describer = Describer(ledger, columns)
    hashes = {party: ledger.batch[party].to_numpy() for party in ("actor", "partner")}
    for scheme, is_of_partner in _by_party(schemes, ledger):
        party = "partner" if is_of_partner else scheme.party
        row = ledger.rows_of(np.array([scheme.subject(ledger)]))[:1]
        parties = (hashes[name][row] for name in hashes if party in (name, "pair"))
        cause = int(joined(np.array([hash_of(scheme.cause)]), *parties)[0])
        members, earlier = describer.rows(scheme)
        yield Finding(
            kind,
            describer.subject(scheme),
            describer.parts(scheme),
            describer.figures(scheme, is_of_partner),
            members,
            scheme.amount,
            float(priority(scheme.excess, scheme.stake, ledger.typical_amount)),
            cause,
            cause,
            earlier=earlier,
        )


def _by_party(schemes: Iterable[Scheme], ledger: Ledger) -> Iterator[tuple[Scheme, bool]]:
    """Many cases with the same parties are one matter to take up with them, as are that partner's other cases.

    Each comes with whether it is of several actors with one partner.
    """
    by_party, by_partner = defaultdict[Any, list[Scheme]](list), defaultdict[Any, list[list[Scheme]]](list)
    for scheme in schemes:
        number = scheme.party and getattr(ledger, scheme.party)[scheme.subject(ledger)]
        by_party[scheme.cause, scheme.party, number].append(scheme)
    for key, alike in by_party.items():
        partner = alike[0].party == "pair" and ledger.partner[alike[0].subject(ledger)]
        by_partner[partner or key].append(alike)
    for parties in by_partner.values():
        every = [scheme for alike in parties for scheme in alike]
        if any(sum(scheme.cases for scheme in alike) >= MANY for alike in parties):
            yield _merged(every, ledger), len(parties) > 1
        else:
            yield from ((scheme, False) for scheme in every)


def _merged(alike: list[Scheme], ledger: Ledger) -> Scheme:
    ranks = priority([each.excess for each in alike], [each.stake for each in alike], ledger.typical_amount)
    payments, places = np.unique(np.concatenate([scheme.payments for scheme in alike]), return_index=True)
    cases = [scheme.case for scheme in alike if scheme.case is not None]
    return alike[ranks.argmax()]._replace(
        payments=payments,
        case=np.concatenate(cases)[places] if cases else None,
        amount=math.fsum(scheme.amount for scheme in alike),
        stake=math.fsum(scheme.stake for scheme in alike),
        cases=sum(scheme.cases for scheme in alike),
    )
