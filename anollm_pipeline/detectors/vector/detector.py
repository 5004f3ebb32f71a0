"""Any detector of the catalogue behind the product's interface: rows in, calibrated scores out."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.detectors.base import Detector, Trained
from anollm_pipeline.detectors.split import ANOMALY
from anollm_pipeline.detectors.vector.catalogue import CATALOGUE
from anollm_pipeline.detectors.vector.estimators import fit_estimator
from anollm_pipeline.detectors.vector.vectors import Vectoriser
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.reasons import no_parts
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts

if TYPE_CHECKING:
    from anollm_pipeline.detectors.anollm.detector import AnoLLM

_CHUNK = 20_000  # rows whose dense vectors are held at once
_SPACE, _ESTIMATOR, _LANGUAGE_MODEL = "vectors.json", "estimator.skops", "anollm"


class _Space(BaseModel, frozen=True):
    vectoriser: Vectoriser | None  # None where the language model makes the vectors


class VectorDetector(Detector):
    """Turns rows into vectors, and hands them to the detector that `detector` names."""

    estimator_: Any
    space_: _Space
    language_model_: AnoLLM

    def _train(self, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Trained:
        settings, is_anomaly = self.settings, labels == ANOMALY
        normal, anomalies = self._training_rows(is_anomaly, held_out)
        vectoriser = None
        if settings.vectors == "anollm":
            from anollm_pipeline.detectors.anollm.detector import AnoLLM

            self.language_model_ = AnoLLM(**settings.model_dump(exclude={"detector", "options"}))
            self.language_model_.fit_typed(self.schema_, rows, labels, held_out)
        else:
            vectoriser = Vectoriser.fit(rows.take(normal).values, self.learned_roles, settings)
        self.space_ = _Space(vectoriser=vectoriser)

        learned = np.concatenate([normal, anomalies])
        vectors = self._vectors(rows.take(np.concatenate([learned, np.flatnonzero(held_out)])))
        self.estimator_ = fit_estimator(settings, vectors[: len(learned)], is_anomaly[learned])
        return Trained(self._estimate(vectors[len(learned) :]), np.flatnonzero(held_out), len(normal))

    def _training_rows(self, is_anomaly: np.ndarray, held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the normal rows and of the anomalies that this detector learns from."""
        name = self.settings.detector
        if name not in CATALOGUE:
            raise UserError(
                f'"{name}" does not work on vectors. Set detector to one that does, such as "knn".'
            )
        entry = CATALOGUE[name]
        if is_anomaly.sum() < entry.min_anomalies:
            raise UserError(
                f'"{name}" learns from known anomalies. It needs at least {entry.min_anomalies}, and has '
                f'{is_anomaly.sum()}. Label some rows, or choose a detector that needs none, such as "knn".'
            )
        rng = np.random.default_rng(self.settings.random_state)

        def sample(mask: np.ndarray, most: int) -> np.ndarray:
            return np.sort(rng.permutation(np.flatnonzero(mask))[:most])

        normal = sample(~is_anomaly & ~held_out, entry.max_rows)
        return normal, sample(is_anomaly, entry.max_rows if entry.group == "labelled" else 0)

    def _score(
        self, rows: Cells, failures: pd.DataFrame, context: Counts | None, reasons: bool
    ) -> tuple[np.ndarray, pd.DataFrame]:
        scores = np.empty(len(rows))
        for chunk in (slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK)):
            scores[chunk] = self._estimate(self._vectors(rows.rows.take(chunk)))
        return scores, no_parts()

    def _vectors(self, rows: Typed) -> np.ndarray:
        if self.space_.vectoriser is None:
            return self.language_model_.embed(rows).astype(float)
        return self.space_.vectoriser.transform(rows.values)

    def _estimate(self, vectors: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # PyOD's, about its own internals
            scores = np.asarray(self.estimator_.decision_function(vectors), dtype=float)
        # Only a row that is far from everything makes a network overflow.
        return np.nan_to_num(scores, nan=1e30, posinf=1e30, neginf=-1e30)

    def _save(self, folder: Path) -> None:
        from anollm_pipeline.detectors.vector.storage import save_estimator

        (folder / _SPACE).write_text(self.space_.model_dump_json(), encoding="utf-8")
        save_estimator(self.estimator_, folder / _ESTIMATOR)
        if self.space_.vectoriser is None:
            self.language_model_.save(folder / _LANGUAGE_MODEL)

    def _load(self, folder: Path) -> None:
        from anollm_pipeline.detectors.vector.storage import load_estimator

        self.space_ = _Space.model_validate_json((folder / _SPACE).read_bytes())
        self.estimator_ = load_estimator(folder / _ESTIMATOR)
        if self.space_.vectoriser is None:
            from anollm_pipeline.detectors.anollm.detector import AnoLLM

            self.language_model_ = AnoLLM.load(folder / _LANGUAGE_MODEL)
