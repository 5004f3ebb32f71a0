"""`anollm queue`: the findings that await a verdict."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from anollm_pipeline.cli.projects import command, open_table
from anollm_pipeline.cli.terminal import printable, say, shortened
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.queue import Line, read_queue, telling_columns
from anollm_pipeline.store.table import Table

_INDENT = " " * 10
_SHOWN = 50
_LEAST_CELLS = 6  # of a row, where it has fewer telling ones


@click.command()
@click.argument("table")
@click.option(
    "--limit", type=click.IntRange(1), help=f"How many findings.  [default: {_SHOWN}, or all with --out]"
)
@click.option(
    "--kind", "kinds", type=click.Choice(list(KINDS)), multiple=True, help="Only findings of this kind."
)
@click.option("--whole", is_flag=True, help="Show every cell of each row.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Write a workbook to fill in: .xlsx, or .csv for one sheet.",
)
@click.option("--force", is_flag=True, help="Let --out replace a file that holds verdicts.")
@click.pass_obj
def queue(
    folder: Path,
    table: str,
    limit: int | None,
    kinds: tuple[str, ...],
    whole: bool,
    out: Path | None,
    force: bool,
) -> None:
    """Show the findings that await a verdict, worst first, each with the telling cells of one of its rows."""
    opened = open_table(folder, table)
    if out:
        _export(opened, out, limit, kinds, force)
    else:
        print_queue(opened, limit or _SHOWN, kinds, whole)


def print_queue(table: Table, limit: int, kinds: tuple[str, ...] = (), whole: bool = False) -> None:
    found, anollm = read_queue(table, limit, kinds), command(table.project)
    if not found.top:
        say(f"The queue of {table.name} {'has no finding of that kind' if kinds else 'is empty'}.")
        if not table.scorings():
            say(f"Nothing has been scored yet. Put files in incoming/, then run: {anollm} run")
        return
    files, telling = {batch.id: batch.file for batch in table.batches()}, telling_columns(table)
    places = [f"{files[line.batch]}:{line.line}" if line.row_id else files[line.batch] for line in found.top]
    width = max(map(len, places)) + 2
    say(f"priority  {'_finding':16}{'kind':9}  rows  {'amount':>12}  {'file:line':{width}}reason", bold=True)
    for line, place in zip(found.top, places, strict=True):
        amount = "" if line.amount is None else f"{line.amount:,.2f}"
        figures = f"{line.priority:8.0f}  {line.finding:16}{line.kind:9}{line.rows:6,}  {amount:>12}"
        say(f"{figures}  {place:{width}}{line.reason}")
        state = "" if line.state == "open" else f"{line.state} with {line.owner}  "
        start = click.style(
            printable(f"{_INDENT}{state}{f'row {line.row_id}  ' if line.row_id else ''}"), dim=True
        )
        click.echo(start + " | ".join(_cell(line, name, whole) for name in _columns(line, telling, whole)))
        for each in (each for each in found.folded if each.folded_into == line.finding):
            say(f"{_INDENT}also {each.finding} {each.kind}: {each.reason}", dim=True)
    more = f", of which --limit shows {limit}" if found.findings > limit else ""
    say()
    say(
        f"{count(found.rows, 'row')} in {count(found.findings, 'finding')}{more}. "
        f"For a workbook with whole rows: {anollm} queue {table.name} --out queue.xlsx"
    )
    say(
        f"To record a verdict on a finding or a row: {anollm} review {table.name} normal|anomaly|accepted|pending ID..."
    )


def _export(table: Table, out: Path, limit: int | None, kinds: tuple[str, ...], force: bool) -> None:
    # These need Arrow and pandas, which showing the queue does without.
    from anollm_pipeline.pipeline.review.verdict_file import unrecorded
    from anollm_pipeline.pipeline.review.workbook import write_queue

    hand_in = f"{command(table.project)} review {table.name} --from {shlex.quote(str(out))}"
    if not force and out.is_file() and unrecorded(table, out):
        raise UserError(
            f"{out} holds verdicts or notes that are not recorded. Choose another name, add --force to replace "
            f"it, or record them first: {hand_in}"
        )
    written = write_queue(table, out, kinds, limit=limit)
    for sentence in [f"Wrote {count(written.findings, 'finding')} to {out}.", *written.notes]:
        say(sentence)
    if written.findings:
        say(f"Fill in the column verdict, then run: {hand_in}")


def _columns(line: Line, telling: list[str], whole: bool) -> list[str]:
    """In the table's order."""
    if whole:
        return list(line.cells)
    chosen = dict.fromkeys([*line.odd, *(name for name in telling if line.cells[name] is not None)])
    others = [name for name, cell in line.cells.items() if cell is not None and name not in chosen]
    chosen |= dict.fromkeys(others[: max(_LEAST_CELLS - len(chosen), 0)])
    return [name for name in line.cells if name in chosen]


def _cell(line: Line, name: str, whole: bool) -> str:
    text, is_odd = _spelled(line.cells[name]), name in line.odd
    text = text if whole else shortened(text)
    return click.style(printable(f"{name}: {text}"), bold=is_odd or None, dim=not is_odd or None)


def _spelled(cell: Any) -> str:
    if isinstance(cell, bool):  # a label
        return str(cell).lower()
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "(blank)" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else cell
