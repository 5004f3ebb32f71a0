"""AnoLLM: fine-tune a language model on normal rows, and score a row by how much it surprises the model.

After Tsai, Teng, Wallis and Ding, "AnoLLM: Large Language Models for Tabular Anomaly Detection", ICLR 2025.
"""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors.base import Detector, Rows
from anollm_pipeline.detectors.manifest import Report
from anollm_pipeline.detectors.split import ANOMALY
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.model.bins import Binner
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.reasons import by_column, explain_rows
from anollm_pipeline.model.rules import apply_rules
from anollm_pipeline.model.scorer import Evidence, Scorer, TrainingData
from anollm_pipeline.settings import Preset, Role

_BLOCK_CELLS = 120_000  # scored at a time, which bounds memory


class AnoLLM(Detector):
    """Learns a table's normal rows, then scores new ones and says why.

    >>> model = AnoLLM(preset="fast", random_state=0).fit(normal)
    >>> model.decision_function(rows), model.predict(rows), model.reasons(rows)

    Any field of `ModelSettings` can be given by name, and overrides the preset's.
    """

    binner_: Binner
    scorer_: Scorer

    def __init__(
        self, preset: Preset = "fast", *, columns: Mapping[str, Role] | None = None, **settings: Any
    ) -> None:
        super().__init__(columns=columns, preset=preset, **settings)

    def fit_typed(self, schema: Schema, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Self:
        binner = Binner.fit(rows.take(labels != ANOMALY), schema.features, self.settings)
        return self.fit_binned(schema, binner, binner.transform(rows), labels, held_out)

    def fit_binned(
        self,
        schema: Schema,
        binner: Binner,
        cells: pd.DataFrame,
        labels: np.ndarray,
        held_out: np.ndarray,
        checkpoints: Path | None = None,
    ) -> Self:
        """Train on rows that `binner` has binned, as the pipeline does from its shards."""
        started, settings = time.perf_counter(), self.settings
        cells = cells[[field.name for field in binner.fields]]
        known = labels == ANOMALY
        data = TrainingData(cells[~known & ~held_out], cells[~known & held_out], cells[known])
        folder = checkpoints or settings.checkpoints
        checkpoint = Checkpoint(Path(folder), settings, data.training) if folder else None
        self.scorer_, curve, normal_scores = self._scorer_type().learn(binner, settings, data, checkpoint)
        self.schema_, self.binner_ = schema, binner
        self.calibration_ = Calibration.fit(normal_scores, settings.alert_rate)
        self.report_ = Report(
            training_rows=len(data.training),
            held_out_rows=len(data.held_out),
            known_anomalies=len(data.anomalies),
            seconds=time.perf_counter() - started,
            loss_curve=curve,
        )
        return self

    def explain(self, rows: Rows) -> pd.DataFrame:
        """Each column's contribution to each row's score. A row adds up to its score."""
        blocks = [evidence.contributions for _, evidence in self._evidence(self._typed(rows))]
        starts, columns = by_column(self.binner_.fields, np.concatenate(blocks))
        names = [self.binner_.fields[start].column for start in starts]
        return pd.DataFrame(columns, columns=names, index=_index(rows))

    def reasons(self, rows: Rows) -> pd.Series:
        """A sentence for each row, which names its oddest cells and what the model expected there."""
        sentences = self._score_with_reasons(self._typed(rows))[1]
        return pd.Series(sentences.array, index=_index(rows), name="anomaly_reason")

    def embed(self, rows: Rows) -> np.ndarray:
        """The fine-tuned model's vector for each row."""
        blocks = self._blocks(self._typed(rows))
        return np.concatenate([self.scorer_.embed(self.binner_.transform(block)) for block in blocks])

    def _score(self, rows: Typed) -> np.ndarray:
        return np.concatenate([evidence.contributions.sum(1) for _, evidence in self._evidence(rows)])

    def _score_with_reasons(self, rows: Typed) -> tuple[np.ndarray, pd.Series, pd.DataFrame]:
        scores, sentences, reasons, start = [], [], [], 0
        for block, evidence in self._evidence(rows):
            block_sentences, block_reasons = explain_rows(self.binner_.fields, block, evidence)
            scores.append(evidence.contributions.sum(1))
            sentences.append(block_sentences)
            reasons.append(block_reasons.assign(row=block_reasons["row"] + start))
            start += len(block)
        return (
            np.concatenate(scores),
            pd.concat(sentences, ignore_index=True),
            pd.concat(reasons, ignore_index=True),
        )

    def _blocks(self, rows: Typed) -> Iterator[Typed]:
        size = max(_BLOCK_CELLS // len(self.binner_.fields), 1)
        if len(rows) <= size:
            yield rows
            return
        for start in range(0, len(rows), size):
            yield rows.take(slice(start, start + size))

    def _evidence(self, rows: Typed) -> Iterator[tuple[Typed, Evidence]]:
        as_published = self.settings.preset == "paper"
        for block in self._blocks(rows):
            cells = self.binner_.transform(block)
            evidence = self.scorer_.evidence(cells)
            apply_rules(evidence.contributions, self.binner_, block, cells, self.calibration_, as_published)
            yield block, evidence

    def _scorer_type(self) -> type[Scorer]:
        if (detector := self.settings.detector) != "anollm":
            raise UserError(
                f'AnoLLM is not "{detector}". Use make_detector or load_detector from anollm_pipeline.detectors.'
            )
        # Imported here because the paper's scorer needs transformers, which takes seconds to load.
        if self.settings.preset == "paper":
            from anollm_pipeline.model.paper.scorer import PaperScorer

            return PaperScorer
        from anollm_pipeline.model.network.scorer import NetworkScorer

        return NetworkScorer

    def _save(self, folder: Path) -> None:
        (folder / "bins.json").write_text(self.binner_.model_dump_json(), encoding="utf-8")
        self.scorer_.save(folder)

    def _load(self, folder: Path) -> None:
        scorer_type = self._scorer_type()
        self.binner_ = Binner.model_validate_json((folder / "bins.json").read_bytes())
        self.scorer_ = scorer_type.load(self.binner_, self.settings, folder)


def _index(rows: Rows) -> pd.Index | None:
    return rows.index if isinstance(rows, pd.DataFrame) else None
