"""`anollm run`: do whatever is due, through the same Dagster jobs as the sensor and the schedule."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anollm_pipeline.cli.projects import command, open_project, shown
from anollm_pipeline.cli.terminal import say
from anollm_pipeline.errors import UserError

if TYPE_CHECKING:
    from anollm_pipeline.orchestration.failures import StepFailure
    from anollm_pipeline.pipeline.report.run_summary import RunSummary
    from anollm_pipeline.store.records import Source
    from anollm_pipeline.store.table import Table


@click.command()
@click.argument("table", required=False)
@click.option("--retrain", is_flag=True, help="Train a new model even if none is due.")
@click.pass_obj
def run(folder: Path, table: str | None, retrain: bool) -> None:
    """Take in new files, train if that is due, and score every unscored batch."""
    from anollm_pipeline.store.table import Table

    project = open_project(folder)
    if not project.tables:
        raise UserError(f"{project.file.name} has no table. Add one with `anollm init TABLE FILE`.")
    faults = []
    for name in [table] if table else project.tables:
        try:
            run_table(Table(project, name), retrain)
        except UserError as error:  # the other tables go on
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))


def run_table(table: "Table", retrain: bool = False, rescore: Sequence[str] = ()) -> None:
    """Says what it found. Raises UserError at the end if a step failed."""
    from anollm_pipeline.detectors import check_table_detector
    from anollm_pipeline.pipeline import pending
    from anollm_pipeline.pipeline.report import alerts, run_summary
    from anollm_pipeline.pipeline.train import policy
    from anollm_pipeline.pipeline.write_lock import writing
    from anollm_pipeline.store.records import now

    check_table_detector(table.settings.model.detector)
    with writing(table):
        started, failures = now(), []
        killed = table.layout.running.exists()  # then a Dagster run is needed, if only to clear the dead one
        table.layout.running.touch()
        if retrain or (not rescore and (pending.has_intake(table, "normal") or policy.retrain_due(table))):
            failures += _execute(table, "train", if_due=not retrain)
        scorable = table.ledger().live and table.waiting()
        if killed or rescore or scorable or pending.has_intake(table, "incoming"):
            failures += _execute(table, "score", rescore=rescore)
        table.layout.running.unlink()
        alerts.send(table, list(dict.fromkeys(failure.brief for failure in failures)))
        found = run_summary.since(table, started)
    _report(table, found, failed=bool(failures))
    if failures:
        raise UserError("\n".join(dict.fromkeys(failure.full for failure in failures)))


def _execute(
    table: "Table", job: str, if_due: bool = False, rescore: Sequence[str] = ()
) -> "list[StepFailure]":
    from anollm_pipeline.orchestration.instance import execute  # Dagster, which an idle run does without

    return execute(table, job, if_due, rescore)


def _report(table: "Table", found: "RunSummary", failed: bool) -> None:
    from anollm_pipeline.pipeline.report import run_summary
    from anollm_pipeline.pipeline.review.queue import read_queue
    from anollm_pipeline.sources import folders, queries

    lines = run_summary.sentences(table, found)
    lines += run_summary.held_sentences(
        table, [batch for batch in table.held() if batch not in found.batches]
    )
    ledger, anollm = table.ledger(), command(table.project)
    if ledger.held:
        lines.append(
            f"{ledger.live} is held live by a rollback. To end that: {anollm} rollback {table.name} --release"
        )
    if waiting := table.waiting():
        until = "a run succeeds" if failed and ledger.live else "a model is trained"
        lines.append(f"{run_summary.count(len(waiting), 'batch')} cannot be scored until {until}.")
    if not failed and not found.scorings:
        source: Source = "incoming" if ledger.live else "normal"
        where = ", ".join(map(shown, folders.places(table, source)))
        hint = (
            f"The {source}_query has no new rows."
            if queries.query_of(table, source)
            else f"Put files in {where}."
        )
        lines.append(f"Nothing new to {'score' if ledger.live else 'learn from'}. {hint}")
    if rows := read_queue(table, 1).rows:
        lines.append(
            f"The queue has {run_summary.count(rows, 'row')}. To see them: {anollm} queue {table.name}"
        )
    for line in lines:
        say(f"{table.name}: {line}")
