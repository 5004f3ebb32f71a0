"""The interface of every detector: scikit-learn's conventions with PyOD's method names."""

import copy
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from anollm_pipeline.columns.frames import has_names
from anollm_pipeline.columns.schema import NOT_LEARNED, Schema, Typed, as_frame
from anollm_pipeline.detectors.assessment import Assessment
from anollm_pipeline.detectors.estimator import Estimator, also_as_rows, checked_labels
from anollm_pipeline.detectors.manifest import Manifest, Report
from anollm_pipeline.detectors.preparation import prepare
from anollm_pipeline.detectors.saved import Saved
from anollm_pipeline.detectors.split import ANOMALY, hold_out, row_hashes
from anollm_pipeline.evidence.checks.check import Failure
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.evidence.reasons import no_parts, write_reasons
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import entries_of
from anollm_pipeline.findings.finder import Finder, InMemory
from anollm_pipeline.findings.history import History
from anollm_pipeline.findings.thresholds import Tail
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.settings import Role

type Rows = pd.DataFrame | np.ndarray | Typed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """What a detector's own training gives."""

    scores: np.ndarray  # of normal rows, each by evidence that did not include it
    positions: np.ndarray  # of those rows, among the rows that it was given
    training_rows: int
    loss_curve: list[tuple[int, float, float]] = field(default_factory=list)


