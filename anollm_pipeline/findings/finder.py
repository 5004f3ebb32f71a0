"""From a batch's scored rows to its findings. Python, the pipeline, `scan` and `backtest` all call `Finder.judge`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.changes.baseline import Baseline, sample_of
from anollm_pipeline.findings.changes.departures import Departures, Event, find_changes
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import entries_of, typical_amount
from anollm_pipeline.findings.grouping import group_marks
from anollm_pipeline.findings.history import past_of
from anollm_pipeline.findings.marks import Marked, mark_rows
from anollm_pipeline.findings.rules import apply_rules, rule_table
from anollm_pipeline.findings.schemes import find_schemes
from anollm_pipeline.findings.thresholds import Tail, refitted, stretched
from anollm_pipeline.settings import FindingSettings


class Judged(Protocol):
    """A batch, wherever its rows and its context lie. Its methods are called once each, in this order."""

    def sample(self) -> Typed | None:
        """From `sample_of`, to look for changes in. None if it is known to have none."""

    def marked(self, events: list[Event]) -> tuple[Marked, pd.DataFrame]:
        """What `Finder.mark` makes of all its rows, and their entries by position."""

    def tails(self) -> Iterable[Tail]:
        """Of the batches before it, newest first."""

    def past(self, entries: pd.DataFrame) -> pd.DataFrame | None:
        """From `past_of`. With None, habits are learned from the batch itself."""


@dataclass(frozen=True)
class Finder:
    settings: FindingSettings
    columns: FindingColumns
    categories: list[str]  # those that tell kinds of row apart
    baseline: Baseline | None  # a model of format 1 has none
    calibration: Calibration

    @cached_property
    def threshold(self) -> float:
        """For scores that are `lifted`, as all are in marks, tails and findings."""
        return self.calibration.lifted.threshold(self.settings.alert_rate)

    def lifted(self, rows: Typed, scored: Scored) -> Scored:
        """With each score raised by the money that its row has at stake."""
        stakes = self.calibration.dear_kinds.discounted(rows, self.columns.amounts(rows))
        return replace(scored, scores=scored.scores + self.calibration.lifts(stakes))

    @property
    def finds_schemes(self) -> bool:
        return bool(self.settings.context and self.columns.time and self.columns.parties)

    @property
    def needs_every_entry(self) -> bool:
        """If not, `judge` can do with the entries of the marked rows, indexed by their positions."""
        amount = self.columns.amount
        return self.finds_schemes or bool(amount and not (self.baseline and amount in self.baseline.sample))

    def changes(self, sample: Typed) -> list[Event]:
        """`sample` is from `sample_of`."""
        return find_changes(sample, self.baseline) if self.baseline and self.settings.context else []

    def mark(
        self,
        rows: Typed,
        scored: Scored,
        score: Callable[[Typed], Scored],
        events: list[Event],
        table: pa.Table | None = None,
    ) -> Marked:
        """`score` judges rows as it judged these. Rules read `table`, which may have more of the rows' columns."""
        rules = self.settings.rules
        hits = apply_rules(rules, rule_table(rows, table)) if rules else []
        departures = Departures.of(rows, events, self.baseline)
        scored, again = self.lifted(rows, scored), lambda some: self.lifted(some, score(some))
        return mark_rows(rows, scored, again, self.threshold, self.columns, self.categories, departures, hits)

    def judge(self, batch: Judged) -> Findings:
        """Changes are found first, since the rows of one are then judged on their other cells."""
        sample = batch.sample()
        events = [] if sample is None else self.changes(sample)
        marked, entries = batch.marked(events)
        tails = batch.tails() if self.settings.context else []
        bar = refitted(self.threshold, self.calibration.spread, tails, self.settings.alert_rate)
        if not len(marked.scores):
            return Findings.of([], marked, bar)
        known = self.baseline.sample.get(self.columns.amount) if self.baseline else None
        typical = typical_amount((entries["amount"] if known is None else known).to_numpy())
        # Held-out lines had the rest of their documents in training, so new documents score more widely.
        if self.settings.context and (self.columns.time or self.columns.document):
            scores, rate = marked.ordinary_scores, self.settings.alert_rate
            bar = max(bar, stretched(self.threshold, self.calibration, scores, rate))
        found = list(
            group_marks(marked, entries, events, bar, self.calibration.spread, typical, self.columns)
        )
        if self.finds_schemes:
            found += find_schemes(entries, batch.past(entries), self.columns, self.settings, typical)
        return Findings.of(found, marked, bar)


@dataclass(frozen=True)
class InMemory:
    """A batch that is scored already."""

    finder: Finder
    rows: Typed
    scored: Scored
    score: Callable[[Typed], Scored]  # judges rows as it judged these
    normal: pd.DataFrame | None = None  # the history's entries
    earlier: pd.DataFrame | None = None  # those of the batches since
    earlier_tails: Iterable[Tail] = ()
    table: pa.Table | None = None  # which rules read in place of the rows

    def sample(self) -> Typed:
        return sample_of(self.rows)

    def marked(self, events: list[Event]) -> tuple[Marked, pd.DataFrame]:
        marked = self.finder.mark(self.rows, self.scored, self.score, events, self.table)
        return marked, entries_of(self.rows, self.finder.columns)

    def tails(self) -> Iterable[Tail]:
        return self.earlier_tails

    def past(self, entries: pd.DataFrame) -> pd.DataFrame | None:
        return None if self.normal is None else past_of(entries, self.normal, self.earlier)
