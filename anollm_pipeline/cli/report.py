"""`anollm report`: a month on one page."""

from pathlib import Path
from typing import get_args

import click

from anollm_pipeline.cli.projects import open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.files.write import check_destination, replacing
from anollm_pipeline.pipeline.monthly.figures import Basis
from anollm_pipeline.pipeline.monthly.page import render


@click.command()
@click.argument("table")
@click.option("--month", metavar="YYYY-MM", help="[default: that of the newest batch]")
@click.option(
    "--by",
    "basis",
    type=click.Choice(get_args(Basis)),
    help="What puts a row in a month.  [default: arrival, or date for a month before the first batch]",
)
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The .html file to write.")
@click.pass_obj
def report(folder: Path, table: str, month: str | None, basis: Basis | None, out: Path) -> None:
    """Write a month's rows, findings, verdicts and failed nights as one HTML page."""
    check_destination(out, (".html", ".htm"))
    page = render(open_table(folder, table), month, basis)
    with replacing(out) as file:
        file.write(page.encode())
    say(f"Wrote {out}. Open it in a browser, which can also print it or save it as PDF.")
