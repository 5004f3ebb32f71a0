"""What intake, the sensors and the alerts ask of a place that rows come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from anollm_pipeline.store.records import Source, digest

Problems = dict[str, str]  # a sentence, by a name that stays the same while the problem lasts


class StillChanging(Exception):
    """An arrival is not as it was listed. A later run takes it."""


class Unreadable(Exception):
    """One arrival cannot be opened, though its feed works. The message has the cause and the fix."""


class Delivery(NamedTuple):
    """An arrival's rows, as a file on this machine."""

    path: Path
    size: int
    digest: str  # the same for the same content
    add_keys: Callable[[Path], None] = lambda folder: None  # to the batch's folder, just before its commit
    types: dict[str, str] | None = None  # a query's, for `Batch.source_types`


@dataclass(frozen=True)
class Arrival(ABC):
    """Something that may become a batch: a file, an object, or a query's new rows."""

    source: Source
    name: str  # below the place that was searched
    size: int | None  # None if only fetching it tells whether there is anything new
    modified_ns: int

    @property
    def key(self) -> str:
        return f"{self.source}/{self.name}"

    @cached_property
    def mark(self) -> str:
        """Changes whenever the content may have."""
        return digest(self.source, self.name, self.size, *self.version())

    @abstractmethod
    def version(self) -> tuple[object, ...]: ...

    @property
    def may_change_unmarked(self) -> bool:
        """If so, each run fetches it, and its content tells whether it is new."""
        return False

    @abstractmethod
    def quiet_seconds(self) -> float: ...

    def is_whole(self) -> bool:
        """False if it is known, at little cost, to have changed since it was listed or to be changing."""
        return True

    def is_ready(self, quiet_seconds: float) -> bool:
        return self.quiet_seconds() >= quiet_seconds and self.is_whole()

    @abstractmethod
    def fetch(self, folder: Path) -> AbstractContextManager[Delivery | None]:
        """None if nothing is new. The batch is committed within the block, and `folder` is removed after it.

        Raises `StillChanging`, `Unreadable`, or a UserError if the whole feed has failed.
        """


class Feed(Protocol):
    """One folder, bucket or query of a table's normal or incoming rows."""

    @property
    def place(self) -> Path | str | None:
        """Where a user can put files."""

    def listing(self) -> list[Arrival]:
        """All that a run should look at now. Raises UserError if the feed cannot be reached."""

    def quick_listing(self) -> list[Arrival]:
        """For sensors and reports. It takes a few seconds at most, so it may be out of date or empty."""

    def problems(self) -> Problems: ...
