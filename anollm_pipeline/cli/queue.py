"""`anollm queue`: the flagged rows that await a verdict."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.store.table import Table


@click.command()
@click.argument("table")
@click.option(
    "--limit", type=click.IntRange(1), default=50, show_default=True, help="How many lines to show."
)
@click.pass_obj
def queue(folder: Path, table: str, limit: int) -> None:
    """Show flagged rows that have no verdict, worst first. Rows with one cause make one line."""
    print_queue(open_table(folder, table), limit)


def print_queue(table: Table, limit: int) -> None:

    found, anollm = read_queue(table, limit), command(table.project)
    if not found.top:
        say(f"The queue of {table.name} is empty.")
        if not table.scorings():
            say(f"Nothing has been scored yet. Put files in incoming/, then run: {anollm} run")
        return
    files = {batch.id: batch.file for batch in table.batches()}
    keys = [line.key or f"{files[line.batch]}:{line.line}" if line.rows == 1 else "" for line in found.top]
    heading = ", ".join(table.settings.key) or "file:line"
    width = max(map(len, [*keys, heading])) + 2
    say(f"{'priority':>8}  {'_row_id':17}  {heading:{width}}reason", bold=True)
    for line, key in zip(found.top, keys, strict=True):
        rows = line.row_id if line.rows == 1 else count(line.rows, "row")
        reason = line.reason or "(this detector gives no reasons)"
        say(f"{line.priority:8,.1f}  {rows:17}  {key:{width}}{reason}")
        if line.rows > 1:
            clear = f"{anollm} review {table.name} normal --where \"_cause = '{line.cause}'\""
            say(f"{'':29}{'':{width}}All share the first cause. If that is fine: {clear}", dim=True)
    more = f", of which --limit shows {limit}" if found.lines > limit else ""
    say()
    say(
        f"{count(found.rows, 'row')} on {count(found.lines, 'line')}{more}. "
        f"Whole rows are in {table.name}.review_queue."
    )
    say(f"To record a verdict: {anollm} review {table.name} normal|anomaly ROW_ID...")
