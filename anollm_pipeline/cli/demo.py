"""`anollm demo`: the whole pipeline on a synthetic expense table."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.queue import print_queue
from anollm_pipeline.cli.run import run_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.demo_data import expenses, schemes
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake.new_table import add_table, land
from anollm_pipeline.project import Project, SourceSettings, project_file
from anollm_pipeline.sources import feeds
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import SOURCES
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

_TABLE, _NORMAL, _INCOMING = "expenses", "synthetic-history.csv", "synthetic-new.csv"


@click.command()
@click.option("--preset", metavar="NAME", help="For a new table: fast (the default), small or paper.")
@click.pass_obj
def demo(folder: Path, preset: str | None) -> None:
    """Run the pipeline on a synthetic table of expenses, and print its findings."""
    normal, incoming, faults = expenses()
    more, planted = schemes(incoming, faults)
    incoming = pd.concat([incoming, more], ignore_index=True)
    file = project_file(folder)
    with TemporaryDirectory() as scratch:
        files = Path(scratch, _NORMAL), Path(scratch, _INCOMING)
        for rows, path in zip((normal, incoming), files, strict=True):
            rows.to_csv(path, index=False)
        if not file.exists() or _TABLE not in Project.load(file).tables:
            model = {"model": {"preset": preset}} if preset else {}
            add_table(file, _TABLE, {"key": ["expense_id"], "time": "spent_at"} | model, files[:1])
        table = open_table(folder, _TABLE)
        _refuse_real_table(table)
        land(table, "normal", files[:1])
        land(table, "incoming", files[1:])
    click.echo(
        f"Learning from {len(normal):,} synthetic expenses, then scoring {len(incoming):,} more, among which "
        f"{len(faults)} faults and {planted.nunique()} schemes are planted.",
        err=True,
    )
    run_table(table)
    say()
    print_queue(table, 25)
    say()
    _print_catch(table, faults, planted)
    say(f"To see the assets and the runs: {command(table.project)} ui")


def _refuse_real_table(table: Table) -> None:
    files = {batch.file for batch in table.batches()}
    files |= {arrival.name for source in SOURCES for arrival in feeds.listing(table, source)}
    if table.settings.source != SourceSettings() or (files and _NORMAL not in files):
        raise UserError(
            f'This project has a table "{_TABLE}" of its own, which synthetic rows would spoil. '
            "Run the demo in another folder: anollm --project DIR demo"
        )


def _print_catch(table: Table, faults: pd.Series, planted: pd.Series) -> None:
    views, batches = Views(table.layout), [b.seq for b in table.stored("incoming") if b.file == _INCOMING]
    with sql.connect() as db:
        found = db.sql(f"""
            SELECT expense_id, _finding FROM ({views.newest("flagged")})
            JOIN ({views.findings.shown_rows()}) USING (_row_id, _seq) WHERE list_contains({batches}, _seq)
        """).df()
    caught, exposed = (each.index.to_series().isin(found["expense_id"]) for each in (faults, planted))
    kinds = ", ".join(f"{kind} {own.sum()} of {len(own)}" for kind, own in caught.groupby(faults))
    say(f"Caught {caught.sum()} of {len(faults)} planted faults: {kinds}.")
    names = planted[exposed].unique()
    say(
        f"Found {len(names)} of {planted.nunique()} planted schemes{': ' * bool(len(names))}{', '.join(names)}."
    )
    is_planted = found["expense_id"].isin([*faults.index, *planted.index]).groupby(found["_finding"]).any()
    say(f"Findings with nothing planted: {(~is_planted).sum()}.")
