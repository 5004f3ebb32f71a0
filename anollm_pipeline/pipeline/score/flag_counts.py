"""Counts a batch's flagged rows by the kind of their finding."""

from collections.abc import Iterable

import numpy as np

from anollm_pipeline.findings.finding import Finding
from anollm_pipeline.findings.kinds import KINDS


def flags_by_kind(findings: Iterable[Finding], is_over: np.ndarray) -> dict[str, tuple[int, int]]:
    """Each kind's rows, and how many of them score over the threshold, which `is_over` says of every row.

    A row counts once, and first for a finding about its own cells, so those kinds add up to a drift's figure.
    """
    counts, is_counted = dict[str, tuple[int, int]](), np.zeros(len(is_over), bool)
    for finding in sorted(findings, key=lambda each: not KINDS[each.kind].teaches):
        kind, rows = finding.kind, finding.rows
        if len(new := rows[~is_counted[rows]]):
            is_counted[new] = True
            flagged, over = counts.get(kind, (0, 0))
            counts[kind] = flagged + len(new), over + int(is_over[new].sum())
    return dict(sorted(counts.items(), key=lambda item: -item[1][0]))
