"""Which files lie in a table's folders, which of them are new, and whether they are whole yet."""

import fcntl
import glob
import hashlib
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import Field

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.options import is_junk
from anollm_pipeline.store import headers
from anollm_pipeline.store.records import SOURCES, Record, Source, digest
from anollm_pipeline.store.table import Table


class Seen(Record, frozen=True):
    """The files already dealt with, which spares a run from reading them again."""

    marks: frozenset[str] = frozenset()
    contents: dict[str, str] = Field(default_factory=dict)  # the digest of each file, by its `Arrival.key`
    read_with: dict[str, Any] = Field(default_factory=dict)  # under others, every file is looked at again
    held_under: str = ""  # the `intake_settings` with which held files were last tried

    def unseen(self, table: Table, listed: "list[Arrival]") -> "list[Arrival]":
        marks = self.marks if self.read_with == headers.reading_settings(table.settings) else ()
        return [arrival for arrival in listed if arrival.mark not in marks]


@dataclass(frozen=True)
class Arrival:
    source: Source
    path: Path
    name: str  # below the folder that was searched
    size: int
    modified_ns: int
    changed_ns: int  # a copy or a move may keep the time of modification, but sets this one

    @classmethod
    def of(cls, source: Source, path: Path, name: str) -> "Arrival":
        stat = path.stat()
        return cls(source, path, name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    @cached_property
    def mark(self) -> str:
        return digest(self.source, self.name, self.size, self.modified_ns, self.changed_ns)

    @property
    def key(self) -> str:
        return f"{self.source}/{self.name}"

    def quiet_seconds(self) -> float:
        return max(time.time() - self.changed_ns / 1e9, 0)

    def is_ready(self, quiet_seconds: float) -> bool:
        return self.quiet_seconds() >= quiet_seconds and self.is_whole()

    def is_whole(self) -> bool:
        """Whether it is as it was when listed, and no program has it open for writing."""
        try:
            return self == Arrival.of(self.source, self.path, self.name) and not _being_written(self.path)
        except FileNotFoundError:
            return False


def places(table: Table, source: Source) -> list[Path]:
    """The folders, files and globs that a source's files come from."""
    given = getattr(table.settings.source, source)
    return [table.project.root / Path(place).expanduser() for place in given] or [table.landing(source)]


def listing(table: Table, source: Source) -> list[Arrival]:
    """Oldest first, so that of two versions of a row the one saved later wins."""
    found: dict[Path, Arrival] = {}
    for place in places(table, source):
        for path, name in _own_files(table, source, place):
            if not any(map(is_junk, name)) and path.is_file():
                printable = "/".join(name).encode(errors="replace").decode()
                try:
                    found[path] = Arrival.of(source, path, printable)
                except FileNotFoundError:  # moved away since it was listed
                    continue
    return sorted(found.values(), key=lambda arrival: (arrival.modified_ns, arrival.name))


def missing_folders(table: Table) -> list[Path]:
    """Those that the settings name. A file, which has a suffix, may be yet to come."""
    named = [place for source in SOURCES for place in places(table, source) if place != table.landing(source)]
    fixed = (place if place.exists() else _fixed_part(place) for place in named)
    return [path for path in fixed if not path.exists() and not path.suffix]


def seen(table: Table) -> Seen:
    return Seen.read(table.layout.seen) or Seen()


def unseen(table: Table, source: Source) -> list[Arrival]:
    return seen(table).unseen(table, listing(table, source))


def intake_settings(table: Table) -> str:
    """Changes with any setting that might release a held file."""
    return digest(table.settings.model_dump(include={"key", "time", "label", "columns", "files"}))


def content_digest(path: Path, size: int) -> str:
    """The SHA-256 of a file's first `size` bytes."""
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), 1 << 20)):
            hashed.update(block)
    return hashed.hexdigest()


def _own_files(table: Table, source: Source, place: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Without the warehouse or the other source, if they lie inside it: new rows would be learned as normal."""
    root = table.project.root
    others = [*places(table, "incoming" if source == "normal" else "normal"), table.project.warehouse]
    inner = [
        other for other in others if place in other.parents or (other != place and other.match(str(place)))
    ]
    theirs = {path for other in inner for path, _ in _files(other, root)}
    return ((path, name) for path, name in _files(place, root) if path not in theirs)


def _files(place: Path, project: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each path at a place, with the parts of its name below the place's fixed part."""
    if place.is_file():
        yield place, (place.name,)
        return
    root = place if place.is_dir() else _fixed_part(place)
    if not root.parent.is_dir() and not place.is_relative_to(project / "warehouse"):
        raise UserError(f"The source {place} does not exist. Check the table's source settings.")
    for path in root.glob("/".join(place.relative_to(root).parts) or "**/*"):
        yield path, path.parts[len(root.parts) :]


def _fixed_part(place: Path) -> Path:
    """Up to the first wildcard, from below the deepest folder that exists: its name may look like one."""
    root = next(parent for parent in place.parents if parent.is_dir())
    return root.joinpath(*takewhile(lambda part: not glob.has_magic(part), place.relative_to(root).parts))


def _being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere the quiet time must do."""
    if sys.platform != "linux":
        return False
    try:
        with path.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease's usual signal would kill us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:  # leases are also refused on other users' files, and on some file systems
        return isinstance(error, BlockingIOError)
    return False
