"""Scores one batch into a folder: its chunks first, then its findings, and last the flags that those give."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.detectors.manifest import Manifest
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.changes.departures import Event
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.thresholds import Tail
from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.score.backlog import Backlog
from anollm_pipeline.pipeline.score.batch_checks import breaks_by_chunk
from anollm_pipeline.pipeline.score.chunk import Result, Task, with_settings
from anollm_pipeline.pipeline.score.context import Context
from anollm_pipeline.pipeline.score.drift import describe_drift
from anollm_pipeline.pipeline.score.flag_counts import flags_by_kind
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import finding_files, parquet, shapes
from anollm_pipeline.store.records import Batch, Scoring, Typing, now
from anollm_pipeline.store.scored_files import scores_writer
from anollm_pipeline.store.table import Table

_NO_ENTRIES = pd.DataFrame({"amount": []})
_TAIL = "tail.json"
_BARS = np.arange(-6, 9)  # of the histogram, in spreads from the threshold. The outer two are open-ended


class BatchScorer:
    """For batches in their order of arrival, since each becomes context for the next."""

    def __init__(
        self, table: Table, typing: Typing, model: str, manifest: Manifest, notations: Mapping[str, Any]
    ) -> None:
        """`notations` has one for each batch to come."""
        self._table, self._model, self._manifest = table, model, manifest
        self._columns, settings = chunks.user_shape(typing), table.settings
        self.detector = with_settings(table.layout.detector(model), settings.untrained())
        self._finder, self._incoming = self.detector.finder, table.stored("incoming")
        task = partial(Task, table.layout, model, settings.untrained(), typing, settings.files.aliases, now())
        self.task_of = lambda batch: task(batch.id, notations[batch.id], None, [], 0)
        here = [] if settings.scheduler else [batch for batch in self._incoming if batch.id in notations]
        self.backlog = Backlog(self.detector, here, notations, self.task_of)
        self._tails: dict[str, Tail] = {}  # of the batches that were scored just now
        self.context = Context(table, model, self.detector, notations)

    def write(
        self,
        batch: Batch,
        folder: Path,
        score_chunks: Callable[[Iterable[Task]], Iterator[Result]],
        advance: Callable[[float], None],
    ) -> Scoring:
        """Fill the folder, which has the batch's repeats, and return the record for it."""
        table, finder = self._table, self._finder
        with table.work.scratch() as scratch:
            stored = _Stored(self, batch, folder, scratch, score_chunks, advance)
            found = finder.judge(stored)
            edges = found.threshold + _BARS * finder.calibration.spread
            bars, causes, unlike = self._write_flags(found, stored.unflagged, folder, edges)
        finding_files.write(table, batch, self._model, folder, found, stored.compared_with)
        (folder / _TAIL).write_text(found.tail.model_dump_json(), encoding="utf-8")
        self._tails[batch.id] = found.tail
        scoring = Scoring(
            batch=batch.id,
            model=self._model,
            scored_at=now(),
            rows=len(found.scores),
            flagged=len(found.flagged),
            threshold=found.threshold,
            alert_rate=table.settings.alert_rate,
            settings=pending.rules_mark(table),
            dropped=pending.dropped_before(table, batch.id) if self.detector.uses_context else None,
            histogram=list(zip(edges.tolist(), bars.tolist(), strict=True)),
            replaces_rows=parquet.count_rows(folder / "repeats.parquet") > 1,
            causes=dict(causes.most_common()),
            kinds=flags_by_kind(found.shown, found.scores > found.threshold),
            unlike=unlike,
        )
        return scoring.but(
            drift=describe_drift(table, scoring, self._manifest, folder / "flagged.parquet", unlike)
        )

    def tails_before(self, batch: Batch) -> Iterator[Tail]:
        """Of the batches that this model scored, newest first. They are read only as far as they are needed."""
        for earlier in (each for each in reversed(self._incoming) if each.seq < batch.seq):
            if earlier.id in self._tails:
                yield self._tails[earlier.id]
                continue
            scoring, file = (
                self._table.scoring(earlier.id),
                self._table.layout.derived.scored(earlier.id) / _TAIL,
            )
            if scoring and scoring.model != self._model:
                return
            if file.exists():
                yield Tail.model_validate_json(file.read_bytes())

    def _write_flags(
        self, found: Findings, unflagged: list[Path], folder: Path, edges: np.ndarray
    ) -> tuple[np.ndarray, Counter[str], int]:
        """Returns the histogram, the flags that each column leads, and the rows flagged for their own cells."""
        flags, reasons = found.flagged.index.to_numpy(), pa.array(found.flagged["reason"].array, TEXT)
        is_unlike, changed = np.zeros(len(flags), bool), np.full(len(flags), None, object)
        for finding in reversed(found.shown):
            if (kind := KINDS[finding.kind]).teaches:
                places = np.searchsorted(flags, finding.rows)
                is_unlike[places], changed[places] = (
                    True,
                    None if kind.is_per_row else finding.parts[0].column_name,
                )
        of_flags = pa.table({"reason": reasons, "is_unlike": is_unlike, "changed": pa.array(changed, TEXT)})
        bars, causes, end = np.zeros(len(edges), int), Counter[str](), 0
        with scores_writer(folder, self._columns) as write:
            for file in unflagged:
                scores = feather.read_table(file, use_threads=False)
                positions, end = np.arange(end, end + len(scores)), end + len(scores)
                places = found.flagged.index.get_indexer(positions)
                rows = _flagged(scores, of_flags.take(pa.array(places, mask=places < 0)))
                write(parquet.table(self._columns | shapes.SCORES, rows, len(scores)))
                bars += np.bincount(np.searchsorted(edges[1:], scores["_lifted"]), minlength=len(bars))
                causes.update(rows["_cause_column"].drop_null().to_pylist())
        return bars, causes, int(is_unlike.sum())


