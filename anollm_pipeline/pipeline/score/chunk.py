"""Scores a chunk. It takes paths and writes nothing, so any process that sees the warehouse can do it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.detectors import load_detector
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.evidence.checks.check import Failure
from anollm_pipeline.findings.changes.departures import Event
from anollm_pipeline.findings.entries import entries_of
from anollm_pipeline.findings.marks import Marked
from anollm_pipeline.findings.rules import rule_table
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.store import parquet, shapes
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import Typing


class Result(NamedTuple):
    scores: pa.Table  # with no flags yet, since those need the whole batch
    reasons: pa.Table
    marked: Marked
    entries: pd.DataFrame  # by position. Only those of the marked rows, if the findings need no others

    def part(self, start: int, end: int) -> Result:
        """Of some rows, which are a whole batch."""
        entries = self.entries.loc[start : end - 1]
        return Result(
            self.scores[start:end],
            self.reasons.filter(pc.equal(self.reasons["_seq"], self.scores["_seq"][start])),
            self.marked.within(start, end),
            entries.set_axis(entries.index - start),
        )


@dataclass(frozen=True)
class Task:
    layout: Layout
    model: str
    settings: dict[str, Any]  # the table's own, of those that need no training
    typing: Typing
    aliases: dict[str, str]
    scored_at: datetime
    batch: str
    notation: Mapping[str, Any]  # of the batch's file
    context: Path | None  # a file of the counts that its rows are scored with
    events: list[Event]  # the batch's changes
    chunk: int
    breaks: list[Failure] | None = None  # of the checks of a whole batch, if the batch has other chunks


def score_chunk(task: Task) -> Result:
    layout = task.layout
    detector = with_settings(layout.detector(task.model), task.settings)
    stored = parquet.read_chunk(layout.derived.typed(task.batch), task.chunk)
    raw = parquet.read_chunk(layout.raw(task.batch), task.chunk)
    return score_rows(
        task, detector, chunks.to_typed(raw, detector.schema_, task.notation, task.aliases), stored, raw
    )


def score_rows(task: Task, detector: Detector, rows: Typed, stored: pa.Table, raw: pa.Table) -> Result:
    """`stored` has the same rows as the warehouse types them, and `raw` as they came."""
    score = partial(
        detector.score_typed, context=Counts(pd.read_parquet(task.context)) if task.context else None
    )
    scored, shape = score(rows, breaks=task.breaks), chunks.user_shape(task.typing)
    finder, cells = detector.finder, stored.select(list(shape))
    if finder.settings.rules and (times := chunks.ignored_times(task.typing)).columns:
        notation = chunks.notation_of(task.layout, task.batch, times, task.aliases)
        cells = rule_table(chunks.to_typed(raw, times, notation, task.aliases), cells)
    marked = finder.mark(rows, scored, score, task.events, cells)
    wanted = np.arange(len(rows)) if finder.needs_every_entry else np.unique(marked.marks["row"])

    reasons = scored.reasons
    leading = reasons[reasons["rank"] == 1].set_index("row").reindex(np.arange(len(stored)))
    scores = parquet.columns_of(stored) | {
        "anomaly_score": scored.scores,
        "_lifted": finder.lifted(rows, scored).scores,  # for the histogram. It is not stored
        "anomaly_percentile": detector.calibration_.percentile(scored.scores),
        "anomaly_reason": scored.sentences,
        "_model": task.model,
        "_scored_at": task.scored_at,
        "_cause_column": leading["column_name"],
        "_cause_value": leading["value"],
    }
    origins = parquet.columns_of(stored.select(["_row_id", "_seq"]).take(reasons["row"].to_numpy()))
    return Result(
        parquet.table(shape | shapes.SCORES | {"_lifted": "DOUBLE"}, scores, len(stored)),
        parquet.table(shapes.REASONS, dict(reasons.items()) | origins | {"_model": task.model}, len(reasons)),
        marked,
        entries_of(rows.take(wanted), finder.columns).set_axis(wanted),
    )


def with_settings(folder: Path, settings: dict[str, Any]) -> Detector:
    return copy(loaded(folder)).set_params(**settings)


def loaded(folder: Path) -> Detector:
    """A saved detector, loaded once for each process."""
    try:
        return _load(folder, folder.stat().st_mtime_ns)
    except Exception as error:
        cause = f" {error}" if isinstance(error, UserError) else f" It fails with {type(error).__name__}."
        raise UserError(
            f"The model {folder.parent.name} cannot be loaded.{cause} To replace it: anollm run --retrain"
        ) from None


@lru_cache(maxsize=1)
def _load(folder: Path, written_at: int) -> Detector:
    return load_detector(folder)
