"""Scores batches with the live model. A batch's scores appear when their folder is renamed into place."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from anollm_pipeline.detectors.manifest import Manifest
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.score.batch import BatchScorer
from anollm_pipeline.pipeline.score.cluster import scorer
from anollm_pipeline.pipeline.score.repeats import Repeats
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.progress import track
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.records import Batch, DriftChecked, Scoring
from anollm_pipeline.store.table import Table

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
    scoring = BatchScorer(
        table, typing, model, manifest, {batch.id: notations[batch.id] for batch in batches}
    )
    # A drop may have taken the newest scoring.
    checked = DriftChecked.read(table.layout.drift_check) or DriftChecked()
    first = max([checked.last, *(each.sequence for each in table.scorings())]) + 1
    with (
        scorer(table.settings.scheduler) as score_chunks,
        table.work.scratch() as scratch,
        sql.connect(spill=scratch) as db,
        track(f"Scoring {table.name}", sum(batch.rows for batch in batches)) as advance,
    ):
        repeats = _find_repeats(table, batches, db)
        for sequence, batch in enumerate(batches, first):
            target = table.layout.derived.scored(batch.id)
            with table.work.folder(target) as folder:
                if target.exists():
                    shutil.copyfile(target / "repeats.parquet", folder / "repeats.parquet")
                else:
                    repeats.write(batch, folder / "repeats.parquet")
                record = scoring.write(batch, folder, score_chunks, advance)
                record = record.but(sequence=sequence)
                record.write(folder / "scoring.json")
            if batch is batches[-1]:
                scoring.context.save()
            yield record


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
    waiting = {batch.id for batch in table.waiting()}
    since = min((batch.seq for batch in batches if batch.id in waiting), default=np.iinfo(np.int64).max)
    repeats = Repeats(table, since, db)
    # A batch that was held comes late, and the newer ones must know of it before it shows.
    for batch in table.stored("incoming"):
        if batch.seq in repeats.found and (scoring := table.scoring(batch.id)):
            with table.work.folder(table.layout.derived.scored(batch.id), copy=True) as folder:
                repeats.write(batch, folder / "repeats.parquet")
                scoring.but(replaces_rows=True).write(folder / "scoring.json")
    return repeats