@dataclass
class _Stored:
    """A stored batch, as `Finder.judge` takes it. Its chunks are scored on the way, and its reasons written."""

    scorer: BatchScorer
    batch: Batch
    folder: Path
    scratch: Path
    score_chunks: Callable[[Iterable[Task]], Iterator[Result]]
    advance: Callable[[float], None]
    unflagged: list[Path] = field(default_factory=list)  # the files in which the scores wait for their flags
    compared_with: pd.DataFrame | None = None
    _ready: list[Result] | None = None  # where no chunk is left to score
    _counts: Path | None = None

    def sample(self) -> Typed | None:
        result = self.scorer.backlog.result(self.batch) if self.batch.rows else None
        if result or not self.batch.rows:
            self._ready = [result] if result else []
            return None
        counts, sample = self.scorer.context.take_in(self.batch)
        if counts is not None:
            self._counts = self.scratch / "counts.parquet"
            counts.table.to_parquet(self._counts)
        return sample

    def marked(self, events: list[Event]) -> tuple[Marked, pd.DataFrame]:
        marked, entries, start = [], [], 0
        with parquet.writer(self.folder / "reasons.parquet", shapes.REASONS) as reasons:
            for result in self._results(events) if self._ready is None else self._ready:
                self.unflagged.append(self.scratch / f"{start}.arrow")
                feather.write_feather(result.scores, self.unflagged[-1])
                reasons.write_table(result.reasons)
                marked.append(result.marked)
                entries.append(result.entries.set_axis(result.entries.index + start))
                start += len(result.scores)
                self.advance(len(result.scores))
        return (Marked.concat(marked), pd.concat(entries)) if marked else (Marked.of_no_rows(), _NO_ENTRIES)

    def tails(self) -> Iterator[Tail]:
        return self.scorer.tails_before(self.batch)

    def past(self, entries: pd.DataFrame) -> pd.DataFrame | None:
        self.compared_with = self.scorer.context.past(self.batch, entries)
        return self.compared_with

    def _results(self, events: list[Event]) -> Iterator[Result]:
        task = replace(self.scorer.task_of(self.batch), events=events, context=self._counts)
        count = parquet.count_chunks(task.layout.derived.typed(self.batch.id))
        breaks = breaks_by_chunk(task, self.scorer.detector)
        return self.score_chunks(replace(task, chunk=n, breaks=breaks.get(n)) for n in range(count))


def _flagged(scores: pa.Table, flags: pa.Table) -> dict[str, pa.ChunkedArray]:
    """`flags` is null for a row with none.

    A row of a change has the changed column for its cause, and a row that is only in a scheme has none.
    """
    column, is_unlike = pc.coalesce(flags["changed"], scores["_cause_column"]), flags["is_unlike"]
    is_own = pc.and_(is_unlike, pc.equal(column, scores["_cause_column"]))
    return parquet.columns_of(scores) | {
        "anomaly_flag": is_unlike.is_valid(),
        "anomaly_reason": pc.coalesce(flags["reason"], scores["anomaly_reason"]),
        "_cause_column": pc.if_else(is_unlike, column, None),
        "_cause_value": pc.if_else(is_own, scores["_cause_value"], None),
    }
