"""The project's tables as the server holds them, and the work that it does between requests."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline import night
from anollm_pipeline.project import Project
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.table import Table
from anollm_pipeline.web.index import Index

_QUIET_SECONDS = 3  # after a verdict, so that Dagster gets one event for a quick series of them
_WARM_SECONDS = 60

log = logging.getLogger(__name__)


class Tables:
    def __init__(self, project: Project) -> None:
        self.project, self._lock = project, threading.Lock()
        self._edited: int | None = None
        self._indexes: dict[str, Index] = {}
        self._untold: set[str] = set()
        self._wake, self._stop = threading.Event(), threading.Event()

    def indexes(self) -> dict[str, Index]:
        """By the project file as it is now. While that cannot be read, the tables stay as they were."""
        with self._lock, suppress(UserError, FileNotFoundError):
            if (edited := self.project.file.stat().st_mtime_ns) != self._edited:
                self._edited, project = edited, Project.load(self.project.file)
                warehouse.prepare(project)
                # A wrong setting stops a table's runs, but not its review.
                project = replace(project, mistakes={})
                self._indexes = {name: Index(Table(project, name)) for name in project.tables}
        return self._indexes

    def changed(self, table: str) -> None:
        """Dagster's pages are brought up to date shortly. The reviewer does not wait for that."""
        self._untold.add(table)
        self._wake.set()

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Meanwhile, Dagster is told of verdicts, and new scores are indexed before anyone asks for them."""
        thread = threading.Thread(target=self._work, name="anollm-serve", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self._wake.set()
            thread.join()
            self._tell_dagster()

    def _work(self) -> None:
        while not self._stop.is_set():
            for index in self.indexes().values():
                with suppress(Exception):  # the page that needs it will say what is wrong
                    night.note_death(index.table)
                    index.refresh()
            self._wake.wait(_WARM_SECONDS)
            while self._wake.is_set() and not self._stop.is_set():
                self._wake.clear()
                self._stop.wait(_QUIET_SECONDS)
            self._tell_dagster()

    def _tell_dagster(self) -> None:
        while self._untold:
            index = self.indexes().get(self._untold.pop())
            if index and (self.project.warehouse / "dagster").exists():
                from anollm_pipeline.orchestration.instance import tell_dagster  # which no page needs

                try:
                    tell_dagster(index.table)
                except Exception as error:  # the verdicts are stored, and the watch sensor makes up for this
                    log.warning("Dagster was not told of the newest verdicts: %s.", type(error).__name__)
