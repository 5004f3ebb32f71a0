"""Which files lie in a table's folders, which of them are new, and whether they are whole yet."""

import fcntl
import glob
import hashlib
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.options import is_junk
from anollm_pipeline.store.records import Record, Source, digest
from anollm_pipeline.store.table import Table


class Seen(Record, frozen=True):
    """The files already dealt with, which spares a run from reading them again."""

    marks: frozenset[str] = frozenset()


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

    @property
    def mark(self) -> str:
        return digest(self.source, self.name, self.size, self.modified_ns, self.changed_ns)

    def quiet_seconds(self) -> float:
        return max(time.time() - self.changed_ns / 1e9, 0)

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
            if not any(map(is_junk, name.parts)) and path.is_file():
                printable = name.as_posix().encode(errors="replace").decode()
                try:
                    found[path] = Arrival.of(source, path, printable)
                except FileNotFoundError:  # moved away since it was listed
                    continue
    return sorted(found.values(), key=lambda arrival: (arrival.modified_ns, arrival.name))


def seen(table: Table) -> frozenset[str]:
    return (Seen.read(table.layout.seen) or Seen()).marks


def unseen(table: Table, source: Source) -> list[Arrival]:
    marks = seen(table)
    return [arrival for arrival in listing(table, source) if arrival.mark not in marks]


def content_digest(path: Path, size: int) -> str:
    """The SHA-256 of a file's first `size` bytes."""
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), 1 << 20)):
            hashed.update(block)
    return hashed.hexdigest()


def _own_files(table: Table, source: Source, place: Path) -> Iterator[tuple[Path, Path]]:
    """Without the warehouse or the other source, if they lie inside it: new rows would be learned as normal."""
    root = table.project.root
    others = [*places(table, "incoming" if source == "normal" else "normal"), table.project.warehouse]
    inner = [
        other for other in others if place in other.parents or (other != place and other.match(str(place)))
    ]
    theirs = {path for other in inner for path, _ in _files(other, root)}
    return ((path, name) for path, name in _files(place, root) if path not in theirs)


def _files(place: Path, project: Path) -> Iterator[tuple[Path, Path]]:
    """Each path at a place, with its name below the place's fixed part."""
    if place.is_file():
        yield place, Path(place.name)
        return
    root = project if place.is_relative_to(project) else Path(place.anchor)
    parts = place.relative_to(root).parts
    fixed = parts if place.is_dir() else tuple(takewhile(lambda part: not glob.has_magic(part), parts))
    root = root.joinpath(*fixed)
    if not root.parent.is_dir() and not place.is_relative_to(project / "warehouse"):
        raise UserError(f"The source {place} does not exist. Check the table's source settings.")
    for path in root.glob("/".join(parts[len(fixed) :]) or "**/*"):
        yield path, path.relative_to(root)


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
