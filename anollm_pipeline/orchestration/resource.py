"""Makes a run its table's one writer, and clears away the runs that died as that."""

from collections.abc import Iterator
from datetime import timedelta

import dagster as dg

from anollm_pipeline.orchestration.failures import step_failures
from anollm_pipeline.orchestration.names import BY_COMMAND, Names
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.pipeline.write_lock import writing
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table

LAUNCHED = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_STARTING_TIME = timedelta(minutes=10)


def table_resource(names: Names) -> dg.ResourceDefinition:
    @dg.resource(description=f"The write lock on the table {names.table}, held for the length of a run.")
    def writer(context: dg.InitResourceContext) -> Iterator[Table]:
        instance, run = context.instance, context.run
        assert instance is not None and run is not None
        with writing(names.open()) as table:
            died = clear_dead_runs(instance, names, but=run.run_id)
            if BY_COMMAND in run.tags:
                yield table
                return
            instance.add_run_tags(run.run_id, {names.lock_tag: "held"})
            try:
                yield table
            finally:
                instance.add_run_tags(run.run_id, {names.lock_tag: "released"})
                alerts.send(
                    table, [*died, *(failure.brief for failure in step_failures(instance, run.run_id))]
                )

    return writer


def clear_dead_runs(
    instance: dg.DagsterInstance, names: Names, but: str | None = None, lock_was_free: bool = False
) -> list[str]:
    """Call it while holding the lock: any other run that claims to hold it is dead. Returns a line for each.

    If the lock was free, then no run is waiting for it, and one that has long been silent is dead too.
    """
    claims = dg.RunsFilter(statuses=LAUNCHED, tags={names.lock_tag: "held"})
    dead = {run.run_id: run for run in instance.get_runs(claims) if run.run_id != but}
    for job in ("intake", "train", "score") if lock_was_free else ():
        silent = dg.RunsFilter(
            statuses=LAUNCHED, job_name=names.of(job), updated_before=now() - _STARTING_TIME
        )
        dead |= {run.run_id: run for run in instance.get_runs(silent)}
    for run in dead.values():
        instance.report_run_failed(run, "Its process died. The next run finishes its work.")
    return [f"The run {run_id[:8]} died before it finished." for run_id in dead]
