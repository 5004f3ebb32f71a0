"""The interface of every detector: scikit-learn's conventions with PyOD's method names."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from anollm_pipeline.columns.schema import Schema, Typed, as_frame
from anollm_pipeline.detectors.manifest import Manifest, Report
from anollm_pipeline.detectors.split import ANOMALY, NORMAL, UNKNOWN, hold_out, row_hashes
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.settings import ModelSettings, Role

Rows: TypeAlias = pd.DataFrame | np.ndarray | Typed
REASON_TYPES = {
    "row": "int64",  # the row's position among those assessed
    "rank": "int64",
    "column_name": "str",
    "value": "str",
    "expected": "str",
    "contribution": "float64",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessment:
    """All that the warehouse stores about scored rows."""

    scores: pd.DataFrame  # by position: anomaly_score, _percentile, _flag and _reason, and priority
    reasons: pd.DataFrame  # each row's top columns, as in REASON_TYPES


class Detector(BaseEstimator, ABC):
    """Takes the settings of `ModelSettings` by name. `columns` overrides the roles that `fit` would draft."""

    schema_: Schema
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
        """A trained model no longer matches its settings, so it needs fitting again."""
        super().set_params(**params)
        self.__dict__.pop("calibration_", None)
        return self

    @property
    def settings(self) -> ModelSettings:
        return _settings({name: getattr(self, name) for name in ModelSettings.model_fields})

    @property
    def threshold_(self) -> float:
        return self.calibration_.threshold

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
            if column.role == "ignore" and name not in given:
                log.warning('Column "%s" is left out of the model: %s.', name, column.why)
        typed = schema.apply(frame)
        return self.fit_typed(schema, typed, labels, hold_out(row_hashes(typed.values), labels != ANOMALY))

    @abstractmethod
    def fit_typed(self, schema: Schema, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Self:
        """Train on the rows outside the mask `held_out`, then set `schema_`, `calibration_` and `report_`."""

    def decision_function(self, rows: Rows) -> np.ndarray:
        """A score for each row. Higher is odder."""
        return self._score(self._typed(rows))

    def predict(self, rows: Rows) -> np.ndarray:
        """1 for each row that is flagged at `alert_rate`, else 0."""
        scores = self.decision_function(rows)
        return self.calibration_.flag(scores).astype(int)

    def assess(self, rows: Rows) -> Assessment:
        """Scores, percentiles, flags and reasons in one pass."""
        scores, sentences, reasons = self._score_with_reasons(self._typed(rows))
        table = pd.DataFrame(
            {
                "anomaly_score": scores,
                "anomaly_percentile": self.calibration_.percentile(scores),
                "anomaly_flag": self.calibration_.flag(scores),
                "anomaly_reason": sentences,
                "priority": self.calibration_.priority(scores),
            }
        )
        return Assessment(table, reasons)

    def save(self, folder: str | Path) -> None:
        """Write the model to a folder, in formats that cannot run code when loaded."""
        check_is_fitted(self, "calibration_")
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # The manifest goes first and comes last, so that a half-written folder is not taken for a model.
        Manifest.remove(folder)
        self._save(folder)
        manifest = Manifest(
            settings=self.settings, columns=self.schema_, calibration=self.calibration_, report=self.report_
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
        try:
            detector._load(Path(folder))
        except FileNotFoundError as error:
            raise UserError(
                f"The model in {folder} is incomplete: {error}. Restore it, or retrain."
            ) from None
        return detector

    def _typed(self, rows: Rows) -> Typed:
        check_is_fitted(self, "calibration_")
        return rows if isinstance(rows, Typed) else self.schema_.apply(as_frame(rows, like=self.schema_))

    def _score_with_reasons(self, rows: Typed) -> tuple[np.ndarray, pd.Series, pd.DataFrame]:
        """The scores, a sentence for each row, and the sentences' parts. By default there are no reasons."""
        return self._score(rows), *no_reasons(len(rows))

    @abstractmethod
    def _score(self, rows: Typed) -> np.ndarray: ...

    @abstractmethod
    def _save(self, folder: Path) -> None: ...

    @abstractmethod
    def _load(self, folder: Path) -> None: ...


def no_reasons(rows: int) -> tuple[pd.Series, pd.DataFrame]:
    """A missing sentence for each row, and no parts."""
    parts = pd.DataFrame(columns=list(REASON_TYPES)).astype(REASON_TYPES)
    return pd.Series(index=range(rows), dtype="str"), parts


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
