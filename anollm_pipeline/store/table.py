"""One table of a project: its settings, its records and the lock that admits one writer."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.project import Project
from anollm_pipeline.store.atomic import WorkArea
from anollm_pipeline.store.layout import EMPTY, FORMAT_VERSION, Layout
from anollm_pipeline.store.records import Batch, Card, Ledger, Plan, Record, Scoring, Source, Typing

# For each table that this process is writing: the records that it has listed, by their folder. A night asks for
# them some fifty times, and nobody else can change them meanwhile.
_LISTED: dict[Path, dict[Path, list[Any]]] = {}


class Table:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, name
        self.settings = project.settings(name)
        self.layout = Layout(project.warehouse / "tables" / name)
        self.work = WorkArea(self.layout.path / "work", on_change=self._forget)
        # Whoever has it is the table's one writer. The system frees it when a process dies.
        self.lock = FileLock(project.warehouse / "locks" / f"{name}.lock", is_singleton=True)
        if (version := self.format_version()) > FORMAT_VERSION:
            raise UserError(
                f"{self.layout.path} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade anollm-pipeline."
            )

    def format_version(self) -> int:
        file = self.layout.format
        return json.loads(file.read_bytes())["version"] if file.exists() else FORMAT_VERSION

    @contextmanager
    def locked_if_free(self, within: float = 0) -> Iterator[bool]:
        """Yields whether the lock was free within some seconds, in which case this process now has it."""
        try:
            self.lock.acquire(timeout=within)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            self.lock.release()

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Keep listed records in memory. Only for the holder of the lock."""
        _LISTED[self.layout.path] = {}
        try:
            yield
        finally:
            del _LISTED[self.layout.path]

    def landing(self, source: Source) -> Path:
        return self.project.warehouse / "landing" / self.name / source

    def save(self, record: Record, path: Path) -> None:
        self.work.write(path, record.model_dump_json())

    def update(self, batch: Batch) -> None:
        self.save(batch, self.layout.batch(batch.id) / "batch.json")

    def batches(self) -> list[Batch]:
        """Every batch that ever arrived, oldest first."""
        return sorted(self._records(Batch, self.layout.batch(""), "batch.json"), key=lambda batch: batch.seq)

    def stored(self, source: Source | None = None) -> list[Batch]:
        """The batches that are neither held nor dropped."""
        return [batch for batch in self.batches() if batch.stored and source in (None, batch.source)]

    def held(self) -> list[Batch]:
        return [batch for batch in self.batches() if batch.held]

    def waiting(self) -> list[Batch]:
        scored = set(_names(self.layout.derived.scored("")))
        return [batch for batch in self.stored("incoming") if batch.id not in scored]

    def find_batch(self, name: str) -> Batch:
        """A batch by its id or that of an earlier reading, or by its file's name where only one has it."""
        batches = self.batches()
        found = [batch for batch in batches if batch.id == name]
        found = found or [batch for batch in batches if name in (batch.file, batch.replaces)]
        if not found:
            hint = did_you_mean(name, [batch.id for batch in batches])
            raise UserError(f'{self.name} has no batch "{name}".{hint} See {self.name}.batches.')
        if len(found) > 1:
            ids = ", ".join(batch.id for batch in found[-10:])
            raise UserError(f'{len(found)} batches came from "{name}". Name one by its id: {ids}.')
        return found[0]

    def typing(self) -> Typing | None:
        return Typing.read(self.layout.derived.typing)

    def scoring(self, batch: str) -> Scoring | None:
        return Scoring.read(self.layout.derived.scored(batch) / "scoring.json")

    def scorings(self) -> list[Scoring]:
        found = self._records(Scoring, self.layout.derived.scored(""), "scoring.json")
        return sorted(found, key=lambda scoring: scoring.sequence)

    def ledger(self) -> Ledger:
        return Ledger.read(self.layout.ledger) or Ledger()

    def live_model(self) -> str:
        if (live := self.ledger().live) is None:
            raise UserError(f"{self.name} has no model yet. Train one with `anollm run`.")
        return live

    def plan(self) -> Plan | None:
        """The newest training's, finished or not."""
        return Plan.read(self.layout.training / "plan.json")

    def card(self, model: str) -> Card:
        return Card.model_validate_json((self.layout.model(model) / "card.json").read_bytes())

    def _records[Kind: Record](self, kind: type[Kind], folder: Path, name: str) -> list[Kind]:
        listed = _LISTED.get(self.layout.path, {}) if self.lock.is_locked else {}
        if folder not in listed:
            listed[folder] = list(filter(None, map(kind.read, _files(folder, name))))
        return listed[folder]

    def _forget(self, changed: Path) -> None:
        listed = _LISTED.get(self.layout.path, {})
        for folder in [f for f in listed if f.is_relative_to(changed) or changed.is_relative_to(f)]:
            del listed[folder]


def _names(folder: Path) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder) if entry.name != EMPTY]
    except FileNotFoundError:
        return []


def _files(folder: Path, name: str) -> list[str]:
    """As text, since making a `Path` for each of a thousand batches costs more than reading its record."""
    return [f"{folder}/{batch}/{name}" for batch in _names(folder)]
