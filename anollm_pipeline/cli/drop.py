"""`anollm drop`: remove a batch."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.orchestration.instance import tell_dagster
from anollm_pipeline.pipeline.publish.follow import publish_now
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.store.drop import drop as drop_batch
from anollm_pipeline.store.write_lock import writing

_LISTED = 10


@click.command()
@click.argument("table")
@click.argument("batch")
@click.pass_obj
def drop(folder: Path, table: str, batch: str) -> None:
    """Remove a batch from every table and shard, for good. Name it by its id or its file."""
    with writing(open_table(folder, table)) as opened:
        dropped, kept, models = drop_batch(opened, batch)
        publish_now(opened)
        tell_dagster(opened)
        later = list(
            filter(None, (opened.scoring(b.id) for b in opened.stored("incoming") if b.seq > dropped.seq))
        )
    say(f"Dropped {dropped.id} and its {count(dropped.rows, 'row')}. It will not be taken in again.")
    if kept:
        say(f"Later files brought {kept:,} of them too, and those stay as rows of their batches.")
    if stale := [each for each in later if each.dropped is not None]:
        more = " ..." * (len(stale) > _LISTED)
        say(
            f"{count(len(stale), 'later batch')} had it for context. For findings without it: "
            f"{command(opened.project)} rescore {table} {' '.join(each.batch for each in stale[:_LISTED])}{more}"
        )
    say(f"Its source, {dropped.file}, is yours and was left alone.")
    say(f"Models that learned from it: {', '.join(models) or 'none'}.")
    if opened.ledger().live in models:
        say(f"The live model is one of them. To replace it: {command(opened.project)} run {table} --retrain")
