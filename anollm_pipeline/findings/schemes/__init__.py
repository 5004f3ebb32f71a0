"""Rows that are wrong together: duplicates, splits and bursts, each weighed by its party's habits."""

import math
from collections import defaultdict
from collections.abc import Iterator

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
from anollm_pipeline.findings.schemes.rates import Scheme
from anollm_pipeline.findings.schemes.splits import find_splits
from anollm_pipeline.settings import FindingSettings

# How often each may be found among normal rows, in units of `alert_rate`. Bursts have this for each measure.
_DUPLICATES, _SPLITS, _BURSTS = 1.0, 0.15, 0.02
_HIGHEST_RATE = 0.02  # beyond it, a scheme would be no rarer than chance
_MANY = 3  # cases with one cause, from which they make one finding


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
        by_cause = defaultdict[int, list[Finding]](list)
        for scheme in found:
            finding = _finding(kind, scheme, ledger, batch)
            by_cause[finding.cause].append(finding)
        for alike in by_cause.values():
            yield from [_merged(alike)] if len(alike) >= _MANY else alike


def _merged(alike: list[Finding]) -> Finding:
    """Many cases with the same parties are one matter to take up with them."""
    worst = max(alike, key=lambda finding: (finding.priority, finding.reason))
    return worst._replace(
        reason=f"{worst.reason}. It is the worst of {len(alike):,} such cases",
        rows=np.unique(np.concatenate([finding.rows for finding in alike])),
        amount=math.fsum(finding.amount for finding in alike),
    )


def _finding(kind: str, scheme: Scheme, ledger: Ledger, batch: pd.DataFrame) -> Finding:
    rows = ledger.rows_of(scheme.payments)
    first = rows[batch["key"].to_numpy()[rows].argmin()]
    parties = {"pair": ["actor", "partner"], "": []}.get(scheme.party, [scheme.party])
    names = " with ".join(name for party in parties if (name := batch[f"{party}_name"].iloc[first]))
    reason = f"{names}: {scheme.reason}" if names else scheme.reason
    cause = int(
        joined(np.array([hash_of(scheme.cause)]), *(batch[party].to_numpy()[[first]] for party in parties))[0]
    )
    rank, size = float(priority(scheme.excess, scheme.amount, ledger.typical_amount)), abs(scheme.amount)
    return Finding(kind, reason, rows, scheme.amount, rank, cause, cause, size, 0, FAR * size)
