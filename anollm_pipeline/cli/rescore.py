"""`anollm rescore`: score batches again."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import open_table
from anollm_pipeline.cli.run import run_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.pipeline import pending
from anollm_pipeline.store import headers


@click.command()
@click.argument("table")
@click.argument("batches", metavar="BATCH...", nargs=-1, required=True)
@click.pass_obj
def rescore(folder: Path, table: str, batches: tuple[str, ...]) -> None:
    """Score batches again with the live model. Name each by its id or its file."""
    opened = open_table(folder, table)
    ids = list(dict.fromkeys(pending.scorable(opened, name).id for name in batches))
    misread = {batch.id for batch in headers.misaliased(opened)}
    done = [b for b in ids if b not in misread and opened.scoring(b) and not pending.needs_scoring(opened, b)]
    for batch in done:
        say(f"{batch} already has its scores from {opened.ledger().live}, the live model.")
    if len(done) < len(ids):
        run_table(opened, rescore=ids)
