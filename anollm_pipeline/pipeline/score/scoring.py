"""Scores batches with the live model. A batch's scores appear when their folder is renamed into place."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from anollm_pipeline.detectors.manifest import Manifest
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.score.chunk import Piece, Result, Task
from anollm_pipeline.pipeline.score.cluster import scorer
from anollm_pipeline.pipeline.score.drift import describe_drift
from anollm_pipeline.pipeline.score.repeats import Repeats
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.progress import track
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.records import Batch, DriftChecked, Scoring, now
from anollm_pipeline.store.scored_files import scores_writer
from anollm_pipeline.store.table import Table

_BARS = np.arange(-6, 9)  # of the histogram, in units of priority. The outer two are open-ended
_BACKLOG = 20  # batches, from which the fixed cost of each call to the model tells
_SHARED_ROWS = 10_000

log = logging.getLogger(__name__)


def score(table: Table, again: Iterable[str] = (), waiting: bool = True) -> Iterator[Scoring]:
    """Score the waiting batches and those named in `again`, yielding each once it is published."""
    named = {pending.scorable(table, name).id for name in again}
    typing, model = table.typing(), table.ledger().live
    if typing is None or model is None:
        return
    manifest = Manifest.read(table.layout.detector(model))
    wanted = named | {batch.id for batch in table.waiting() if waiting}
    asked = [
        batch
        for batch in table.stored("incoming")
        if batch.id in wanted and pending.needs_scoring(table, batch.id)
    ]
    notations = {batch.id: _notation(table, batch, model, manifest) for batch in asked}
    batches = [batch for batch in asked if notations[batch.id] is not None]
    if not batches:
        return
    layout, columns = table.layout, chunks.user_shape(typing)
    sizes = {batch.id: parquet.count_chunks(layout.derived.typed(batch.id)) for batch in batches}
    task = partial(
        Task, layout, model, typing, table.settings.files.aliases, now(), table.settings.alert_rate
    )
    checked = DriftChecked.read(layout.drift_check) or DriftChecked()  # a drop may have taken the newest
    first = max([checked.last, *(scoring.sequence for scoring in table.scorings())]) + 1
    with (
        scorer(table.settings.scheduler) as score_chunks,
        table.work.scratch() as scratch,
        sql.connect(spill=scratch) as db,
        track(f"Scoring {table.name}", sum(batch.rows for batch in batches)) as advance,
    ):
        repeats = _find_repeats(table, batches, db)
        results = chain.from_iterable(score_chunks(map(task, _grouped(batches, sizes, notations))))
        for sequence, batch in enumerate(batches, first):
            target = layout.derived.scored(batch.id)
            with table.work.folder(target) as folder:
                bars, causes = _write(folder, columns, islice(results, sizes[batch.id]), advance)
                if target.exists():
                    shutil.copyfile(target / "repeats.parquet", folder / "repeats.parquet")
                else:
                    repeats.write(batch, folder / "repeats.parquet")
                scoring = _summary(table, batch, model, manifest, folder, bars, causes).but(sequence=sequence)
                scoring.write(folder / "scoring.json")
            yield scoring


def _grouped(batches: list[Batch], sizes: dict[str, int], notations: dict[str, Any]) -> Iterator[list[Piece]]:
    """The chunks of each task. Only a backlog shares tasks, since company may move a score's last digits."""
    shared: list[Piece] = []
    rows, columns = 0, batches[0].columns
    for batch in batches:
        for chunk in range(sizes[batch.id]):
            rows += batch.rows
            joins = rows <= _SHARED_ROWS and not chunk and batch.columns == columns
            columns = batch.columns
            if shared and not (joins and len(batches) >= _BACKLOG):
                yield shared
                shared, rows = [], batch.rows
            shared.append(Piece(batch.id, chunk, notations[batch.id]))
    if shared:
        yield shared


def _notation(table: Table, batch: Batch, model: str, manifest: Manifest) -> Mapping[str, Any] | None:
    """None if the model cannot read the batch. It may be from before a change of columns or settings."""
    features, aliases = manifest.columns.features, table.settings.files.aliases
    present = headers.spelled(batch.columns, features, aliases)
    if missing := [name for name in features if name not in present]:
        log.warning('%s waits for a retrain: %s reads "%s", which it lacks.', batch.id, model, missing[0])
        return None
    try:
        return chunks.notation_of(table.layout, batch.id, manifest.columns, aliases)
    except UserError as error:
        log.warning("%s waits for a retrain, since %s cannot read it. %s", batch.id, model, error)
        return None


def _find_repeats(table: Table, batches: list[Batch], db: sql.Connection) -> Repeats:
    waiting = table.waiting()
    since = min((batch.seq for batch in batches if batch in waiting), default=np.iinfo(np.int64).max)
    repeats = Repeats(table, since, db)
    # A batch that was held comes late, and the newer ones must know of it before it shows.
    for batch in table.stored("incoming"):
        if batch.seq in repeats.found and (scoring := table.scoring(batch.id)):
            with table.work.folder(table.layout.derived.scored(batch.id), copy=True) as folder:
                repeats.write(batch, folder / "repeats.parquet")
                scoring.but(replaces_rows=True).write(folder / "scoring.json")
    return repeats


def _write(
    folder: Path, columns: shapes.Shape, results: Iterator[Result], advance: Callable[[float], None]
) -> tuple[np.ndarray, Counter[str]]:
    """Returns the rows in each bar of the histogram, and the flags that each column leads."""
    bars, causes = np.zeros(len(_BARS), dtype=int), Counter[str]()
    with (
        scores_writer(folder, columns) as write_scores,
        parquet.writer(folder / "reasons.parquet", shapes.REASONS) as reasons_file,
    ):
        for scores, reasons in results:
            write_scores(scores)
            reasons_file.write_table(reasons)
            bars += np.bincount(
                np.searchsorted(_BARS[1:], scores["_priority"].to_numpy()), minlength=len(_BARS)
            )
            causes.update(scores["_cause_column"].drop_null().to_pylist())
            advance(len(scores))
    return bars, causes


def _summary(
    table: Table,
    batch: Batch,
    model: str,
    manifest: Manifest,
    folder: Path,
    bars: np.ndarray,
    causes: Counter[str],
) -> Scoring:
    calibration = manifest.calibration
    threshold = calibration.threshold(table.settings.alert_rate)
    edges = threshold + _BARS * calibration.spread
    scoring = Scoring(
        batch=batch.id,
        model=model,
        scored_at=now(),
        rows=parquet.count_rows(folder / "scores.parquet"),
        flagged=parquet.count_rows(folder / "flagged.parquet"),
        threshold=threshold,
        alert_rate=table.settings.alert_rate,
        histogram=list(zip(edges.tolist(), bars.tolist(), strict=True)),
        replaces_rows=parquet.count_rows(folder / "repeats.parquet") > 0,
        causes=dict(causes.most_common()),
    )
    return scoring.but(drift=describe_drift(table, scoring, manifest, folder / "flagged.parquet"))
