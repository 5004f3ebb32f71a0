"""Makes a run its table's one writer. When the run ends, Dagster's pages and the webhook are brought up to date."""

from collections.abc import Iterator
from contextlib import ExitStack

import dagster as dg

from anollm_pipeline.orchestration import checks
from anollm_pipeline.orchestration.dead_runs import clear_dead_runs
from anollm_pipeline.orchestration.failures import explained, step_failures, without_messages
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.refresh import refresh
from anollm_pipeline.pipeline import night
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.write_lock import writing


def table_resource(names: Names) -> dg.ResourceDefinition:
    @dg.resource(description=f"The write lock on the table {names.table}, kept for the length of a run.")
    def writer(context: dg.InitResourceContext) -> Iterator[Table]:
        instance, run = context.instance, context.run
        assert instance is not None and run is not None
        is_night = run.job_name == names.of("score")
        if is_night:
            night.owe(names.layout)
        with without_messages(), ExitStack() as stack:
            with explained(), alerts.on_project_error(names.project_file, names.table, night=is_night):
                table = names.open()
                by_command = table.lock.is_locked  # which sends one alert for all its runs
                stack.enter_context(writing(table))
                if is_night and not by_command:
                    night.begin(table)
                elif not by_command:
                    night.note_death(table)
            clear_dead_runs(instance, names, table, but=run.run_id)
            instance.add_run_tags(run.run_id, {names.lock_tag: run.run_id})
            try:
                yield table
            finally:
                instance.add_run_tags(run.run_id, {names.lock_tag: "released"})
                if not by_command:
                    failed = step_failures(instance, names, run.run_id)
                    failures = {failure.cause: failure.brief for failure in failed}
                    stopped = any(failure.stops_scoring for failure in failed)
                    if is_night and not stopped and _has_scored(instance, names, run.run_id):
                        night.settle(table)
                    if fault := alerts.send(table, failures, night=is_night).undelivered:
                        instance.report_engine_event(fault, run)
                refresh(instance, names, table)
                if not by_command:  # which does so itself, if there is trouble
                    checks.sync(instance, names, table)

    return writer


def _has_scored(instance: dg.DagsterInstance, names: Names, run_id: str) -> bool:
    """A run that was cancelled has no failure, and has not scored either."""
    done = instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_SUCCESS)
    return any(entry.step_key == names.step("scores") for entry in done)
