"""`anollm init`: add a table."""

from pathlib import Path
from typing import Any

import click

from anollm_pipeline.cli.options import reading_options
from anollm_pipeline.cli.projects import command, shown
from anollm_pipeline.cli.terminal import print_table, say
from anollm_pipeline.pipeline.intake.new_table import add_table
from anollm_pipeline.project import SourceSettings, is_url, project_file
from anollm_pipeline.sources import feeds


@click.command()
@click.argument("table")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option(
    "--key", metavar="COL", multiple=True, help="What identifies a row across files. May be repeated."
)
@click.option("--time", metavar="COL", help="When the event happened.")
@click.option("--label", metavar="COL", help="Known outcomes: true for an anomaly.")
@click.option("--preset", metavar="NAME", help="fast (the default), small or paper.")
@click.option("--url-env", metavar="NAME", help="The environment variable that holds a database's URL.")
@click.option("--database", metavar="FILE", help="A DuckDB file, relative to the project.")
@click.option("--normal-query", "--query", metavar="SQL", help="Selects the rows to learn from.")
@click.option("--incoming-query", metavar="SQL", help="Selects the rows to score.")
@click.option("--changed", metavar="COL", help="When a row was last written, to fetch only recent ones.")
@click.option("--incoming", metavar="PLACE", help="A folder, glob or URL with the files to score.")
@reading_options
@click.pass_obj
def init(
    folder: Path,
    table: str,
    files: tuple[str, ...],
    key: tuple[str, ...],
    time: str | None,
    label: str | None,
    preset: str | None,
    **options: Any,
) -> None:
    """Add a table, creating the project if need be.

    It learns from FILE..., which may be URLs such as s3://exports/audited, or from --normal-query.
    """
    options = {name: value for name, value in options.items() if value is not None}
    source = {name: options.pop(name) for name in SourceSettings.model_fields if name in options}
    if not files and "normal_query" not in source:
        raise click.UsageError("Give the files to learn from, or --normal-query.")
    if any(map(is_url, files)):
        if not all(map(is_url, files)):
            raise click.UsageError("Give either files or URLs to learn from.")
        source, files = {"normal": list(files)} | source, ()
    given = {
        "key": list(key),
        "time": time,
        "label": label,
        "files": options,
        "source": source,
        "model": {"preset": preset} if preset else None,
    }
    added, (columns, chosen) = add_table(
        project_file(folder), table, {k: v for k, v in given.items() if v}, list(map(Path, files))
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
    if added.settings.source.keys_query:
        say("Rows that are deleted from the database will be withdrawn. To keep them, remove keys_query.")
    if files:
        say(f"Copied the files to {shown(added.landing('normal'))}.")
    advice = "" if "incoming_query" in source else f"{feeds.advice(added, 'incoming', shown)} "
    say(f"{advice}To learn and score, run: {command(added.project)} run")
