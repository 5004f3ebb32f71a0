"""`anollm review`: record verdicts."""

from pathlib import Path

import click

from anollm_pipeline.cli.projects import open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.instance import tell_dagster
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review import verdicts as steps
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.store.table import Table


@click.command()
@click.argument("table")
@click.argument("verdict", required=False, type=click.Choice(["normal", "anomaly"], case_sensitive=False))
@click.argument("row_ids", metavar="[ROW_ID]...", nargs=-1)
@click.option("--where", metavar="SQL", help="Every row of the queue that meets this condition.")
@click.option("--all", "everywhere", is_flag=True, help="Let --where reach every scored or normal row.")
@click.option("--note", metavar="TEXT", help="Why.")
@click.option("--reviewer", metavar="NAME", help="Who.  [default: your user name]")
@click.option("--from", "file", type=click.Path(path_type=Path), help="A file of _row_id and verdict.")
@click.pass_obj
def review(
    folder: Path,
    table: str,
    verdict: str | None,
    row_ids: tuple[str, ...],
    where: str | None,
    everywhere: bool,
    note: str | None,
    reviewer: str | None,
    file: Path | None,
) -> None:
    """Record verdicts. Cleared rows join the next training, and confirmed ones become its labels."""
    if file and (verdict or where):
        raise UserError("With --from the file gives the rows and their verdicts. Leave the others out.")
    if not file and not (verdict and (row_ids or where)):
        raise UserError("Give normal or anomaly, and then row ids or --where SQL. Or give --from FILE.")

    opened = open_table(folder, table)
    if file:
        verdicts = [given._replace(note=given.note or note) for given in steps.read_verdicts(opened, file)]
    else:
        ids = [*row_ids, *(_matching(opened, where, everywhere) if where else [])]
        verdicts = [steps.Verdict(row_id, verdict or "", note) for row_id in ids]
    recorded = steps.record(opened, verdicts, reviewer)
    tell_dagster(opened)
    left = count(read_queue(opened, 1).rows, "row")
    say(f"Recorded {count(recorded.verdicts, 'verdict')}. The queue has {left} left.")
    if recorded.outdated:
        say(
            f"{count(recorded.outdated, 'row')} changed after the export. A verdict holds for the version that "
            "was seen, so the new one is judged afresh."
        )


def _matching(table: Table, condition: str, everywhere: bool) -> list[str]:
    try:
        return steps.matching(table, condition, everywhere)
    except steps.NoMatch as error:
        advice = (
            " Add --all to reach rows that are not flagged, that have a verdict or that came from normal/."
        )
        raise UserError(f"{error}{'' if everywhere else advice}") from None
