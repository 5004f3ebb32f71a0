"""`anollm review`: record verdicts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click

from anollm_pipeline.cli.projects import open_table
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.errors import UserError, is_foreseen
from anollm_pipeline.orchestration.instance import tell_dagster
from anollm_pipeline.pipeline.publish.follow import publish_now
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review import verdicts as steps
from anollm_pipeline.pipeline.review.history import end_standing
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.pipeline.review.verdict_file import record_file
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table


@click.command()
@click.argument("table")
@click.argument("verdict", required=False, type=click.Choice(steps.VERDICTS, case_sensitive=False))
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--where", metavar="SQL", help="Every row of the queue that meets this condition.")
@click.option("--all", "everywhere", is_flag=True, help="Let --where reach every scored or normal row.")
@click.option("--note", metavar="TEXT", help="Why.")
@click.option("--reviewer", metavar="NAME", help="Who.  [default: your user name]")
@click.option(
    "--owner", metavar="NAME", help="Who answers for a pending or standing verdict.  [default: the reviewer]"
)
@click.option(
    "--standing",
    is_flag=True,
    help="Let it hold for later findings with the same cause. It first says which.",
)
@click.option(
    "--until", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="The last day on which it stands."
)
@click.option(
    "--from", "file", type=click.Path(path_type=Path), help="A filled-in workbook, or ids and verdicts."
)
@click.option(
    "--end", metavar="FINDING", help="End this finding's standing verdict. What it has settled stays so."
)
@click.pass_obj
def review(
    folder: Path,
    table: str,
    verdict: str | None,
    ids: tuple[str, ...],
    where: str | None,
    everywhere: bool,
    note: str | None,
    reviewer: str | None,
    owner: str | None,
    standing: bool,
    until: datetime | None,
    file: Path | None,
    end: str | None,
) -> None:
    """Record verdicts on findings or rows, each named by its id.

    \b
    normal    It is right. The next training learns it, and later rows like it stay out of the queue.
    anomaly   It is wrong. Its rows become labels for the next training.
    accepted  It is right, but not to be learned.
    pending   Someone is looking into it. It stays in the queue.
    """
    if end:
        if verdict or where or file:
            raise UserError("--end takes no verdict. Leave the others out.")
        opened = open_table(folder, table)
        with _recording():
            end_standing(opened, end, reviewer or steps.user_name())
        publish_now(opened)
        say(f"The standing verdict on {end} has ended.")
        return
    if until and not standing:
        raise UserError("--until ends a standing verdict. Add --standing.")
    if file and (verdict or where):
        raise UserError("With --from the file gives the rows and their verdicts. Leave the others out.")
    if not file and not (verdict and (ids or where)):
        raise UserError(
            "Give normal, anomaly, accepted or pending, and then ids or --where SQL. Or give --from FILE."
        )

    opened = open_table(folder, table)
    last_day, notes = until.date() if until else None, list[str]()
    with _recording():
        if file:
            recorded, notes = record_file(
                opened,
                file,
                reviewer,
                note=note,
                owner=owner,
                standing=standing,
                until=last_day,
                confirm=_confirm,
            )
        else:
            named = [*ids, *(_matching(opened, where, everywhere) if where else [])]
            verdicts = [steps.Verdict(name, verdict or "", note, owner=owner) for name in named]
            if standing:
                _confirm(steps.would_cover(opened, verdicts))
            recorded = steps.record(opened, verdicts, reviewer, standing, last_day)
    publish_now(opened)
    tell_dagster(opened)
    left = read_queue(opened, 0)
    within = f", in {count(left.findings, 'finding')}" if left.rows else ""
    say(
        f"Recorded {count(recorded.verdicts, 'verdict')}. The queue has {count(left.rows, 'row')} left{within}."
    )
    for sentence in notes:
        say(sentence)
    if until and until.date() < now().date():
        say(f"{until:%F} has passed, so it stands for no batch that arrives from now on.")


def _confirm(covered: dict[str, str]) -> None:
    """A script is told as well, but not asked."""
    for finding, words in covered.items():
        say(f"A standing verdict on {finding} also covers: {words}")
    if sys.stdin.isatty() and not click.confirm("Record it?", default=True):
        raise UserError("Nothing was recorded.")


@contextmanager
def _recording() -> Iterator[None]:
    """The log is replaced whole, so a fault of the disk leaves it as it was."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not is_foreseen(error):
            raise
        raise UserError(f"Nothing was recorded. {error}") from None


def _matching(table: Table, condition: str, everywhere: bool) -> list[str]:
    try:
        return steps.matching(table, condition, everywhere)
    except steps.NoMatch as error:
        advice = (
            " Add --all to reach rows that are not flagged, that have a verdict or that came from normal/."
        )
        raise UserError(f"{error}{'' if everywhere else advice}") from None
