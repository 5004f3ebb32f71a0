"""The project's own Dagster home, and runs in this process that show in its UI."""

import logging
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import dagster as dg

from anollm_pipeline.migrations.dagster_home import upgrade_settings
from anollm_pipeline.orchestration import checks, table_definitions
from anollm_pipeline.orchestration.dead_runs import clear_dead_runs
from anollm_pipeline.orchestration.failures import StepFailure, step_failures, withheld_errors
from anollm_pipeline.orchestration.names import FORCE, IF_DUE, RESCORE, Names
from anollm_pipeline.orchestration.refresh import refresh
from anollm_pipeline.project import Project
from anollm_pipeline.store import links
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.table import Table

_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# Steps report through events. Whatever a library prints is not kept, since it might quote a cell.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# What runs print to the terminal. The UI shows every event whatever the level.
python_logs:
  python_log_level: WARNING
# The runs of one table take turns, so more would only wait.
concurrency:
  runs:
    max_concurrent_runs: 4
retention:
  sensor:
    purge_after_days:
      skipped: 7
"""
_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # a command words failures itself

log = logging.getLogger(__name__)


def dagster_home(project: Project) -> Path:
    # Dagster puts the path into database URLs as it is.
    home = links.avoiding("?%", project.warehouse) / "dagster"
    if not (home / "dagster.yaml").exists():
        with shared_work(home.parent) as work:
            if not (home / "dagster.yaml").exists():
                # Dagster cannot open a database that was killed while its tables were being made.
                with work.folder(home) as folder:
                    (folder / "dagster.yaml").write_text(_SETTINGS, encoding="utf-8")
                    dg.DagsterInstance.from_config(str(folder)).dispose()
    upgrade_settings(home)
    return home


def open_instance(project: Project) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(dagster_home(project)))


def tell_dagster(table: Table) -> None:
    """After a command has changed the warehouse. The watch sensor tells a team's own instance, and makes up for
    a failure here, which must not pass for the command's own.
    """
    if not (table.project.warehouse / "dagster").exists():
        return
    names = Names(table.project.file, table.name)
    try:
        with open_instance(table.project) as instance:
            refresh(instance, names, table)
            if table.lock.is_locked:
                clear_dead_runs(instance, names, table)
                checks.sync(instance, names, table)
    except Exception as error:
        log.warning("Dagster's pages were not brought up to date (%s).", type(error).__name__)


@contextmanager
def _kept_open(home: Path, run_id: str) -> Iterator[None]:
    """Dagster connects anew for each event, and SQLite folds its log into the file whenever no connection is left."""
    with ExitStack() as stack:
        if (index := home / "history" / "runs" / "index.db").exists():
            for file in (index, index.with_stem(run_id)):
                stack.enter_context(closing(sqlite3.connect(file, timeout=60))).executescript(
                    "PRAGMA journal_mode = WAL; SELECT 1 FROM sqlite_master"
                )
        yield


def execute(table: Table, job: str, force: bool = False, rescore: Sequence[str] = ()) -> list[StepFailure]:
    """Run one of a table's jobs. The caller has the table's lock."""
    names, run_id = Names(table.project.file, table.name), str(uuid.uuid4())
    tags = {FORCE if force else IF_DUE: "true"} if job == "train" else {}
    tags |= {RESCORE: " ".join(rescore)} if rescore else {}
    definition = table_definitions(table.project, table.name).resolve_job_def(names.of(job))
    with (
        open_instance(table.project) as instance,
        _kept_open(Path(instance.root_directory), run_id),
        withheld_errors() as withheld,
    ):
        result = definition.execute_in_process(
            run_config=_SILENT,
            instance=instance,
            tags=tags | {names.lock_tag: run_id},
            run_id=run_id,
            raise_on_error=False,
        )
        failures = step_failures(instance, names, run_id, withheld)
    reported = (getattr(event.event_specific_data, "error", None) for event in result.all_events)
    errors = [error.to_string() for error in reported if error]
    if any(dg.DagsterExecutionInterruptedError.__name__ in error for error in errors):
        raise KeyboardInterrupt  # which Dagster had turned into a failed step
    if not result.success and not result.get_step_failure_events():
        message = f"The run {result.run_id[:8]} failed outside its steps."
        failures.append(
            StepFailure("outside the steps", message, "\n".join([*(withheld or errors[:1]), message]))
        )
    return failures
