"""`anollm run`: do whatever is due, through the same Dagster jobs as the sensors and the schedule."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anollm_pipeline.cli.projects import command, open_project, shown
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.detectors import check_table_detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline import night, pending
from anollm_pipeline.pipeline.publish.status import read_status
from anollm_pipeline.pipeline.report import alerts, run_summary
from anollm_pipeline.pipeline.report.tally import tally
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.project import project_file
from anollm_pipeline.sources import feeds, queries
from anollm_pipeline.sources.seen import Seen
from anollm_pipeline.store import nights
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.write_lock import writing

if TYPE_CHECKING:
    from anollm_pipeline.orchestration.failures import StepFailure


@click.command()
@click.argument("table", required=False)
@click.option("--retrain", is_flag=True, help="Train a new model even if none is due.")
@click.option("--strict", is_flag=True, help="Exit with 1 if a batch is held, or any other problem lasts.")
@click.pass_obj
def run(folder: Path, table: str | None, retrain: bool, strict: bool) -> None:
    """Take in new files, train if that is due, and score every unscored batch."""
    with alerts.on_project_error(project_file(folder), table, night=True):
        project = open_project(folder)
        if not project.tables:
            raise UserError(f"{project.file.name} has no table. Add one with `anollm init TABLE FILE`.")
    faults = []
    for name in [table] if table else project.tables:
        try:
            with alerts.on_project_error(project.file, name, night=True):
                opened = Table(project, name)
            if run_table(opened, retrain) and strict:
                faults.append(f"{opened.name} has a problem that lasts, and --strict is set.")
        except (UserError, OSError) as error:  # the other tables go on
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))


def run_table(table: Table, retrain: bool = False, rescore: Sequence[str] = ()) -> bool:
    """Says what it found, and returns whether a problem lasts. Raises UserError at the end if a step failed."""
    with ExitStack() as stack:
        stack.enter_context(queries.each_run_once())
        with alerts.on_project_error(table.project.file, table.name, night=True):
            stack.enter_context(writing(table))
            before = run_summary.events(table)
            night.begin(table)
            last_night = nights.last(table.layout)
        try:
            failures = _run_jobs(table, retrain, rescore)
        except Exception as error:
            alerts.send(table, {alerts.brief(error): alerts.brief(error)}, night=True)
            if isinstance(error, UserError):
                _tell_of_trouble(table, last_night)
            raise
        if not any(failure.stops_scoring for failure in failures):
            night.settle(table)
        lasting, undelivered = alerts.send(
            table, {failure.cause: failure.brief for failure in failures}, night=True
        )
        _tell_of_trouble(table, last_night)
        _report(table, run_summary.since(table, before), lasting, failed=bool(failures))
    if faults := [*(failure.full for failure in failures), *Seen.of(table).failures]:
        raise UserError("\n".join(dict.fromkeys(faults)))
    return bool(lasting or undelivered)


def _run_jobs(table: Table, retrain: bool, rescore: Sequence[str]) -> list[StepFailure]:
    check_table_detector(table.settings.model.detector)
    failures: list[StepFailure] = []
    may_train = not (retrain or rescore) and pending.has_intake(table, "normal")
    # A query runs every night, and a training job with nothing to do shows the model's check as skipped.
    if may_train and table.settings.source.normal_query and table.ledger().live:
        failures, may_train = _execute(table, "intake"), False
    if retrain or may_train or (not rescore and policy.retrain_due(table)):
        failures += _execute(table, "train", force=retrain)
    scorable = table.ledger().live and table.waiting()
    if rescore or scorable or pending.has_intake(table, "incoming"):
        failures += _execute(table, "score", rescore=rescore)
    elif table.settings.publish:
        failures += _execute(table, "publish")
    return failures


def _execute(table: Table, job: str, force: bool = False, rescore: Sequence[str] = ()) -> list[StepFailure]:
    from anollm_pipeline.orchestration.instance import execute  # Dagster, which an idle run does without

    return execute(table, job, force, rescore)


def _tell_of_trouble(table: Table, before: nights.Night | None) -> None:
    """That it has begun or ended. A night may have made no Dagster run, and its record comes after any."""
    if not all(each.clean for each in (before, nights.last(table.layout)) if each):
        from anollm_pipeline.orchestration.instance import tell_dagster

        tell_dagster(table)


def _report(table: Table, found: run_summary.RunSummary, lasting: list[str], failed: bool) -> None:
    lines = [*run_summary.sentences(table, found), *run_summary.some(lasting)]
    ledger, anollm = table.ledger(), command(table.project)
    if ledger.pinned:
        lines.append(
            f"{ledger.live} is held live by a rollback. To end that: {anollm} rollback {table.name} --release"
        )
    if not (failed or lasting or found.scorings):
        lines.append(f"Nothing new to score. {feeds.advice(table, 'incoming', shown)}")
    if tally(table).rows:
        lines.append(f"{run_summary.queue_sentence(table)} To see them: {anollm} queue {table.name}")
    if (status := read_status(table)) and status.tables and not (failed or status.fault):
        lines.append(f"Published to {', '.join(status.tables)}.")
    for line in lines:
        say(f"{table.name}: {line}")
