"""`anollm sql`: query the warehouse."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import duckdb

from anollm_pipeline import files
from anollm_pipeline.cli.projects import open_project
from anollm_pipeline.cli.terminal import print_table, say
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.project import Project
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.sql import retried


@click.command()
@click.argument("query")
@click.option(
    "--out", type=click.Path(path_type=Path), help="Write the rows to a .csv, .parquet or .xlsx file."
)
@click.pass_obj
def sql(folder: Path, query: str, out: Path | None) -> None:
    """Query the warehouse, as in "FROM expenses.scores LIMIT 5". A QUERY of - is read from stdin."""
    project = open_project(folder)
    try:
        result = _query(project, sys.stdin.read() if query == "-" else query, as_arrow=bool(out))
    except duckdb.Error as error:
        raise UserError(str(error)) from None
    if result is None:  # a statement such as COPY
        return
    if not out:
        print_table(*result)
        return
    files.write_file(result, out)
    say(f"Wrote {count(len(result), 'row')} to {out}.")


@retried
def _query(project: Project, query: str, as_arrow: bool) -> Any:
    """An Arrow table, or else the header and the rows."""
    with (
        TemporaryDirectory() as scratch,
        duckdb.connect(warehouse.copy_views(project, Path(scratch)), read_only=True) as db,
    ):
        if (rows := db.sql(query)) is None:
            return None
        # `select` tells apart a join's columns of one name.
        return rows.select("*").to_arrow_table() if as_arrow else (rows.columns, rows.fetchall())
