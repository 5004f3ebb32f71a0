"""`anollm publish`: bring the tables in the team's database up to date."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.instance import tell_dagster
from anollm_pipeline.pipeline.publish import publishing
from anollm_pipeline.pipeline.publish.status import ensure_status
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.store.write_lock import writing


@click.command()
@click.argument("table")
@click.option(
    "--all", "afresh", is_flag=True, help="Write every row again, as after someone has edited them."
)
@click.option(
    "--take-over", is_flag=True, help="Write to tables that another project made, which then stops."
)
@click.pass_obj
def publish(folder: Path, table: str, afresh: bool, take_over: bool) -> None:
    """Write what has changed to your database. Each run does so too."""
    opened = open_table(folder, table)
    if not opened.settings.publish:
        raise UserError(
            f"{table} is not set to publish. Add [tables.{table}.publish] to {opened.project.file.name}, with "
            "url_env, the environment variable that holds the database's URL."
        )
    if not opened.typing():
        raise UserError(f"{table} has no rows yet. Start with `anollm run`.")
    with writing(opened):
        written = publishing.publish(opened, afresh, take_over)
        tell_dagster(opened)
        names = ensure_status(opened).tables
    if written.transactions:
        say(
            f"Wrote {count(written.scores, 'score')}, {count(written.findings, 'finding')} and "
            f"{count(written.verdicts, 'verdict')}."
        )
    say(f"Up to date: {', '.join(names)}.")
