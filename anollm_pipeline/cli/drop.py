"""`anollm drop`: remove a batch."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.run import run_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.instance import tell_dagster
from anollm_pipeline.pipeline import purge
from anollm_pipeline.pipeline.publish.follow import publish_now
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.train.promotion import holding
from anollm_pipeline.store.drop import drop as drop_batch
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.write_lock import writing


@click.command()
@click.argument("table")
@click.argument("batch")
@click.pass_obj
def drop(folder: Path, table: str, batch: str) -> None:
    """Remove a batch for good, with the models and findings that quote it. Name it by its id or its file."""
    with writing(open_table(folder, table)) as opened:
        dropped, kept = drop_batch(opened, batch)
        say(f"Dropped {dropped.id} and its {count(dropped.rows, 'row')}. It will not be taken in again.")
        if kept:
            say(f"Later files brought {kept:,} of them too, and those stay as rows of their batches.")
        say(f"Its source, {dropped.file}, is yours and was left alone.")
        try:
            _purge(opened, dropped)
        finally:
            publish_now(opened)
            tell_dagster(opened)


def _purge(table: Table, dropped: Batch) -> None:
    """It finds its work in the warehouse, so the same command finishes what was cut short."""
    models = holding(table, [dropped])
    say(f"Models that learned from it: {', '.join(models) or 'none'}.")
    purge.make_way(table, dropped)
    try:
        if purge.needs_retrain(table, dropped) and table.ledger().live:
            say("Training a model without it.")
            run_table(table, retrain=True)
        if quoting := purge.quoting_batches(table, dropped):
            say(f"Scoring {count(len(quoting), 'batch')} again, whose findings may quote it.")
            run_table(table, rescore=quoting)
    except UserError as error:
        raise UserError(f"{error}\n{_unfinished(table, dropped)}") from None
    if table.ledger().live in models or purge.quoting_batches(table, dropped):
        raise UserError(_unfinished(table, dropped))
    purge.forget_reasons(table, dropped)
    if models:
        ending = "" if table.ledger().live else " No normal rows are left, so the table has no model."
        say(f"The models that learned from it are deleted.{ending}")


def _unfinished(table: Table, dropped: Batch) -> str:
    return (
        "The rows are gone, but the live model or some findings still quote them. Once the cause is mended: "
        f"{command(table.project)} drop {table.name} {dropped.id}"
    )
