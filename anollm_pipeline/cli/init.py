"""`anollm init`: add a table."""

from pathlib import Path
from typing import Any

import click

from anollm_pipeline.cli.options import reading_options
from anollm_pipeline.cli.projects import command, shown
from anollm_pipeline.cli.terminal import print_table, say
from anollm_pipeline.pipeline.intake.new_table import add_table
from anollm_pipeline.project import project_file


@click.command()
@click.argument("table")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--key", metavar="COL", multiple=True, help="What identifies a row across files. May be repeated."
)
@click.option("--time", metavar="COL", help="When the event happened.")
@click.option("--label", metavar="COL", help="Known outcomes: true for an anomaly.")
@click.option("--preset", metavar="NAME", help="fast (the default), small or paper.")
@reading_options
@click.pass_obj
def init(
    folder: Path,
    table: str,
    files: tuple[Path, ...],
    key: tuple[str, ...],
    time: str | None,
    label: str | None,
    preset: str | None,
    **reading: Any,
) -> None:
    """Add a table that learns from FILE..., creating the project if need be."""
    given = {
        "key": list(key),
        "time": time,
        "label": label,
        "files": {name: value for name, value in reading.items() if value is not None},
        "model": {"preset": preset} if preset else None,
    }
    added, (columns, chosen) = add_table(
        project_file(folder), table, {k: v for k, v in given.items() if v}, files
    )
    print_table(
        ["column", "role", "why"], [(name, column.role, column.why) for name, column in columns.items()]
    )
    say()
    say(f"Added {table} to {shown(added.project.file)}, where you can change these roles.")
    if described := chosen.describe():
        say(f"Findings go by {described}. To choose others, set them under [tables.{table}].")
    if not (chosen.time and chosen.parties):
        say(
            f"No column looks like the {'parties' if chosen.time else 'time'}, so no duplicates or bursts are sought."
        )
    if not key:
        say(
            "It has no key, so a corrected row will be a new row. If a column identifies a row across files, "
            f'set key = "COLUMN" under [tables.{table}] before the first run.'
        )
    say(f"Copied the files to {shown(added.landing('normal'))}.")
    say(f"Put files to score in {shown(added.landing('incoming'))}, then run: {command(added.project)} run")