class Detector(Estimator, ABC):
    """A subclass supplies the scores. The checks, the threshold and the findings are the same for all."""

    finding_columns_: FindingColumns
    checklist_: Checklist
    suspects_: pd.DataFrame  # after `fit`: the position and the reason of each normal row that looks wrong
    history_: History | None  # a model of format 1 has none
    report_: Report

    @property
    def threshold_(self) -> float:
        """The score that `alert_rate` of normal rows pass. Findings ask less of a large amount, and more of a small."""
        return self.calibration_.threshold(self.settings.alert_rate)

    @property
    def uses_context(self) -> bool:
        return self.settings.context and self.finding_columns_.time is not None

    @property
    def learned_roles(self) -> dict[str, Role]:
        """Of the features, but for those whose next values will be new as a matter of course."""
        drifting = self.checklist_.drifting
        return {name: role for name, role in self.schema_.features.items() if name not in drifting}

    @property
    def _categories(self) -> list[str]:
        return [name for name, role in self.learned_roles.items() if role == "category"]

    @property
    def finder(self) -> Finder:
        baseline = self.history_.baseline if self.history_ else None
        return Finder(self.settings, self.finding_columns_, self._categories, baseline, self.calibration_)

    @also_as_rows
    def fit(
        self,
        X: pd.DataFrame | np.ndarray,
        y: ArrayLike | None = None,
        columns: Mapping[str, Role] | None = None,
    ) -> Self:
        """Learn from normal rows. In `y`, 1 is an anomaly, 0 is normal and -1 is unknown."""
        frame = as_frame(X)
        labels = checked_labels(y, len(frame))
        given = {**(self.columns or {}), **(columns or {})}
        schema = Schema.draft(frame, given)
        for name, column in schema.columns.items():
            if column.role in NOT_LEARNED and name not in given:
                log.warning('Column "%s" is left out of the model: %s.', name, column.why)
        typed = schema.apply(frame)
        self.fit_typed(schema, typed, labels, hold_out(row_hashes(typed.values), labels != ANOMALY))
        self._named = has_names(X)
        for name, why in self.checklist_.drifting.items():
            log.warning('Column "%s" is left out of the model: %s.', name, why)
        if suspects := len(self.suspects_):
            log.warning("%d of the normal rows look wrong themselves. They are in `suspects_`.", suspects)
        return self

    @also_as_rows
    def fit_predict(
        self,
        X: pd.DataFrame | np.ndarray,
        y: ArrayLike | None = None,
        columns: Mapping[str, Role] | None = None,
    ) -> np.ndarray:
        """Learn from rows that are mostly normal, and give 1 for each of them that is in a finding."""
        return self.fit(X, y, columns).predict(X)

    def fit_typed(self, schema: Schema, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Self:
        """Train on the rows outside the mask `held_out`, and calibrate on those in it."""

        def train(kept: np.ndarray) -> Trained:
            return self._train(rows.take(kept), labels[kept], held_out[kept])

        return self._fit(schema, rows, labels, held_out, train)

    def _fit(
        self,
        schema: Schema,
        rows: Typed,
        labels: np.ndarray,
        held_out: np.ndarray,
        train: Callable[[np.ndarray], Trained],
        faults: pd.DataFrame | None = None,
    ) -> Self:
        """Every training passes through here. `train` gets a mask of the rows to use."""
        started, self.schema_ = time.perf_counter(), schema
        prepared = prepare(schema, rows, labels, self.settings, faults)
        self.checklist_, self.suspects_ = prepared.checklist, prepared.suspects
        self.finding_columns_, self.history_ = prepared.finding_columns, prepared.history
        trained = train(prepared.kept)
        kept = rows.take(prepared.kept)
        amounts = np.where(labels[prepared.kept] == ANOMALY, np.nan, self.finding_columns_.amounts(kept))
        self.calibration_ = Calibration.with_stakes(
            trained.scores, trained.positions, kept, amounts, self._categories
        )
        self.report_ = Report(
            training_rows=trained.training_rows,
            held_out_rows=int(np.sum(held_out & prepared.kept & (labels != ANOMALY))),
            known_anomalies=int(np.sum(labels == ANOMALY)),
            suspect_rows=len(self.suspects_),
            seconds=time.perf_counter() - started,
            loss_curve=trained.loss_curve,
        )
        return self

    @also_as_rows
    def decision_function(self, X: Rows, earlier: Rows | None = None) -> np.ndarray:
        """A score for each row. Higher is odder.

        In a table with a time, the rows are one batch, and are judged beside each other and beside `earlier`: the
        rows that came between the history and them.
        """
        typed = self._typed(X)
        return self.score_typed(typed, self.context_of(typed, earlier), reasons=False).scores

    @also_as_rows
    def predict(self, X: Rows, earlier: Rows | None = None) -> np.ndarray:
        """1 for each row that is in a finding, else 0."""
        return self._judge(X, earlier, reasons=False)[1].rows["anomaly_flag"].to_numpy(int)

    def findings(self, rows: Rows, earlier: Rows | None = None) -> pd.DataFrame:
        """What to review, worst first: kind, priority, reason, amount, rows (a list of positions) and subject."""
        return self._judge(rows, earlier, reasons=True)[1].frame()

    def assess(self, rows: Rows, earlier: Rows | None = None) -> Assessment:
        """Scores, percentiles, flags, reasons and findings in one pass."""
        return Assessment.of(*self._judge(rows, earlier, reasons=True), self.calibration_, index_of(rows))

    def reasons(self, rows: Rows, earlier: Rows | None = None) -> pd.Series:
        """A sentence for each row: its oddest cells and what was expected there, or the finding that it is in."""
        return self.assess(rows, earlier).scores["anomaly_reason"]

    def summarize(self, rows: Typed) -> Counts:
        """What these rows add to the context of others."""
        return Counts.total([])

    def score_typed(
        self,
        rows: Typed,
        context: Counts | None = None,
        reasons: bool = True,
        breaks: list[Failure] | None = None,
    ) -> Scored:
        """`context` sums up the earlier rows and the whole batch, these rows included. None is the model alone.

        `breaks` is as for `Checklist.failures`.
        """
        cells = Cells(rows)
        failures = self.checklist_.failures(cells, self.settings.context, breaks)
        scores, parts = self._score(cells, failures, context, reasons)
        return Scored(scores, failures, *write_reasons(len(rows), failures, parts if reasons else no_parts()))

    def before_held_out_rows(self) -> Self:
        """The model as it was before it stored its held-out rows too, so that it can be tried on them."""
        return copy.copy(self)

    def context_of(self, rows: Typed, earlier: Rows | None = None) -> Counts | None:
        if not self.uses_context:
            return None
        return Counts.total(self.summarize(self._typed(each)) for each in (rows, earlier) if _has_rows(each))

    def judge(
        self,
        rows: Typed,
        context: Counts | None,
        earlier: pd.DataFrame | None,
        tails: Iterable[Tail] = (),
        table: pa.Table | None = None,
        reasons: bool = True,
    ) -> tuple[Scored, Findings]:
        """One whole batch, given the earlier rows' entries and tails. Rules read `table` in place of the rows."""
        finder, score = self.finder, partial(self.score_typed, context=context, reasons=reasons)
        scored, normal = score(rows), self.history_.entries if self.history_ else None
        return scored, finder.judge(InMemory(finder, rows, scored, score, normal, earlier, tails, table))

    def _judge(self, rows: Rows, earlier: Rows | None, reasons: bool) -> tuple[Scored, Findings]:
        typed, before = self._typed(rows), self._typed(earlier) if _has_rows(earlier) else None
        entries = None if before is None else entries_of(before, self.finding_columns_)
        return self.judge(typed, self.context_of(typed, before), entries, reasons=reasons)

    def save(self, folder: str | Path) -> None:
        """Write the model to a folder, in formats that cannot run code when loaded."""
        check_is_fitted(self, "calibration_")
        manifest = Manifest(
            has_history=self.history_ is not None,
            named=self._named,
            settings=self.settings,
            columns=self.schema_,
            finding_columns=self.finding_columns_,
            calibration=self.calibration_,
            report=self.report_,
        )
        Saved(manifest, self.checklist_, self.history_).write(Path(folder), self._save)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        with Saved.opened(Path(folder)) as (saved, files):
            manifest, detector = saved.manifest, cls(**saved.parameters())
            detector.schema_, detector._named = manifest.columns, manifest.named
            detector.calibration_, detector.report_ = manifest.calibration, manifest.report
            detector.finding_columns_ = manifest.finding_columns
            detector.checklist_, detector.history_ = saved.checklist, saved.history
            detector._load(files)
        return detector

    def _typed(self, rows: Rows) -> Typed:
        check_is_fitted(self, "calibration_")
        return rows if isinstance(rows, Typed) else self.schema_.apply(as_frame(rows, like=self.schema_))

    @abstractmethod
    def _train(self, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Trained: ...

    @abstractmethod
    def _score(
        self, rows: Cells, failures: pd.DataFrame, context: Counts | None, reasons: bool
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """The scores and, if `reasons` asks and the detector can, their top columns as in PART_TYPES."""

    @abstractmethod
    def _save(self, folder: Path) -> None: ...

    @abstractmethod
    def _load(self, folder: Path) -> None: ...


def _has_rows(rows: Rows | None) -> TypeGuard[Rows]:
    return rows is not None and len(rows) > 0


def index_of(rows: Rows) -> pd.Index | None:
    return rows.index if isinstance(rows, pd.DataFrame) else None
