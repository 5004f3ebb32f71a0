"""The names of findings and of what they claim. They are stored, so their formulas can never change.

A claim is what a finding says of one row: that it is odd, that it meets this rule, that it is a duplicate. A verdict
binds to a claim and to the row's version, so it outlasts a rescore and reaches no other finding of the row.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from anollm_pipeline.store.shapes import FINDING_PREFIX


def number(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]))


def finding_id(name: str, versions: bytes = b"") -> str:
    return FINDING_PREFIX + hashlib.sha256(name.encode() + versions).hexdigest()[:12]


def claims(topics: Sequence[str], owner: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, which are numbers. `owner` has the place in `topics` of each one's finding."""
    found = np.array(list(map(number, topics)), np.uint64)[owner] ^ rows
    # A row that is in two findings of one topic has a claim in each.
    return (found + pd.Series(found).groupby(found).cumcount().to_numpy(np.uint64)).view(np.int64)


def carried_over(fresh: list[str], members: pd.DataFrame, before: pd.DataFrame) -> list[str]:
    """Each finding takes the id of the earlier one with which it shares the most claims, or else its fresh one.

    `members` has `owner` and `_claim`, and `before` the `_finding` and `_claim` of the batch's last scoring.
    """
    shared = members.merge(before).groupby(["owner", "_finding"]).size()
    kept: dict[int, str] = {}
    taken: set[str] = set()
    for owner, finding in shared.sort_values(ascending=False, kind="stable").index:
        if owner not in kept and finding not in taken:
            kept[owner] = finding
            taken.add(finding)
    for owner, finding in enumerate(fresh):
        if owner not in kept:
            while finding in taken:
                finding = finding_id(finding)
            kept[owner] = finding
            taken.add(finding)
    return [kept[owner] for owner in range(len(fresh))]
