"""Counts a batch's flagged rows by the kind of their finding."""

from collections.abc import Iterable

import numpy as np


def flags_by_kind(
    findings: Iterable[tuple[str, np.ndarray]], is_over: np.ndarray
) -> dict[str, tuple[int, int]]:
    """Each kind's rows, and how many of them score over the threshold, which `is_over` says of every row.

    `findings` gives the kind and the rows of each, worst first. A row counts once, for its worst finding.
    """
    counts, is_counted = dict[str, tuple[int, int]](), np.zeros(len(is_over), bool)
    for kind, rows in findings:
        if len(new := rows[~is_counted[rows]]):
            is_counted[new] = True
            flagged, over = counts.get(kind, (0, 0))
            counts[kind] = flagged + len(new), over + int(is_over[new].sum())
    return dict(sorted(counts.items(), key=lambda item: -item[1][0]))
