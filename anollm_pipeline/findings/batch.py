"""All the findings of one batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.reasons import sentences_of
from anollm_pipeline.findings.finding import Finding
from anollm_pipeline.findings.folding import folded
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.thresholds import Tail

_SHOWN = {
    "kind": "str",
    "priority": float,
    "reason": "str",
    "amount": float,
    "rows": object,
    "subject": "str",
}


@dataclass(frozen=True)
class Findings:
    found: list[Finding]  # worst first, with those that are folded into others
    flagged: pd.DataFrame  # by position: priority, and a reason where the row's own will not do
    parts: pd.DataFrame  # of the marks
    scores: np.ndarray  # of all the batch's rows, as they were held against the threshold
    tail: Tail
    threshold: float

    @classmethod
    def of(cls, found: list[Finding], marked: Marked, threshold: float) -> Findings:
        found = sorted(
            found, key=lambda finding: (-finding.priority, finding.kind, finding.cause, finding.reason)
        )
        found, own = folded(found, len(marked.scores)), _own_reasons(found, marked)
        flags = np.unique(np.concatenate([np.empty(0, int), *(finding.rows for finding in found)]))
        ranks, reasons = np.zeros(len(flags)), np.full(len(flags), None, object)
        for finding in (each for each in reversed(found) if each.hosts is None):
            places = np.searchsorted(flags, finding.rows)
            ranks[places] = finding.priority
            reasons[places] = None if KINDS[finding.kind].is_per_row else finding.reason
        both = zip(map(own.get, flags.tolist()), reasons, strict=True)
        joined = pd.array([". ".join(filter(None, each)) or None for each in both], dtype="str")
        flagged = pd.DataFrame({"priority": ranks, "reason": joined}, index=flags)
        return cls(found, flagged, marked.parts, marked.scores, Tail.of(marked.ordinary_scores), threshold)

    @cached_property
    def shown(self) -> list[Finding]:
        return [finding for finding in self.found if finding.hosts is None]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`flagged` for every row, with anomaly_flag."""
        rows = self.flagged.reindex(range(len(self.scores)))
        return rows.assign(anomaly_flag=rows["priority"].notna(), priority=rows["priority"].fillna(0))

    def frame(self) -> pd.DataFrame:
        """As `Detector.findings` gives them."""
        return _frame(self.shown)

    def folded_frame(self) -> pd.DataFrame:
        """The others, each with the place in `frame` of the finding that shows its lead row."""
        places = np.cumsum([finding.hosts is None for finding in self.found], dtype=int) - 1
        hosts = [finding.hosts[0] for finding in self.found if finding.hosts is not None]
        return _frame([each for each in self.found if each.hosts is not None]).assign(
            folded_into=places[hosts]
        )


def _frame(found: list[Finding]) -> pd.DataFrame:
    columns = {name: [getattr(finding, name) for finding in found] for name in _SHOWN}
    columns["rows"] = [sorted(rows.tolist()) for rows in columns["rows"]]
    return pd.DataFrame({name: pd.Series(columns[name], dtype=dtype) for name, dtype in _SHOWN.items()})


def _own_reasons(found: list[Finding], marked: Marked) -> dict[int, str]:
    """By position, the sentences of the rows that are flagged for their own cells. A failed check's wins."""
    own = [each.members.marks for each in found if KINDS[each.kind].is_per_row]
    marks = np.unique(np.concatenate([np.empty(0, int), *own]))
    parts = marked.parts[marked.parts["mark"].isin(marks)]
    if parts.empty:
        return {}
    said = sentences_of(parts.assign(row=np.searchsorted(marks, parts["mark"])), len(marks))
    return dict(
        zip(marked.marks["row"].to_numpy()[marks].tolist(), said.to_numpy(na_value=None), strict=True)
    )
