"""Finds the runs that could not record their own end: those that died, and nights that never started."""

from datetime import timedelta
from pathlib import Path

import dagster as dg

from anollm_pipeline.orchestration.names import LAUNCHED, Names
from anollm_pipeline.pipeline import night
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.store import nights
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table

_STARTING_TIME = timedelta(minutes=10)


def clear_dead_runs(
    instance: dg.DagsterInstance,
    names: Names,
    table: Table,
    but: str | None = None,
    lock_was_free: bool = False,
) -> None:
    """Call it with the lock: any other run that claims to have it is dead. Dagster shows it as running for ever.

    If the lock was free, then no run is waiting for it, and one that has long been silent is dead too. That
    holds only on the project's own instance, since a team's launcher may take any time to start a run.
    """
    may_be_silent = lock_was_free and _is_own(instance, names)
    jobs = set(map(names.of, ("intake", "train", "score", "publish")))
    for record in instance.get_run_records(dg.RunsFilter(statuses=LAUNCHED)):
        run, is_silent = record.dagster_run, record.update_timestamp < now() - _STARTING_TIME
        claims_lock = run.tags.get(names.lock_tag) == run.run_id != but
        if claims_lock or (may_be_silent and is_silent and run.job_name in jobs):
            instance.report_run_failed(run, "Its process died. The next run finishes its work.")
            alerts.send_later(table, night.DIED)


def note_unstarted_night(instance: dg.DagsterInstance, names: Names, cause: str | None = None) -> str | None:
    """Record and owe a night whose run failed before any of this code ran. Returns its failure, if there was one.

    That is how it goes when the definitions do not load, which is what the `cause` may say.
    """
    failed = dg.RunsFilter(job_name=names.of("score"), statuses=[dg.DagsterRunStatus.FAILURE])
    layout, newest = names.layout, instance.get_run_records(failed, limit=1)
    if not newest or not layout.path.exists() or layout.running.exists():
        return None
    created, last = newest[0].create_timestamp, nights.last(layout)
    if last and last.at >= created:
        return None
    failure = (
        cause or f"The run {newest[0].dagster_run.run_id[:8]} failed before it started. See it in Dagster."
    )
    night.owe(layout)
    nights.record(layout, [failure], at=max(now(), created))
    return failure


def _is_own(instance: dg.DagsterInstance, names: Names) -> bool:
    home = names.project_file.parent / "warehouse" / "dagster"
    return not instance.is_ephemeral and Path(instance.root_directory).resolve() == home.resolve()
