"""The arrivals already dealt with, which spares a run from reading them again."""

from typing import Any, Self

from pydantic import Field

from anollm_pipeline.sources.protocol import Arrival
from anollm_pipeline.store import headers
from anollm_pipeline.store.records import Record, digest
from anollm_pipeline.store.table import Table


class Seen(Record, frozen=True):
    marks: frozenset[str] = frozenset()
    contents: dict[str, str] = Field(default_factory=dict)  # the digest of each file, by its `Arrival.key`
    unreadable: dict[str, str] = Field(default_factory=dict)  # why the last run could not open it, likewise
    failures: tuple[str, ...] = ()  # of whole feeds, if the last run went on without them
    read_with: dict[str, Any] = Field(default_factory=dict)  # under others, every file is looked at again
    held_under: str = ""  # the `intake_settings` with which held files were last tried

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls.read(table.layout.seen) or cls()

    def valid_marks(self, table: Table) -> frozenset[str]:
        return self.marks if self.read_with == headers.reading_settings(table.settings) else frozenset()

    def unseen(self, table: Table, listed: list[Arrival]) -> list[Arrival]:
        marks = self.valid_marks(table)
        return [arrival for arrival in listed if arrival.mark not in marks]

    def to_fetch(self, table: Table, listed: list[Arrival]) -> list[Arrival]:
        """For a run. A sensor goes by `unseen`, or it would start one at every tick."""
        marks = self.valid_marks(table)
        return [arrival for arrival in listed if arrival.mark not in marks or arrival.may_change_unmarked]


def intake_settings(table: Table) -> str:
    """Changes with any setting that might release a held file."""
    return digest(table.settings.model_dump(include={"key", "time", "label", "columns", "files"}))
