"""Finds the runs whose process died. Dagster would show them as running for ever."""

from datetime import timedelta
from pathlib import Path

import dagster as dg

from anollm_pipeline.orchestration.names import LAUNCHED, Names
from anollm_pipeline.store.records import now

_STARTING_TIME = timedelta(minutes=10)


def clear_dead_runs(
    instance: dg.DagsterInstance, names: Names, but: str | None = None, lock_was_free: bool = False
) -> dict[str, str]:
    """Call it with the lock: any other run that claims to have it is dead. Returns a sentence for each.

    If the lock was free, then no run is waiting for it, and one that has long been silent is dead too. That
    holds only on the project's own instance, since a team's launcher may take any time to start a run.
    """
    launched = instance.get_runs(dg.RunsFilter(statuses=LAUNCHED))
    dead = {run.run_id: run for run in launched if run.tags.get(names.lock_tag) == run.run_id != but}
    jobs = ("intake", "train", "score", "publish")
    for job in jobs if lock_was_free and _is_own(instance, names) else ():
        silent = dg.RunsFilter(
            statuses=LAUNCHED, job_name=names.of(job), updated_before=now() - _STARTING_TIME
        )
        dead |= {run.run_id: run for run in instance.get_runs(silent)}
    for run in dead.values():
        instance.report_run_failed(run, "Its process died. The next run finishes its work.")
    return {
        run_id: f"The run {run_id[:8]} died before it finished. The next one does its work."
        for run_id in dead
    }


def _is_own(instance: dg.DagsterInstance, names: Names) -> bool:
    home = names.project_file.parent / "warehouse" / "dagster"
    return not instance.is_ephemeral and Path(instance.root_directory).resolve() == home.resolve()
