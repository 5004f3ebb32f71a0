"""Scores one batch into a folder: its chunks first, then its findings, and last the flags that those give."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.detectors.manifest import Manifest
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.thresholds import Tail
from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.score.chunk import Result, Task, with_settings
from anollm_pipeline.pipeline.score.context import Context
from anollm_pipeline.pipeline.score.drift import describe_drift
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import finding_files, parquet, shapes
from anollm_pipeline.store.records import Batch, Scoring, Typing, now
from anollm_pipeline.store.scored_files import scores_writer
from anollm_pipeline.store.table import Table

_TAIL = "tail.json"
_BARS = np.arange(-6, 9)  # of the histogram, in spreads from the threshold. The outer two are open-ended
_OF_CELLS = ("row", "check", "change")  # the kinds that say that rows are unlike the history


class BatchScorer:
    """For batches in their order of arrival, since each becomes context for the next."""

    def __init__(self, table: Table, typing: Typing, model: str, manifest: Manifest) -> None:
        self._table, self._model, self._manifest = table, model, manifest
        self._columns, settings = chunks.user_shape(typing), table.settings
        self._detector = with_settings(table.layout.detector(model), settings.untrained())
        self._finder, self._incoming = self._detector.finder, table.stored("incoming")
        self._task = partial(
            Task, table.layout, model, settings.untrained(), typing, settings.files.aliases, now()
        )
        self.context = Context(table, model, self._detector)

    def write(
        self,
        batch: Batch,
        notation: Mapping[str, Any],
        folder: Path,
        score_chunks: Callable[[Iterable[Task]], Iterator[Result]],
        advance: Callable[[float], None],
    ) -> Scoring:
        """Fill the folder, which has the batch's repeats, and return the record for it."""
        table, finder = self._table, self._finder
        threshold = finder.refitted(self._tails_before(batch))
        with table.work.scratch() as scratch:
            draft, counts = scratch / "scores.parquet", None
            if batch.rows:
                entries, sample = self.context.take_in(batch)
                if self._detector.uses_context:
                    self.context.counts.table.to_parquet(counts := scratch / "counts.parquet")
                events = finder.changes(sample)
                task = partial(self._task, batch.id, notation, counts, events)
                tasks = map(task, range(parquet.count_chunks(table.layout.derived.typed(batch.id))))
                marked = Marked.concat(self._write_chunks(score_chunks(tasks), folder, draft, advance))
                found = finder.findings(marked, entries, self.context.past(batch, entries), events, threshold)
                amounts = entries["amount"].to_numpy()
            else:
                self._write_chunks([], folder, draft, advance)
                found, amounts = (
                    Findings([], pd.DataFrame({"anomaly_flag": []}), Tail(), threshold),
                    np.empty(0),
                )
            edges = found.threshold + _BARS * finder.calibration.spread
            bars, causes, unlike = self._write_flags(found, draft, folder, edges)
        flags = np.flatnonzero(found.rows["anomaly_flag"])
        findings = [each._replace(rows=np.searchsorted(flags, each.rows)) for each in found.found]
        finding_files.write(folder, findings, amounts[flags])
        (folder / _TAIL).write_text(found.tail.model_dump_json(), encoding="utf-8")
        scoring = Scoring(
            batch=batch.id,
            model=self._model,
            scored_at=now(),
            rows=len(amounts),
            flagged=len(flags),
            threshold=found.threshold,
            alert_rate=table.settings.alert_rate,
            settings=pending.rules_mark(table),
            dropped=pending.dropped_before(table, batch.id) if self._detector.uses_context else None,
            histogram=list(zip(edges.tolist(), bars.tolist(), strict=True)),
            replaces_rows=parquet.count_rows(folder / "repeats.parquet") > 0,
            causes=dict(causes.most_common()),
        )
        return scoring.but(
            drift=describe_drift(table, scoring, self._manifest, folder / "flagged.parquet", unlike)
        )

    def _tails_before(self, batch: Batch) -> Iterator[Tail]:
        """Of the batches that this model scored, newest first. They are read only as far as they are needed."""
        for earlier in (each for each in reversed(self._incoming) if each.seq < batch.seq):
            scoring, file = (
                self._table.scoring(earlier.id),
                self._table.layout.derived.scored(earlier.id) / _TAIL,
            )
            if scoring and scoring.model != self._model:
                return
            if file.exists():
                yield Tail.model_validate_json(file.read_bytes())

    def _write_chunks(
        self, results: Iterable[Result], folder: Path, draft: Path, advance: Callable[[float], None]
    ) -> list[Marked]:
        """The reasons go to the batch's folder, and the scores to `draft`."""
        marked = []
        with (
            parquet.writer(draft, self._columns | shapes.SCORES) as scores,
            parquet.writer(folder / "reasons.parquet", shapes.REASONS) as reasons,
        ):
            for result in results:
                scores.write_table(result.scores)
                reasons.write_table(result.reasons)
                marked.append(result.marked)
                advance(len(result.scores))
        return marked

    def _write_flags(
        self, found: Findings, draft: Path, folder: Path, edges: np.ndarray
    ) -> tuple[np.ndarray, Counter[str], int]:
        """Returns the histogram, the flags that each column leads, and the rows flagged for their own cells."""
        is_unlike, changed = np.zeros(len(found.rows), bool), np.full(len(found.rows), None, object)
        for finding in reversed(found.found):
            if finding.kind in _OF_CELLS:
                is_unlike[finding.rows], changed[finding.rows] = True, finding.column
        bars, causes, end = np.zeros(len(edges), int), Counter[str](), 0
        with scores_writer(folder, self._columns) as write:
            for scores in parquet.chunks(draft):
                own, end = slice(end, end + len(scores)), end + len(scores)
                rows = _flagged(scores, found.rows[own], is_unlike[own], changed[own])
                write(parquet.table(self._columns | shapes.SCORES, rows, len(scores)))
                bars += np.bincount(np.searchsorted(edges[1:], scores["anomaly_score"]), minlength=len(bars))
                causes.update(rows["_cause_column"].drop_null().to_pylist())
        return bars, causes, int(is_unlike.sum())


def _flagged(
    scores: pa.Table, rows: pd.DataFrame, is_unlike: np.ndarray, changed: np.ndarray
) -> dict[str, pa.ChunkedArray]:
    """A row of a change has the changed column for its cause, and a row that is only in a scheme has none."""
    text = scores["anomaly_reason"].type
    column = pc.coalesce(pa.array(changed, text), scores["_cause_column"])
    is_own = is_unlike & pc.equal(column, scores["_cause_column"]).fill_null(False).to_numpy()
    return parquet.columns_of(scores) | {
        "anomaly_flag": pa.chunked_array([rows["anomaly_flag"].to_numpy()]),
        "anomaly_reason": pc.coalesce(pa.array(rows["reason"].array, text), scores["anomaly_reason"]),
        "_cause_column": pc.if_else(is_unlike, column, None),
        "_cause_value": pc.if_else(is_own, scores["_cause_value"], None),
    }
