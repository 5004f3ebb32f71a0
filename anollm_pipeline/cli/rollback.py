"""`anollm rollback`: make an earlier model live."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.orchestration.instance import tell_dagster
from anollm_pipeline.pipeline.train.promotion import roll_back
from anollm_pipeline.store.write_lock import writing


@click.command()
@click.argument("table")
@click.argument("model", required=False)
@click.option("--release", is_flag=True, help="Let retrains replace the live model again.")
@click.pass_obj
def rollback(folder: Path, table: str, model: str | None, release: bool) -> None:
    """Make an earlier model live, by default the one before, and hold it until --release."""
    with writing(open_table(folder, table)) as opened:
        ledger = roll_back(opened, model, release)
        tell_dagster(opened)
    if release:
        say(f"{ledger.live} is live, and the next retrain may replace it.")
    else:
        say(
            f"{ledger.live} is live, and stays so until: {command(opened.project)} rollback {table} --release"
        )
        say(f"Old scores stand. To redo some: {command(opened.project)} rescore {table} BATCH...")
