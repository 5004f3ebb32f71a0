"""Scores batches with the live model. A batch's scores appear when their folder is renamed into place."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from anollm_pipeline.detectors.manifest import Manifest
from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.score.chunk import Result, Task
from anollm_pipeline.pipeline.score.cluster import scorer
from anollm_pipeline.pipeline.score.drift import describe_drift
from anollm_pipeline.pipeline.score.repeats import Repeats
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.pipeline.typed.batches import type_batches
from anollm_pipeline.progress import track
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.records import Batch, Scoring, now
from anollm_pipeline.store.scored_files import scores_writer
from anollm_pipeline.store.table import Table

_BARS = np.arange(-6, 9)  # of the histogram, in units of priority. The outer two are open-ended
_BACKLOG = 20  # batches, from which the fixed cost of each call to the model tells
_SHARED_ROWS = 10_000

log = logging.getLogger(__name__)


def score(table: Table, again: Iterable[str] = (), waiting: bool = True) -> Iterator[Scoring]:
    """Score the waiting batches and those named in `again`, yielding each once it is published."""
    type_batches(table)
    named = {pending.scorable(table, name).id for name in again}
    typing, model = table.typing(), table.ledger().live
    if typing is None or model is None:
        return
    manifest = Manifest.read(table.layout.detector(model))
    wanted = named | {batch.id for batch in table.waiting() if waiting}
    batches = [b for b in table.stored("incoming") if b.id in wanted and _is_due(table, b, model, manifest)]
    if not batches:
        return
    layout, columns = table.layout, chunks.user_shape(typing)
    sizes = {batch.id: parquet.count_chunks(layout.derived.typed(batch.id)) for batch in batches}
    task = partial(Task, layout, model, typing, table.settings.files.aliases, now())
    with (
        scorer(table.settings.scheduler) as score_chunks,
        table.work.scratch() as scratch,
        sql.connect(spill=scratch) as db,
        track(f"Scoring {table.name}", sum(batch.rows for batch in batches)) as advance,
    ):
        repeats = _find_repeats(table, batches, db)
        results = chain.from_iterable(score_chunks(map(task, _grouped(batches, sizes))))
        for batch in batches:
            target = layout.derived.scored(batch.id)
            with table.work.folder(target) as folder:
                bars, causes = _write(folder, columns, islice(results, sizes[batch.id]), advance)
                if target.exists():
                    shutil.copyfile(target / "repeats.parquet", folder / "repeats.parquet")
                else:
                    repeats.write(batch, folder / "repeats.parquet")
                scoring = _summary(table, batch, model, manifest, folder, bars, causes)
                scoring.write(folder / "scoring.json")
            yield scoring


def _grouped(batches: list[Batch], sizes: dict[str, int]) -> Iterator[list[tuple[str, int]]]:
    """The chunks of each task. Only a backlog shares tasks, since company may move a score's last digits."""
    shared: list[tuple[str, int]] = []
    rows = 0
    for batch in batches:
        for chunk in range(sizes[batch.id]):
            rows += batch.rows
            if shared and (rows > _SHARED_ROWS or chunk or len(batches) < _BACKLOG):
                yield shared
                shared, rows = [], batch.rows
            shared.append((batch.id, chunk))
    if shared:
        yield shared


def _is_due(table: Table, batch: Batch, model: str, manifest: Manifest) -> bool:
    if (earlier := table.scoring(batch.id)) and earlier.model == model:
        return False
    features = manifest.columns.features
    present = headers.spelled(batch.columns, features, table.settings.files.aliases)
    if missing := [name for name in features if name not in present]:
        log.warning('%s waits for a retrain: %s reads "%s", which it lacks.', batch.id, model, missing[0])
    return not missing


def _find_repeats(table: Table, batches: list[Batch], db: sql.Connection) -> Repeats:
    waiting = table.waiting()
    since = min((batch.seq for batch in batches if batch in waiting), default=np.iinfo(np.int64).max)
    repeats = Repeats(table, since, db)
    # A batch that was held comes late, and the newer ones must know of it before it shows.
    for batch in table.stored("incoming"):
        if batch.seq in repeats.found and table.layout.derived.scored(batch.id).exists():
            with table.work.file(table.layout.derived.scored(batch.id) / "repeats.parquet") as draft:
                repeats.write(batch, draft)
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
    threshold = calibration.threshold(manifest.settings.alert_rate)
    edges = threshold + _BARS * calibration.spread
    scoring = Scoring(
        batch=batch.id,
        model=model,
        scored_at=now(),
        rows=parquet.count_rows(folder / "scores.parquet"),
        flagged=parquet.count_rows(folder / "flagged.parquet"),
        threshold=threshold,
        histogram=list(zip(edges.tolist(), bars.tolist(), strict=True)),
        causes=dict(causes.most_common()),
    )
    return scoring.but(drift=describe_drift(table, scoring, manifest, folder / "flagged.parquet"))
