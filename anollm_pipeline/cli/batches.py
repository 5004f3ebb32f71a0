"""`anollm rescore` and `anollm drop`: look after a table's batches."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.run import run_table
from anollm_pipeline.cli.terminal import say


@click.command()
@click.argument("table")
@click.argument("batches", metavar="BATCH...", nargs=-1, required=True)
@click.pass_obj
def rescore(folder: Path, table: str, batches: tuple[str, ...]) -> None:
    """Score batches again with the live model. Name each by its id or its file."""
    from anollm_pipeline.pipeline.pending import scorable

    opened = open_table(folder, table)
    ids = list(dict.fromkeys(scorable(opened, name).id for name in batches))
    live = opened.ledger().live
    done = [batch for batch in ids if (scoring := opened.scoring(batch)) and scoring.model == live]
    for batch in done:
        say(f"{batch} already has its scores from {live}, the live model.")
    if len(done) < len(ids):
        run_table(opened, rescore=ids)


@click.command()
@click.argument("table")
@click.argument("batch")
@click.pass_obj
def drop(folder: Path, table: str, batch: str) -> None:
    """Remove a batch from every table and shard, for good. Name it by its id or its file."""
    from anollm_pipeline.pipeline.intake import drop as steps
    from anollm_pipeline.pipeline.report.run_summary import count
    from anollm_pipeline.pipeline.write_lock import writing

    with writing(open_table(folder, table)) as opened:
        dropped, models = steps.drop(opened, batch)
    say(f"Dropped {dropped.id} and its {count(dropped.rows, 'row')}. It will not be taken in again.")
    say(f"Its source, {dropped.file}, is yours and was left alone.")
    say(f"Models that learned from it: {', '.join(models) or 'none'}.")
    if opened.ledger().live in models:
        say(f"The live model is one of them. To replace it: {command(opened.project)} run {table} --retrain")
