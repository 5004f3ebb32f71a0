"""Rows that are wrong together: duplicates, splits and bursts, each weighed by its party's habits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.findings.causes import FAR
from anollm_pipeline.findings.cells import hash_of, joined
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.finding import Finding
from anollm_pipeline.findings.priority import priority
from anollm_pipeline.findings.schemes.bursts import find_bursts
from anollm_pipeline.findings.schemes.duplicates import find_duplicates
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.rates import MANY, Scheme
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
    ledger, rate = Ledger.of(batch, past, typical), min(settings.alert_rate, _HIGHEST_RATE)
    if not ledger["is_new"].any():
        return
    schemes = {"burst": find_bursts(ledger, _BURSTS * rate, " and ".join(columns.parties[1:]))}
    if columns.amount:
        schemes["duplicate"] = find_duplicates(ledger, _DUPLICATES * rate)
        schemes["split"] = find_splits(ledger, _SPLITS * rate, settings.limits)
    for kind, found in schemes.items():
        for alike in _by_party(found, ledger):
            yield _finding(kind, _merged(alike), ledger, batch)


def _by_party(schemes: Iterable[Scheme], ledger: Ledger) -> Iterator[list[Scheme]]:
    """Many cases with the same parties are one matter to take up with them, and so are many such with one partner."""
    by_party, by_partner = defaultdict[Any, list[Scheme]](list), defaultdict[Any, list[Scheme]](list)
    for scheme in schemes:
        by_party[
            scheme.cause, scheme.party, scheme.party and ledger[scheme.party][scheme.payments[0]]
        ].append(scheme)
    for alike in by_party.values():
        if sum(scheme.cases for scheme in alike) < MANY:
            yield from ([scheme] for scheme in alike)
        elif alike[0].party == "pair" and (partner := ledger["partner"][alike[0].payments[0]]):
            by_partner[partner].append(_merged(alike))
        else:
            yield alike
    for alike in by_partner.values():
        yield [scheme._replace(party="partner") for scheme in alike] if len(alike) > 1 else alike


def _merged(alike: list[Scheme]) -> Scheme:
    return max(alike, key=lambda scheme: (scheme.excess, scheme.reason))._replace(
        payments=np.unique(np.concatenate([scheme.payments for scheme in alike])),
        amount=math.fsum(scheme.amount for scheme in alike),
        cases=sum(scheme.cases for scheme in alike),
    )


def _finding(kind: str, scheme: Scheme, ledger: Ledger, batch: pd.DataFrame) -> Finding:
    rows = ledger.rows_of(scheme.payments)
    first = rows[batch["key"].to_numpy()[rows].argmin()]
    parties = {"pair": ["actor", "partner"], "": []}.get(scheme.party, [scheme.party])
    names = " with ".join(name for party in parties if (name := batch[f"{party}_name"].iloc[first]))
    reason = f"{names}: {scheme.reason}" if names else scheme.reason
    if scheme.cases > 1:
        reason += f". It is the worst of {scheme.cases:,} such cases"
    hashes = (batch[party].to_numpy()[[first]] for party in parties)
    cause = int(joined(np.array([hash_of(scheme.cause)]), *hashes)[0])
    rank, size = float(priority(scheme.excess, scheme.amount, ledger.typical_amount)), abs(scheme.amount)
    return Finding(kind, reason, rows, scheme.amount, rank, cause, cause, size, 0, FAR * size)
