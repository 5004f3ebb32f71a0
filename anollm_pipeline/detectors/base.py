"""The interface of every detector: scikit-learn's conventions with PyOD's method names."""

import copy
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from anollm_pipeline.columns.schema import NOT_LEARNED, Schema, Typed, as_frame
from anollm_pipeline.detectors.manifest import Manifest, Report
from anollm_pipeline.detectors.split import ANOMALY, NORMAL, UNKNOWN, hold_out, row_hashes
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.evidence.checks.format_1 import read_format_1_checks
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.evidence.reasons import write_reasons
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.settings import ModelSettings, Role

Rows: TypeAlias = pd.DataFrame | np.ndarray | Typed
_CHECKS = "checks.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """What a detector's own training gives."""

    scores: np.ndarray  # of normal rows, each by evidence that did not include it
    training_rows: int
    loss_curve: list[tuple[int, float, float]] = field(default_factory=list)
    suspects: np.ndarray = field(default_factory=lambda: np.arange(0))  # positions of rows that look wrong


@dataclass(frozen=True)
class Scored:
    """What counts against some rows, before any threshold."""

    scores: np.ndarray
    failures: pd.DataFrame  # the failed checks, as in FAILURE_TYPES
    sentences: pd.Series | None = None
    reasons: pd.DataFrame | None = None  # each row's top columns, as in REASON_TYPES

    @property
    def failed(self) -> np.ndarray:
        return np.bincount(self.failures["row"], minlength=len(self.scores)) > 0


@dataclass(frozen=True)
class Assessment:
    """All that the warehouse stores about scored rows."""

    scores: pd.DataFrame  # with the rows' index: anomaly_score, _percentile, _flag and _reason, and priority
    reasons: pd.DataFrame  # each row's top columns, as in REASON_TYPES


