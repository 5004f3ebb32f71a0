"""Removes a batch's rows from everything stored. The mark in its record is the commit; the rest follows."""

from pathlib import Path

from anollm_pipeline.sources import queries
from anollm_pipeline.store.records import Batch, now
from anollm_pipeline.store.table import Table

_KEPT = {"batch.json", queries.KEYS}


def drop(table: Table, name: str) -> tuple[Batch, list[str]]:
    """Returns the batch, and the models that learned from it."""
    batch = table.find_batch(name)
    table.update(batch.but(dropped=True, in_raw=False, held=None, changed_at=now()))
    finish_drops(table)
    models = [decision.model for decision in table.ledger().decisions]
    return batch, [model for model in models if batch.id in table.card(model).plan.learned_from]


def finish_drops(table: Table) -> None:
    layout = table.layout
    for batch in table.batches():
        own = [p for p in layout.batch(batch.id).iterdir() if p.name not in _KEPT] if batch.dropped else []
        if not own:
            continue
        for path in layout.derived.scored(batch.id), layout.derived.typed(batch.id), layout.checkpoints:
            table.work.remove(path)
        for file in [*layout.training.glob("*.parquet"), *layout.shards("").glob("*/*.parquet")]:
            _remove_rows(table, file, batch)
        plan = table.plan()
        if plan and batch.id in plan.learned_from and not table.ledger().decision(plan.model):
            table.work.remove(layout.model(plan.model))  # a candidate that must not go live now
        for path in own:  # last, since they are the sign that work is left
            table.work.remove(path)


def _remove_rows(table: Table, file: Path, batch: Batch) -> None:
    import pyarrow.compute as pc  # most runs have no drop to finish, and need no Arrow

    from anollm_pipeline.store import parquet

    rows = parquet.read(file)
    kept = rows.filter(pc.field("_batch") != batch.id)
    if len(kept) < len(rows):
        with table.work.file(file) as draft:
            parquet.write(draft, kept)
