"""Publishes what changes between runs, such as verdicts and drops. A failure here fails nothing else."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.status import is_due
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.project import Project
from anollm_pipeline.store.drop import finish_drops
from anollm_pipeline.store.table import Table

_PAUSE_SECONDS = 3.0

log = logging.getLogger(__name__)


def publish_now(table: Table, polling: bool = False) -> None:
    """It waits for no run. A failure is logged, and goes to the webhook."""
    if not table.settings.publish:
        return
    from anollm_pipeline.pipeline.publish.publishing import publish  # SQLAlchemy, which most do without

    with _logged(table), table.locked_if_free() as free:
        if free:
            table.work.finish()
            finish_drops(table)
            try:
                publish(table)
            except UserError as error:
                log.warning("%s: %s", table.name, error)
                alerts.send(table)
        elif not polling:
            log.info("%s: a run is under way, so this is published by that run or the next.", table.name)


@contextmanager
def _logged(table: Table) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # such as a full disk
        log.warning("%s was not published. %s", table.name, alerts.brief(error))


@contextmanager
def publishing_verdicts(project_file: Path) -> Iterator[None]:
    """Around a server that records verdicts. A thread publishes them, so no reviewer waits for the database."""
    done = threading.Event()

    def follow() -> None:
        while not done.wait(_PAUSE_SECONDS):
            _publish_due(project_file)
        _publish_due(project_file)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _publish_due(project_file: Path) -> None:
    with suppress(UserError):  # a mistake in the project file, which the server's pages show
        project = Project.load(project_file)
        for name in project.tables:
            try:
                if is_due(table := Table(project, name)):
                    publish_now(table, polling=True)
            except Exception as error:  # the thread must outlive it
                log.warning("%s was not published. %s", name, alerts.brief(error))