class Detector(BaseEstimator, ABC):
    """Takes the settings of `ModelSettings` by name. `columns` overrides the roles that `fit` would draft."""

    schema_: Schema
    finding_columns_: FindingColumns
    checklist_: Checklist
    calibration_: Calibration
    report_: Report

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
        """A trained model no longer matches its settings, so it needs fitting again, but for `alert_rate`."""
        super().set_params(**params)
        if params.keys() - {"alert_rate"}:
            self.__dict__.pop("calibration_", None)
        return self

    @property
    def settings(self) -> ModelSettings:
        return _settings({name: getattr(self, name) for name in ModelSettings.model_fields})

    @property
    def threshold_(self) -> float:
        return self.calibration_.threshold(self.settings.alert_rate)

    @property
    def uses_context(self) -> bool:
        return self.settings.context and self.finding_columns_.time is not None

    def fit(
        self,
        rows: pd.DataFrame | np.ndarray,
        y: ArrayLike | None = None,
        columns: Mapping[str, Role] | None = None,
    ) -> Self:
        """Learn from normal rows. In `y`, 1 is an anomaly, 0 is normal and -1 is unknown."""
        frame = as_frame(rows)
        labels = _labels(y, len(frame))
        given = {**(self.columns or {}), **(columns or {})}
        schema = Schema.draft(frame, given)
        for name, column in schema.columns.items():
            if column.role in NOT_LEARNED and name not in given:
                log.warning('Column "%s" is left out of the model: %s.', name, column.why)
        typed = schema.apply(frame)
        return self.fit_typed(schema, typed, labels, hold_out(row_hashes(typed.values), labels != ANOMALY))

    def fit_typed(self, schema: Schema, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Self:
        """Train on the rows outside the mask `held_out`, and calibrate on those in it."""
        return self._fit(schema, rows, labels, held_out, partial(self._train, rows, labels, held_out))

    def _fit(
        self,
        schema: Schema,
        rows: Typed,
        labels: np.ndarray,
        held_out: np.ndarray,
        train: Callable[[], Trained],
    ) -> Self:
        """Every training passes through here."""
        started, normal = time.perf_counter(), rows.take(labels != ANOMALY)
        self.schema_ = schema
        self.finding_columns_ = FindingColumns.draft(schema, normal, self.settings)
        self.checklist_ = Checklist.fit(Cells(normal), schema.features | dict.fromkeys(schema.ids, "id"))
        for name, why in self.checklist_.drifting.items():
            log.info('Column "%s" is checked, but not learned: %s.', name, why)
        trained = train()
        self.calibration_ = Calibration.fit(trained.scores)
        self.report_ = Report(
            training_rows=trained.training_rows,
            held_out_rows=int(np.sum(held_out & (labels != ANOMALY))),
            known_anomalies=len(rows) - len(normal),
            seconds=time.perf_counter() - started,
            loss_curve=trained.loss_curve,
        )
        return self

    def decision_function(self, rows: Rows) -> np.ndarray:
        """A score for each row. Higher is odder."""
        return self._scored(rows, reasons=False).scores

    def predict(self, rows: Rows) -> np.ndarray:
        """1 for each row whose score is flagged at `alert_rate` or that fails a check, else 0."""
        return self._flags(self._scored(rows, reasons=False)).astype(int)

    def assess(self, rows: Rows) -> Assessment:
        """Scores, percentiles, flags and reasons in one pass."""
        scored = self._scored(rows, reasons=True)
        assert scored.sentences is not None and scored.reasons is not None
        priority = self.calibration_.priority(scored.scores, self.settings.alert_rate)
        columns = {
            "anomaly_score": scored.scores,
            "anomaly_percentile": self.calibration_.percentile(scored.scores),
            "anomaly_flag": self._flags(scored),
            "anomaly_reason": scored.sentences.array,
            "priority": np.where(scored.failed, priority.clip(min=0.05), priority),
        }
        return Assessment(pd.DataFrame(columns, index=index_of(rows)), scored.reasons)

    def reasons(self, rows: Rows) -> pd.Series:
        """A sentence for each row, which names its oddest cells and what was expected there."""
        return self.assess(rows).scores["anomaly_reason"]

    def summarize(self, rows: Typed) -> Counts:
        """What these rows add to the context of others."""
        return Counts.total([])

    def score_typed(self, rows: Typed, context: Counts | None = None, reasons: bool = True) -> Scored:
        """`context` sums up the earlier rows and the whole batch, these rows included. None is the model alone."""
        cells = Cells(rows)
        failures = self.checklist_.failures(cells, context=self.settings.context)
        scores, parts = self._score(cells, failures, context, reasons)
        return Scored(scores, failures, *(write_reasons(len(rows), failures, parts) if reasons else ()))

    def before_held_out_rows(self) -> Self:
        """The model as it was before it stored its held-out rows too, so that it can be tried on them."""
        return copy.copy(self)

    def _scored(self, rows: Rows, reasons: bool) -> Scored:
        typed = self._typed(rows)
        return self.score_typed(typed, self.own_context(typed), reasons)

    def own_context(self, rows: Typed) -> Counts | None:
        return self.summarize(rows) if self.uses_context else None

    def _flags(self, scored: Scored) -> np.ndarray:
        return (scored.scores > self.threshold_) | scored.failed

    def save(self, folder: str | Path) -> None:
        """Write the model to a folder, in formats that cannot run code when loaded."""
        check_is_fitted(self, "calibration_")
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # The manifest goes first and comes last, so that a half-written folder is not taken for a model.
        Manifest.remove(folder)
        self._save(folder)
        (folder / _CHECKS).write_text(self.checklist_.model_dump_json(), encoding="utf-8")
        manifest = Manifest(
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
        if settings["device"] != "cpu":  # the machine that scores may have no GPU
            settings["device"] = "auto"
        detector = cls(
            columns={name: column.role for name, column in manifest.columns.columns.items()}, **settings
        )
        detector.schema_ = manifest.columns
        detector.calibration_ = manifest.calibration
        detector.report_ = manifest.report
        detector.finding_columns_ = manifest.finding_columns
        try:
            detector._load(Path(folder), manifest.format_version)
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
