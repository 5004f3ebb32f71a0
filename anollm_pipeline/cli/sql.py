"""`anollm sql`: query the warehouse."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from anollm_pipeline.cli.projects import open_project
from anollm_pipeline.cli.terminal import print_table, say
from anollm_pipeline.errors import UserError


@click.command()
@click.argument("query")
@click.option("--out", type=click.Path(path_type=Path), help="Write the rows to a CSV or Parquet file.")
@click.pass_obj
def sql(folder: Path, query: str, out: Path | None) -> None:
    """Query the warehouse, as in "FROM expenses.scores LIMIT 5". A QUERY of - is read from stdin."""
    import duckdb

    from anollm_pipeline.pipeline.report.run_summary import count
    from anollm_pipeline.store import warehouse

    database = warehouse.database(open_project(folder))
    try:
        # A copy, since a client that opened the file for writing would lock us out. It holds only views.
        with (
            TemporaryDirectory() as scratch,
            duckdb.connect(shutil.copy(database, scratch), read_only=True) as db,
        ):
            rows = db.sql(sys.stdin.read() if query == "-" else query)
            if rows is None:  # a statement such as COPY
                return
            if not out:
                print_table(rows.columns, rows.fetchall())
                return
            result = rows.select("*").to_arrow_table()  # which tells apart a join's columns of one name
    except duckdb.Error as error:
        raise UserError(str(error)) from None
    from anollm_pipeline.files import write_file

    write_file(result, out)
    say(f"Wrote {count(len(result), 'row')} to {out}.")
