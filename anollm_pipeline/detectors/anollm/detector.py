"""AnoLLM: fine-tune a language model on normal rows, and score a row by how much it surprises the model.

After Tsai, Teng, Wallis and Ding, "AnoLLM: Large Language Models for Tabular Anomaly Detection", ICLR 2025.
"""

import copy
import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors.anollm.binning import fit_binner
from anollm_pipeline.detectors.anollm.reasons import top_parts
from anollm_pipeline.detectors.anollm.scorer import Evidence, Scorer, TrainingData
from anollm_pipeline.detectors.base import Detector, Rows, Trained, index_of
from anollm_pipeline.detectors.split import ANOMALY
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.combiner import FAILED_CHECK
from anollm_pipeline.evidence.reasons import no_parts
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.threads import in_threads
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.settings import Preset, Role

_BLOCK_CELLS = 120_000  # scored at a time, which bounds memory


class _Block(NamedTuple):
    start: int  # its first row's position
    rows: Cells
    evidence: Evidence
    sums: np.ndarray  # [rows, columns]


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

    @property
    def uses_context(self) -> bool:
        """A document's steps need the rows before them, even in a table with no time."""
        return super().uses_context or (self.settings.context and bool(self.binner_.sources))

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
            with_history = binner.with_history(rows.take(kept & (labels != ANOMALY)))
            return self._train_binned(
                rows.take(kept), with_history, cells[kept], labels[kept], held_out[kept], checkpoints
            )

        return self._fit(schema, rows, labels, held_out, train, faults)

    def explain(self, rows: Rows, earlier: Rows | None = None) -> pd.DataFrame:
        """Each column's contribution to each row's score. A row adds up to its score."""
        typed = self._typed(rows)
        cells = Cells(typed)
        failures = self.checklist_.failures(cells, context=self.settings.context)
        context = self.context_of(typed, earlier)
        blocks = self._each_block(lambda block: block.sums, cells, failures, context)
        return pd.DataFrame(np.concatenate(blocks), columns=self._columns, index=index_of(rows))

    def embed(self, rows: Rows) -> np.ndarray:
        """The fine-tuned model's vector for each row."""
        typed = self._typed(rows)
        binner = self.binner_.with_context(self.binner_.summarize(Cells(typed)))
        blocks = (binner.transform(typed.take(span)) for span in self._spans(len(typed)))
        return np.concatenate([self.scorer_.embed(block) for block in blocks])

    def summarize(self, rows: Typed) -> Counts:
        return self.scorer_.summarize(Cells(rows))

    def before_held_out_rows(self) -> Self:
        model = copy.copy(self)
        model.scorer_ = self.scorer_.before_held_out_rows()
        return model

    def _train(self, rows: Typed, labels: np.ndarray, held_out: np.ndarray) -> Trained:
        binner = fit_binner(self.schema_, rows.take(labels != ANOMALY), self.settings, self.finding_columns_)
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
        self.binner_ = binner
        data = TrainingData(
            rows,
            cells[binner.names],
            training=np.flatnonzero(~known & ~held_out),
            held_out=np.flatnonzero(~known & held_out),
            anomalies=np.flatnonzero(known),
            uses_context=self.uses_context,
        )
        folder = checkpoints or settings.checkpoints
        checkpoint = Checkpoint(Path(folder), settings, data.cells.iloc[data.training]) if folder else None
        self.scorer_, trained = self._scorer_type().learn(binner, settings, data, checkpoint)
        return trained

    def _score(
        self, rows: Cells, failures: pd.DataFrame, context: Counts | None, reasons: bool
    ) -> tuple[np.ndarray, pd.DataFrame]:
        def scored(block: _Block) -> tuple[np.ndarray, pd.DataFrame | None]:
            if not reasons or not len(block.rows):
                return block.sums.sum(1), None
            sums = pd.DataFrame(block.sums, columns=self._columns)
            found = top_parts(block.rows, block.evidence, sums)
            return block.sums.sum(1), found.assign(row=found["row"] + block.start)

        blocks = self._each_block(scored, rows, failures, context)
        parts = [found for _, found in blocks if found is not None]
        scores = np.concatenate([sums for sums, _ in blocks])
        return scores, pd.concat(parts, ignore_index=True) if parts else no_parts()

    @property
    def _columns(self) -> list[str]:
        return [name for name, column in self.schema_.columns.items() if column.role != "ignore"]

    def _each_block[Kept](
        self, keep: Callable[[_Block], Kept], rows: Cells, failures: pd.DataFrame, context: Counts | None
    ) -> list[Kept]:
        """What `keep` takes from each block of the rows, once that is scored."""
        scorer = self.scorer_ if context is None else self.scorer_.with_context(context)
        failed_rows = failed_columns = np.empty(0, dtype=int)
        # The paper's score is the language model's loss alone.
        if len(failures) and self.settings.preset != "paper":
            counted = failures[failures["adds_to_score"]]
            failed_rows = counted["row"].to_numpy()
            failed_columns = pd.Index(self._columns).get_indexer(counted["column_name"])

        def scored(span: slice) -> Kept:
            block = rows if span.stop - span.start == len(rows) else rows.take(span)
            evidence = scorer.evidence(block, scorer.binner.transform(block))
            sums = self._by_column(block, evidence)
            mine = (span.start <= failed_rows) & (failed_rows < span.stop)
            sums[failed_rows[mine] - span.start, failed_columns[mine]] += FAILED_CHECK
            return keep(_Block(span.start, block, evidence, sums))

        spans = self._spans(len(rows))
        return list(map(scored, spans)) if scorer.uses_all_cores else in_threads(scored, spans)

    def _by_column(self, rows: Cells, evidence: Evidence) -> np.ndarray:
        places = {name: place for place, name in enumerate(self._columns)}
        sums = np.zeros((len(rows), len(places)))
        for field, contributions in zip(evidence.fields, evidence.contributions.T, strict=True):
            place = places[field.column]
            if field.since is None:
                sums[:, place] += contributions
            else:  # a gap with no start is the start's fault
                blamed = np.where(rows[field.since].isna(), places[field.since], place)
                sums[np.arange(len(rows)), blamed] += contributions
        return sums

    def _spans(self, rows: int) -> list[slice]:
        """One block, or an even number of equal ones, so that two threads finish together."""
        count = math.ceil(rows / max(_BLOCK_CELLS // len(self.binner_.fields), 1))
        ends = np.linspace(0, rows, 1 + (1 if count < 2 else min(count + count % 2, rows))).astype(int)
        return [slice(start, stop) for start, stop in pairwise(ends.tolist())]

    def _scorer_type(self) -> type[Scorer]:
        if (detector := self.settings.detector) != "anollm":
            raise UserError(
                f'AnoLLM is not "{detector}". Use make_detector or load_detector from anollm_pipeline.detectors.'
            )
        # Imported here because the paper's scorer needs transformers, which takes seconds to load.
        if self.settings.preset == "paper":
            from anollm_pipeline.detectors.anollm.paper_scorer import PaperScorer

            return PaperScorer
        from anollm_pipeline.detectors.anollm.network_scorer import NetworkScorer

        return NetworkScorer

    def _save(self, folder: Path) -> None:
        self.binner_.save(folder)
        self.scorer_.save(folder)

    def _load(self, folder: Path) -> None:
        scorer_type = self._scorer_type()
        self.binner_ = Binner.load(folder)
        self.scorer_ = scorer_type.load(self.binner_, self.settings, folder)
