"""Removes a batch's rows from everything stored. The mark in its record is the commit; the rest follows."""

from pathlib import Path
from typing import NamedTuple

from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.layout import QUERY_KEYS
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table

_KEPT = {"batch.json", QUERY_KEYS}


class Dropped(NamedTuple):
    batch: Batch
    kept: int  # the rows that stay, since later files brought them too


def drop(table: Table, name: str) -> Dropped:
    batch = table.find_batch(name)
    table.update(batch.but(dropped=True, in_raw=False, held=None))
    before = sum(other.rows for other in table.stored())
    finish_drops(table)
    return Dropped(batch, sum(other.rows for other in table.stored()) - before)


def finish_drops(table: Table) -> None:
    """Remove what is left of dropped batches, and of those that a new reading of their file replaced."""
    layout, batches = table.layout, table.batches()
    replaced = {batch.replaces for batch in batches}
    for batch in batches:
        folder = layout.batch(batch.id)
        if batch.id in replaced:
            _remove_derived(table, batch)
            table.work.remove(folder)
        elif batch.dropped and (own := [path for path in folder.iterdir() if path.name not in _KEPT]):
            if layout.raw(batch.id) in own:
                from anollm_pipeline.store.inheritance import pass_on  # Arrow, which an idle run does without

                pass_on(table, batch)
            _remove_derived(table, batch)
            verdict_log.forget_reasons(table, batch.id)
            for path in own:  # last, since they are the sign that work is left
                table.work.remove(path)


def _remove_derived(table: Table, batch: Batch) -> None:
    layout = table.layout
    for path in (
        layout.derived.scored(batch.id),
        layout.derived.typed(batch.id),
        layout.checkpoints,
        layout.context,
    ):
        table.work.remove(path)
    of_models = [*layout.shards("").glob("*/*.parquet"), *layout.model("").glob("*/*.parquet")]
    for file in [*layout.training.glob("*.parquet"), *of_models]:
        _remove_rows(table, file, batch)
    plan = table.plan()
    if plan and batch.id in plan.learned_from and not table.ledger().decision(plan.model):
        table.work.remove(layout.model(plan.model))  # a candidate that must not go live now


def _remove_rows(table: Table, file: Path, batch: Batch) -> None:
    rows, own = sql.parquet([file]), f"_batch = {sql.text(batch.id)}"
    with sql.reader() as db:
        if db.sql(f"FROM {rows} WHERE {own} LIMIT 1").fetchall():
            with table.work.file(file) as draft:
                sql.write(db, f"FROM {rows} WHERE NOT {own}", draft)
