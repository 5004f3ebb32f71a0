"""AnoLLM: fine-tune a language model on normal rows, and score a row by how much it surprises the model.

After Tsai, Teng, Wallis and Ding, "AnoLLM: Large Language Models for Tabular Anomaly Detection", ICLR 2025.
"""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors.base import Detector, Rows, Trained, index_of
from anollm_pipeline.detectors.split import ANOMALY
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.combiner import FAILED_CHECK
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.evidence.reasons import no_parts
from anollm_pipeline.model.bins import Binner
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.reasons import top_parts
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

    def fit_binned(
        self,
        schema: Schema,
        rows: Typed,
        binner: Binner,
        cells: pd.DataFrame,
        labels: np.ndarray,
        held_out: np.ndarray,
        checkpoints: Path | None = None,
        faults: pd.DataFrame | None = None,
    ) -> Self:
        """Train on `cells`, which `binner` made of `rows`, as the pipeline does from its shards."""

        def train(kept: np.ndarray) -> Trained:
            return self._train_binned(
                rows.take(kept), binner, cells[kept], labels[kept], held_out[kept], checkpoints
            )

        return self._fit(schema, rows, labels, held_out, train, faults)

    def explain(self, rows: Rows, earlier: Rows | None = None) -> pd.DataFrame:
        """Each column's contribution to each row's score. A row adds up to its score."""
        typed = self._typed(rows)
        cells = Cells(typed)
        failures = self.checklist_.failures(cells, context=self.settings.context)
        context = self.context_of(typed, earlier)
        blocks = [columns for _, _, _, columns in self._blocks(cells, failures, context)]
        return pd.DataFrame(np.concatenate(blocks), columns=self._columns, index=index_of(rows))

    def embed(self, rows: Rows) -> np.ndarray:
        """The fine-tuned model's vector for each row."""
        blocks = self._split(Cells(self._typed(rows)))
        return np.concatenate([self.scorer_.embed(self.binner_.transform(block.rows)) for _, block in blocks])

    def summarize(self, rows: Typed) -> Counts:
        return self.scorer_.summarize(Cells(rows))

    def before_held_out_rows(self) -> Self:
        model = copy.copy(self)
        model.scorer_ = self.scorer_.before_held_out_rows()
        return model

    def _train(self, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Trained:
        binner = Binner.fit(rows.take(labels != ANOMALY), self.schema_.features, self.settings)
        return self._train_binned(rows, binner, binner.transform(rows), labels, held_out, None)

    def _train_binned(
        self,
        rows: Typed,
        binner: Binner,
        cells: pd.DataFrame,
        labels: np.ndarray,
        held_out: np.ndarray,
        checkpoints: Path | None,
    ) -> Trained:
        settings, known = self.settings, labels == ANOMALY
        data = TrainingData(
            rows,
            cells[[field.name for field in binner.fields]],
            training=np.flatnonzero(~known & ~held_out),
            held_out=np.flatnonzero(~known & held_out),
            anomalies=np.flatnonzero(known),
            uses_context=self.uses_context,
        )
        folder = checkpoints or settings.checkpoints
        checkpoint = Checkpoint(Path(folder), settings, data.cells.iloc[data.training]) if folder else None
        self.scorer_, trained = self._scorer_type().learn(binner, settings, data, checkpoint)
        self.binner_ = binner
        return trained

    def _score(
        self, rows: Cells, failures: pd.DataFrame, context: Counts | None, reasons: bool
    ) -> tuple[np.ndarray, pd.DataFrame]:
        scores, parts = [], []
        for start, block, evidence, columns in self._blocks(rows, failures, context):
            scores.append(columns.sum(1))
            if reasons and len(block):
                found = top_parts(
                    self.binner_.fields, block, evidence, pd.DataFrame(columns, columns=self._columns)
                )
                parts.append(found.assign(row=found["row"] + start))
        return np.concatenate(scores), pd.concat(parts, ignore_index=True) if parts else no_parts()

    @property
    def _columns(self) -> list[str]:
        return [name for name, column in self.schema_.columns.items() if column.role != "ignore"]

    def _blocks(
        self, rows: Cells, failures: pd.DataFrame, context: Counts | None
    ) -> Iterator[tuple[int, Cells, Evidence, np.ndarray]]:
        """For each block: its first row's position, its rows, their evidence and its sums [rows, columns]."""
        scorer = self.scorer_ if context is None else self.scorer_.with_context(context)
        places = {name: place for place, name in enumerate(self._columns)}
        failed_rows = failed_columns = np.empty(0, dtype=int)
        # The paper's score is the language model's loss alone.
        if len(failures) and self.settings.preset != "paper":
            counted = failures[failures["adds_to_score"]]
            failed_rows = counted["row"].to_numpy()
            failed_columns = pd.Index(self._columns).get_indexer(counted["column_name"])
        for start, block in self._split(rows):
            evidence = scorer.evidence(block, self.binner_.transform(block.rows))
            columns = np.zeros((len(block), len(places)))
            for field, contributions in zip(self.binner_.fields, evidence.contributions.T, strict=True):
                place = places[field.column]
                if field.since is None:
                    columns[:, place] += contributions
                else:  # a gap with no start is the start's fault
                    blamed = np.where(block[field.since].isna(), places[field.since], place)
                    columns[np.arange(len(block)), blamed] += contributions
            mine = (start <= failed_rows) & (failed_rows < start + len(block))
            columns[failed_rows[mine] - start, failed_columns[mine]] += FAILED_CHECK
            yield start, block, evidence, columns

    def _split(self, rows: Cells) -> Iterator[tuple[int, Cells]]:
        size = max(_BLOCK_CELLS // len(self.binner_.fields), 1)
        if len(rows) <= size:
            yield 0, rows
            return
        for start in range(0, len(rows), size):
            yield start, rows.take(slice(start, start + size))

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

    def _load(self, folder: Path, format_version: int) -> None:
        scorer_type = self._scorer_type()
        self.binner_ = Binner.model_validate_json((folder / "bins.json").read_bytes())
        self.scorer_ = scorer_type.load(self.binner_, self.settings, folder, format_version)
