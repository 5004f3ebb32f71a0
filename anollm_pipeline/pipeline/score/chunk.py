"""Scores a chunk. It takes paths and writes nothing, so any process that sees the warehouse can do it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.detectors import load_detector
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import parquet, shapes
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import Typing

Result = tuple[pa.Table, pa.Table]  # a chunk's rows of `scores` and of `reasons`


class Piece(NamedTuple):
    batch: str
    chunk: int
    notation: Mapping[str, Any]  # of the batch's file


@dataclass(frozen=True)
class Task:
    layout: Layout
    model: str
    typing: Typing
    aliases: dict[str, str]
    scored_at: datetime
    alert_rate: float
    chunks: list[Piece]  # small ones may come together


def score_chunk(task: Task) -> list[Result]:
    """One result for each of the task's chunks."""
    layout = task.layout
    detector = copy(loaded(layout.detector(task.model))).set_params(alert_rate=task.alert_rate)
    pieces = [parquet.read_chunk(layout.derived.typed(batch), chunk) for batch, chunk, _ in task.chunks]
    rows = [
        chunks.to_typed(
            parquet.read_chunk(layout.raw(batch), chunk), detector.schema_, notation, task.aliases
        )
        for batch, chunk, notation in task.chunks
    ]
    return _apart(_assess(task, detector, pa.concat_tables(pieces), Typed.concat(rows)), pieces)


def _apart(result: Result, pieces: list[pa.Table]) -> list[Result]:
    """The result for each of several small chunks, which are of different batches."""
    if len(pieces) == 1:
        return [result]
    scores, reasons = result
    own = (pc.field("_seq") == piece["_seq"][0] for piece in pieces)
    return [(scores.filter(rows), reasons.filter(rows)) for rows in own]


def _assess(task: Task, detector: Detector, stored: pa.Table, rows: Typed) -> Result:
    assessment = detector.assess(rows)
    figures, reasons = assessment.scores, assessment.reasons

    positions = reasons["row"].to_numpy()
    leading = (reasons["rank"].to_numpy() == 1) & figures["anomaly_flag"].to_numpy()[positions]
    causes = reasons[leading].set_index("row").reindex(np.arange(len(stored)))
    scores = parquet.columns_of(stored) | {name: figures[name] for name in figures if name in shapes.SCORES}
    scores |= {"_model": task.model, "_scored_at": task.scored_at, "_priority": figures["priority"]}
    scores |= {"_cause_column": causes["column_name"], "_cause_value": causes["value"]}
    origins = parquet.columns_of(stored.select(["_row_id", "_seq"]).take(positions))
    return (
        parquet.table(chunks.user_shape(task.typing) | shapes.SCORES, scores, len(stored)),
        parquet.table(shapes.REASONS, dict(reasons.items()) | origins | {"_model": task.model}, len(reasons)),
    )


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
