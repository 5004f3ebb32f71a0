"""`anollm queue`: the findings that await a verdict."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.queue import Line, read_queue
from anollm_pipeline.settings import KINDS
from anollm_pipeline.store.table import Table

_INDENT = " " * 10
_CELL_WIDTH = 40


@click.command()
@click.argument("table")
@click.option(
    "--limit", type=click.IntRange(1), default=50, show_default=True, help="How many findings to show."
)
@click.option(
    "--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Show only findings of this kind."
)
@click.pass_obj
def queue(folder: Path, table: str, limit: int, kinds: tuple[str, ...]) -> None:
    """Show the findings that await a verdict, worst first, each with the telling cells of one of its rows."""
    print_queue(open_table(folder, table), limit, kinds)


def print_queue(table: Table, limit: int, kinds: tuple[str, ...] = ()) -> None:
    found, anollm = read_queue(table, limit, kinds), command(table.project)
    if not found.top:
        say(f"The queue of {table.name} {'has no finding of that kind' if kinds else 'is empty'}.")
        if not table.scorings():
            say(f"Nothing has been scored yet. Put files in incoming/, then run: {anollm} run")
        return
    files = {batch.id: batch.file for batch in table.batches()}
    places = [f"{files[line.batch]}:{line.line}" for line in found.top]
    width = max(map(len, places)) + 2
    say(f"priority  {'_finding':14}{'kind':9}  rows  {'amount':>12}  {'file:line':{width}}reason", bold=True)
    for line, place in zip(found.top, places, strict=True):
        amount = "" if line.amount is None else f"{line.amount:,.2f}"
        figures = f"{line.priority:8.0f}  {line.finding:14}{line.kind:9}{line.rows:6,}  {amount:>12}"
        say(f"{figures}  {place:{width}}{line.reason}")
        state = "" if line.state == "open" else f"{line.state} with {line.owner}  "
        say(f"{_INDENT}{state}row {line.row_id}  {_cells(line)}", dim=True)
    more = f", of which --limit shows {limit}" if found.findings > limit else ""
    say()
    say(
        f"{count(found.rows, 'row')} in {count(found.findings, 'finding')}{more}. "
        f"Whole rows are in {table.name}.review_queue."
    )
    say(
        f"To record a verdict on a finding or a row: {anollm} review {table.name} normal|anomaly|accepted|pending ID..."
    )


def _cells(line: Line) -> str:
    cells = (cell.removesuffix(" 00:00:00") for cell in line.cells.values() if cell is not None)
    return " | ".join(cell if len(cell) <= _CELL_WIDTH else cell[: _CELL_WIDTH - 1] + "…" for cell in cells)
