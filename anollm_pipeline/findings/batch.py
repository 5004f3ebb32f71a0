"""All the findings of one batch, each given once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from anollm_pipeline.findings.finding import Finding
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.thresholds import Tail

# A finding is left out if one of these kinds has all of its rows and so explains them.
_EXPLAINED_BY = {
    "duplicate": ("split",),
    "split": ("change",),
    "burst": ("split", "duplicate", "change"),
    "row": ("split", "duplicate", "burst", "rule"),
    "check": ("rule",),
}
_MOST = 0.5  # of a burst's or a split's rows, which stand for all of them


@dataclass(frozen=True)
class Findings:
    found: list[Finding]  # worst first
    flagged: pd.DataFrame  # by position: priority, and a reason where the row's own will not do
    size: int  # the batch's rows
    tail: Tail
    threshold: float

    @classmethod
    def of(cls, found: list[Finding], marked: Marked, threshold: float) -> Findings:
        found = sorted(
            found, key=lambda finding: (-finding.priority, finding.kind, finding.cause, finding.reason)
        )
        own = _own_reasons(found, marked)
        found = _without_explained(found, len(marked.scores))

        flags = np.unique(np.concatenate([np.empty(0, int), *(finding.rows for finding in found)]))
        ranks, reasons = np.zeros(len(flags)), np.full(len(flags), None, object)
        for finding in reversed(found):
            places = np.searchsorted(flags, finding.rows)
            ranks[places] = finding.priority
            reasons[places] = None if finding.kind in ("row", "check") else finding.reason
        both = zip(map(own.get, flags.tolist()), reasons, strict=True)
        joined = pd.array([". ".join(filter(None, each)) or None for each in both], dtype="str")
        flagged = pd.DataFrame({"priority": ranks, "reason": joined}, index=flags)
        return cls(found, flagged, len(marked.scores), Tail.of(marked.ordinary_scores), threshold)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`flagged` for every row, with anomaly_flag."""
        rows = self.flagged.reindex(range(self.size))
        return rows.assign(anomaly_flag=rows["priority"].notna(), priority=rows["priority"].fillna(0))

    def frame(self) -> pd.DataFrame:
        """As `Detector.findings` gives them."""
        table = pd.DataFrame(self.found, columns=Finding._fields)[["kind", "priority", "reason", "amount"]]
        rows = pd.Series([sorted(finding.rows.tolist()) for finding in self.found], dtype=object)
        return table.astype({"kind": "str", "priority": float, "reason": "str", "amount": float}).assign(
            rows=rows
        )


def _own_reasons(found: list[Finding], marked: Marked) -> dict[int, str]:
    """By position, the sentences of the rows that are flagged for their own cells."""
    rows = np.concatenate([np.empty(0, int), *(each.rows for each in found if each.kind in ("row", "check"))])
    row, reason = marked.marks["row"].to_numpy(), marked.marks["reason"].to_numpy(na_value=None)
    is_own = marked.is_of("row", "check") & np.isin(row, rows)
    return dict(zip(row[is_own].tolist(), reason[is_own], strict=True))


def _without_explained(found: list[Finding], size: int) -> list[Finding]:
    """`found` is worst first. A row that is worse than the finding around it still stands apart, but for a rule's.

    From a rule's, it stands apart if it is `beyond_rules`, since a verdict on the rule says nothing of that.
    """
    for kind, others in _EXPLAINED_BY.items():
        around, meets_rule, kept = np.zeros(size), np.zeros(size, bool), []
        for finding in reversed(found):
            if finding.kind == "rule":
                meets_rule[finding.rows] = "rule" in others
            elif finding.kind in others and (finding.kind != "change" or finding.explains_schemes):
                around[finding.rows] = around[finding.rows].clip(finding.priority)
        for finding in found:
            rows = finding.rows
            if finding.kind != kind or not _is_explained(
                finding, np.where(meets_rule[rows] & (not finding.beyond_rules), np.inf, around[rows])
            ):
                kept.append(finding)
                if finding.kind == kind == "burst":  # a card's burst is often its merchant's too
                    around[finding.rows] = finding.priority
        found = kept
    return found


def _is_explained(finding: Finding, around: np.ndarray) -> bool:
    if finding.kind in ("row", "check"):
        return bool((around >= finding.priority).all())
    return bool((around > 0).mean() >= (1 if finding.kind == "duplicate" else _MOST))
