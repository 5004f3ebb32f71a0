"""The interface of every detector: scikit-learn's conventions with PyOD's method names."""

import copy
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import InputTags, Tags
from sklearn.utils.validation import check_is_fitted

from anollm_pipeline.columns.frames import has_names
from anollm_pipeline.columns.schema import NOT_LEARNED, Schema, Typed, as_frame
from anollm_pipeline.detectors.manifest import Manifest, Report
from anollm_pipeline.detectors.split import ANOMALY, CLEARED, NORMAL, UNKNOWN, hold_out, row_hashes
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.evidence.checks.format_1 import read_format_1_checks
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.evidence.reasons import no_parts, write_reasons
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.evidence.suspects import faults_in
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.changes.baseline import sample_of
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import entries_of
from anollm_pipeline.findings.finder import Finder
from anollm_pipeline.findings.history import History, past_of
from anollm_pipeline.findings.rules import check_rules, rule_table
from anollm_pipeline.settings import NEED_NO_TRAINING, ModelSettings, Role

Rows: TypeAlias = pd.DataFrame | np.ndarray | Typed
_Method = TypeVar("_Method", bound=Callable[..., Any])
_CHECKS = "checks.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """What a detector's own training gives."""

    scores: np.ndarray  # of normal rows, each by evidence that did not include it
    training_rows: int
    loss_curve: list[tuple[int, float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Assessment:
    """All that the warehouse stores about scored rows."""

    scores: pd.DataFrame  # with the rows' index: anomaly_score, _percentile, _flag and _reason, and priority
    reasons: pd.DataFrame  # each row's top columns, as in REASON_TYPES
    findings: pd.DataFrame  # as `Detector.findings` gives them

    @classmethod
    def of(
        cls, scored: Scored, found: Findings, calibration: Calibration, index: pd.Index | None = None
    ) -> "Assessment":
        columns = {
            "anomaly_score": scored.scores,
            "anomaly_percentile": calibration.percentile(scored.scores),
            "anomaly_flag": found.rows["anomaly_flag"].array,
            "anomaly_reason": found.rows["reason"].fillna(scored.sentences).array,
            "priority": found.rows["priority"].array,
        }
        return cls(pd.DataFrame(columns, index=index), scored.reasons, found.frame())


def _also_as_rows(method: _Method) -> _Method:
    """scikit-learn's methods call their rows X. They also take them as `rows`, as all the others do."""

    @wraps(method)
    def either(*arguments: Any, **named: Any) -> Any:
        alias = {"X": named.pop("rows")} if "rows" in named else {}
        return method(*arguments, **alias, **named)

    return cast(_Method, either)


class Detector(BaseEstimator, ABC):
    """Takes the settings of `ModelSettings` by name. `columns` overrides the roles that `fit` would draft."""

    schema_: Schema
    finding_columns_: FindingColumns
    checklist_: Checklist
    calibration_: Calibration
    suspects_: pd.DataFrame  # after `fit`: the position and the reason of each normal row that looks wrong
    history_: History | None  # a model of format 1 has none
    report_: Report
    _named = True  # whether the training rows had names for their columns

    def __init__(self, *, columns: Mapping[str, Role] | None = None, **settings: Any) -> None:
        _settings(settings)  # a mistake is reported where it was made
        self.columns = columns
        # None stands for "as the preset says", so that `set_params(preset=...)` changes what follows from it.
        for name in ModelSettings.model_fields:
            setattr(self, name, settings.get(name))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("columns", *ModelSettings.model_fields)}

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def set_params(self, **params: Any) -> Self:
        """A trained model no longer matches its settings, so it needs fitting again, but for a few of them."""
        super().set_params(**params)
        if params.keys() - set(NEED_NO_TRAINING):
            self.__dict__.pop("calibration_", None)
        return self

    @property
    def settings(self) -> ModelSettings:
        return _settings({name: getattr(self, name) for name in ModelSettings.model_fields})

    @property
    def threshold_(self) -> float:
        return self.calibration_.threshold(self.settings.alert_rate)

    @property
    def n_features_in_(self) -> int:
        """The columns that `fit` was given, with any that it left out of the model."""
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._named:
            raise AttributeError("feature_names_in_ is set only by training on columns that have names.")
        return np.array(list(self.schema_.columns), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "calibration_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(categorical=True, string=True, sparse=True, allow_nan=True)
        return tags

    @property
    def uses_context(self) -> bool:
        return self.settings.context and self.finding_columns_.time is not None

    @property
    def finder(self) -> Finder:
        drifting = self.checklist_.drifting
        categories = [
            n for n, role in self.schema_.features.items() if role == "category" and n not in drifting
        ]
        baseline = self.history_.baseline if self.history_ else None
        return Finder(self.settings, self.finding_columns_, categories, baseline, self.calibration_)

    @_also_as_rows
    def fit(
        self,
        X: pd.DataFrame | np.ndarray,
        y: ArrayLike | None = None,
        columns: Mapping[str, Role] | None = None,
    ) -> Self:
        """Learn from normal rows. In `y`, 1 is an anomaly, 0 is normal and -1 is unknown."""
        frame = as_frame(X)
        labels = _labels(y, len(frame))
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

    @_also_as_rows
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
        return self._fit(
            schema,
            rows,
            labels,
            held_out,
            lambda kept: self._train(rows.take(kept), labels[kept], held_out[kept]),
        )

    def _fit(
        self,
        schema: Schema,
        rows: Typed,
        labels: np.ndarray,
        held_out: np.ndarray,
        train: Callable[[np.ndarray], Trained],
    ) -> Self:
        """Every training passes through here. `train` gets a mask of the rows to use."""
        started, self.schema_ = time.perf_counter(), schema
        kept = self._study_history(rows, labels)
        trained = train(kept)
        self.calibration_ = Calibration.fit(trained.scores)
        self.report_ = Report(
            training_rows=trained.training_rows,
            held_out_rows=int(np.sum(held_out & kept & (labels != ANOMALY))),
            known_anomalies=int(np.sum(labels == ANOMALY)),
            suspect_rows=len(self.suspects_),
            seconds=time.perf_counter() - started,
            loss_curve=trained.loss_curve,
        )
        return self

    def _study_history(self, rows: Typed, labels: np.ndarray) -> np.ndarray:
        """Learn the checks and what findings need. Gives a mask without the normal rows that must not train."""
        schema, settings, positions = self.schema_, self.settings, np.flatnonzero(labels != ANOMALY)
        roles = {} if settings.preset == "paper" else schema.features
        faults = faults_in(Cells(rows.take(positions)), roles, labels[positions] == CLEARED)
        faults = faults.assign(row=positions[faults["row"]])
        kept = ~np.isin(np.arange(len(rows)), faults["row"])
        positions = positions[kept[positions]]
        normal = rows.take(positions)

        check_rules(settings.rules, rule_table(normal.take(slice(0))).schema)
        self.checklist_ = Checklist.fit(Cells(normal), schema.features | dict.fromkeys(schema.ids, "id"))
        drifting = self.checklist_.drifting
        self.finding_columns_ = FindingColumns.draft(schema, normal, settings, drifting)
        self.history_ = History.fit(schema, normal, self.finding_columns_, drifting)
        failures = self.checklist_.failures(Cells(normal), context=settings.context)
        suspects = pd.concat([faults, failures[["row", "clause"]].assign(row=positions[failures["row"]])])
        self.suspects_ = suspects.groupby("row")["clause"].agg("; ".join).rename("reason").reset_index()
        return kept

    @_also_as_rows
    def decision_function(self, X: Rows, earlier: Rows | None = None) -> np.ndarray:
        """A score for each row. Higher is odder.

        In a table with a time, the rows are one batch, and are judged beside each other and beside `earlier`: the
        rows that came between the history and them.
        """
        typed = self._typed(X)
        return self.score_typed(typed, self.context_of(typed, earlier), reasons=False).scores

    @_also_as_rows
    def predict(self, X: Rows, earlier: Rows | None = None) -> np.ndarray:
        """1 for each row that is in a finding, else 0."""
        return self._judge(X, earlier, reasons=False)[1].rows["anomaly_flag"].to_numpy(int)

    def findings(self, rows: Rows, earlier: Rows | None = None) -> pd.DataFrame:
        """What to review, worst first: kind, priority, reason, amount, and rows (a list of positions)."""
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

    def score_typed(self, rows: Typed, context: Counts | None = None, reasons: bool = True) -> Scored:
        """`context` sums up the earlier rows and the whole batch, these rows included. None is the model alone."""
        cells = Cells(rows)
        failures = self.checklist_.failures(cells, context=self.settings.context)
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
        threshold: float | None = None,
        table: pa.Table | None = None,
        reasons: bool = True,
    ) -> tuple[Scored, Findings]:
        """One whole batch, given the entries of the earlier rows. Rules read `table` in place of the rows."""
        finder, score = self.finder, partial(self.score_typed, context=context, reasons=reasons)
        scored, events = score(rows), finder.changes(sample_of(rows))
        marked, batch = finder.mark(rows, scored, score, events, table), entries_of(rows, finder.columns)
        past = (
            past_of(batch, self.history_.entries, earlier) if self.history_ and finder.finds_schemes else None
        )
        return scored, finder.findings(marked, batch, past, events, threshold)

    def _judge(self, rows: Rows, earlier: Rows | None, reasons: bool) -> tuple[Scored, Findings]:
        typed, before = self._typed(rows), self._typed(earlier) if _has_rows(earlier) else None
        entries = None if before is None else entries_of(before, self.finding_columns_)
        return self.judge(typed, self.context_of(typed, before), entries, reasons=reasons)

    def save(self, folder: str | Path) -> None:
        """Write the model to a folder, in formats that cannot run code when loaded."""
        check_is_fitted(self, "calibration_")
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # The manifest goes first and comes last, so that a half-written folder is not taken for a model.
        Manifest.remove(folder)
        self._save(folder)
        (folder / _CHECKS).write_text(self.checklist_.model_dump_json(), encoding="utf-8")
        if self.history_:
            self.history_.save(folder)
        manifest = Manifest(
            has_history=self.history_ is not None,
            named=self._named,
            settings=self.settings,
            columns=self.schema_,
            finding_columns=self.finding_columns_,
            calibration=self.calibration_,
            report=self.report_,
        )
        manifest.write(folder)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        manifest = Manifest.read(Path(folder))
        settings = manifest.settings.model_dump()
        if settings["device"] not in ("cpu", "auto"):  # the machine that scores may lack the one that trained
            from anollm_pipeline.model.device import can_compute

            settings["device"] = settings["device"] if can_compute(settings["device"]) else "auto"
        detector = cls(
            columns={name: column.role for name, column in manifest.columns.columns.items()}, **settings
        )
        detector.schema_, detector._named = manifest.columns, manifest.named
        detector.calibration_ = manifest.calibration
        detector.report_ = manifest.report
        detector.finding_columns_ = manifest.finding_columns
        try:
            detector._load(Path(folder), manifest.format_version)
            detector.history_ = History.load(Path(folder)) if manifest.has_history else None
            detector.checklist_ = (
                read_format_1_checks(Path(folder), as_published=manifest.settings.preset == "paper")
                if manifest.format_version == 1
                else Checklist.model_validate_json(Path(folder, _CHECKS).read_bytes())
            )
        except FileNotFoundError as error:
            raise UserError(
                f"The model in {folder} is incomplete: {error}. Restore it, or retrain."
            ) from None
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
    def _load(self, folder: Path, format_version: int) -> None: ...


def _has_rows(rows: Rows | None) -> TypeGuard[Rows]:
    return rows is not None and len(rows) > 0


def index_of(rows: Rows) -> pd.Index | None:
    return rows.index if isinstance(rows, pd.DataFrame) else None


def _settings(given: Mapping[str, Any]) -> ModelSettings:
    return ModelSettings.parse({name: value for name, value in given.items() if value is not None})


def _labels(y: ArrayLike | None, count: int) -> np.ndarray:
    if y is None:
        return np.full(count, NORMAL)
    labels = pd.Series(np.ravel(y), dtype=object).fillna(UNKNOWN)
    if len(labels) != count or not labels.isin([ANOMALY, NORMAL, UNKNOWN]).all():
        raise UserError(
            f"y needs one label for each of the {count} rows: 1 (anomaly), 0 (normal) or -1 (unknown)."
        )
    return labels.to_numpy(dtype=int)
