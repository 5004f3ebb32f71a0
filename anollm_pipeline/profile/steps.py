"""The steps before each row in its document.

An approval is an ordinary row, and so is a payment. A payment that follows a submission, with no approval
between them, is not.
"""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts, statistic
from anollm_pipeline.profile.timeline import Timeline, events, who_and_when

_SAMPLE_ROWS = 10_000
_ORDERED = 0.9  # the share of a document's rows that a column must tell apart, to give their order
_MOST_COLUMNS, _MOST_VALUES = 2, 500
_UNLISTED = ["(Blank)", "(Other)"]  # a folded value has no capitals


class Steps(BaseModel, frozen=True):
    column: str  # a category that says what the step is
    document: str
    order: str  # a line number, or the time
    labels: list[str]

    @classmethod
    def find(cls, normal: Cells, document: str, time: str | None, categories: Iterable[str]) -> list[Self]:
        """For the categories of few values that change most often from one row of a document to the next."""
        codes = pd.factorize(normal[document])[0]
        sample = normal.take((codes >= 0) & (codes % (len(normal) // _SAMPLE_ROWS + 1) == 0))
        if (order := _order_of(sample, document, time)) is None:
            return []
        who, when = who_and_when(sample, document, order)
        ordered = np.lexsort((when, who))
        follows = who[ordered][1:] == who[ordered][:-1]
        changes = {
            name: np.mean(np.diff(sample.labels(name).codes[ordered])[follows] != 0)
            for name in categories
            if name != order and len(normal.labels(name).distinct) <= _MOST_VALUES
        }
        best = sorted((name for name in changes if changes[name] > 0.5), key=lambda name: -changes[name])
        return [
            cls(column=name, document=document, order=order, labels=sorted(normal.labels(name).distinct))
            for name in best[:_MOST_COLUMNS]
        ]

    @property
    def statistic(self) -> int:
        return statistic("steps", self.column)

    def summarize(self, rows: Cells) -> Counts:
        """What happened is a position among the unlisted labels and then the others."""
        cells = rows.labels(self.column)
        what = cells.for_rows(pd.Index(self.labels).get_indexer(cells.distinct) + len(_UNLISTED), 0)
        return events(self.statistic, *who_and_when(rows, self.document, self.order), what)

    def before(self, rows: Cells, timelines: Sequence[Timeline]) -> dict[str, pd.Categorical]:
        """Missing at a document's start."""
        who, when = who_and_when(rows, self.document, self.order)
        labels, found = pd.Index([*_UNLISTED, *self.labels], dtype="str"), {}
        for name in "step before", "2 steps before":
            when, steps = _step_before(timelines, who, when)
            found[name] = pd.Categorical.from_codes(steps, labels)
        return found


def _step_before(
    timelines: Sequence[Timeline], who: np.ndarray, when: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When and what it was, or NaN and -1. Of two at one moment, it is the later timeline's."""
    latest, steps = np.full(len(who), -np.inf), np.full(len(who), -1)
    for timeline in timelines:
        moment, step = timeline.last(*timeline.places(who, when - np.inf, when))
        is_later = np.isfinite(moment) & (moment >= latest)
        latest, steps = np.where(is_later, moment, latest), np.where(is_later, step, steps)
    return np.where(steps < 0, np.nan, latest), steps


def _order_of(rows: Cells, document: str, time: str | None) -> str | None:
    """A line number, which starts alike in most documents, or else the time, if it tells a document's rows apart."""
    others = [name for name in (*rows.rows.values, *rows.rows.ids) if rows[name].dtype.kind != "M"]
    for name in [*others, time] if time else others:
        who, when = who_and_when(rows, document, name)
        lines = pd.DataFrame({"who": who, "when": when}).dropna().drop_duplicates()
        firsts = lines.groupby("who")["when"].min()
        is_ordered = len(lines) - len(firsts) >= _ORDERED * (len(rows) - len(np.unique(who))) > 0
        if is_ordered and (name == time or firsts.value_counts().iloc[0] > len(firsts) / 2):
            return name
    return None
