"""From a batch's scored rows to its findings, in three steps that the pipeline may run apart.

1. `changes` looks at a sample of the whole batch.
2. `mark` takes the rows a chunk at a time.
3. `findings` takes all the marks, and an entry for each row.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.changes.baseline import Baseline
from anollm_pipeline.findings.changes.departures import Departures, Event, find_changes
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import typical_amount
from anollm_pipeline.findings.grouping import group_marks
from anollm_pipeline.findings.marks import Marked, mark_rows
from anollm_pipeline.findings.rules import apply_rules, rule_table
from anollm_pipeline.findings.schemes import find_schemes
from anollm_pipeline.findings.thresholds import Tail, refitted, stretched
from anollm_pipeline.settings import FindingSettings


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
        return replace(scored, scores=scored.scores + self.calibration.lifts(self.columns.amounts(rows)))

    @property
    def finds_schemes(self) -> bool:
        return bool(self.settings.context and self.columns.time and self.columns.parties)

    @property
    def needs_every_entry(self) -> bool:
        """If not, `findings` can do with the entries of the marked rows, indexed by their positions."""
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

    def refitted(self, earlier: Iterable[Tail]) -> float:
        """The threshold for the batch that follows these, which are newest first."""
        tails = earlier if self.settings.context else []
        return refitted(self.threshold, self.calibration.spread, tails, self.settings.alert_rate)

    def findings(
        self,
        marked: Marked,
        batch: pd.DataFrame,
        past: pd.DataFrame | None,
        events: list[Event],
        threshold: float | None = None,
    ) -> Findings:
        """`batch` and `past` are entries. With no `past`, habits are learned from the batch itself."""
        known = self.baseline.sample.get(self.columns.amount) if self.baseline else None
        typical = typical_amount((batch["amount"] if known is None else known).to_numpy())
        bar = self.threshold if threshold is None else threshold
        # Held-out lines had the rest of their documents in training, so new documents score more widely.
        if self.settings.context and (self.columns.time or self.columns.document):
            scores, rate = marked.ordinary_scores, self.settings.alert_rate
            bar = max(bar, stretched(self.threshold, self.calibration, scores, rate))
        found = list(group_marks(marked, batch, events, bar, self.calibration.spread, typical, self.columns))
        if self.finds_schemes:
            found += find_schemes(batch, past, self.columns, self.settings, typical)
        return Findings.of(found, marked, bar)
