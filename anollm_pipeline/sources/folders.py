"""A folder, file or glob on this machine: which files lie there, and whether they are whole yet."""

import fcntl
import glob
import hashlib
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.options import is_junk
from anollm_pipeline.sources.protocol import Arrival, Delivery, Problems, StillChanging, Unreadable
from anollm_pipeline.store.records import Source
from anollm_pipeline.store.table import Table


@dataclass(frozen=True)
class File(Arrival):
    size: int
    path: Path
    changed_ns: int  # a copy or a move may keep the time of modification, but sets this one

    @classmethod
    def of(cls, source: Source, path: Path, name: str) -> File:
        stat = path.stat()
        return cls(source, name, stat.st_size, stat.st_mtime_ns, path, stat.st_ctime_ns)

    def __str__(self) -> str:
        return str(self.path)

    def version(self) -> tuple[object, ...]:
        return self.modified_ns, self.changed_ns

    def quiet_seconds(self) -> float:
        return max(time.time() - self.changed_ns / 1e9, 0)

    def is_whole(self) -> bool:
        """Whether it is as it was when listed, and no program has it open for writing."""
        try:
            return self == File.of(self.source, self.path, self.name) and not _being_written(self.path)
        except FileNotFoundError:
            return False

    @contextmanager
    def fetch(self, folder: Path) -> Iterator[Delivery]:
        """It is read where it lies."""
        if not self.is_whole():
            raise StillChanging
        try:
            yield Delivery(self.path, self.size, content_digest(self.path, self.size))
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != str(self.path):
                raise
            if isinstance(error, FileNotFoundError):
                raise StillChanging from None
            raise Unreadable(f"{self.key} cannot be opened. Check its permissions.") from None


@dataclass(frozen=True, eq=False)
class Folder:
    table: Table
    source: Source
    place: Path
    others: list[Path]  # the places of the table's other source

    def listing(self) -> list[Arrival]:
        found: list[Arrival] = []
        for path, name in self._own_files():
            if not any(map(is_junk, name)) and path.is_file():
                printable = "/".join(name).encode(errors="replace").decode()
                with suppress(FileNotFoundError):  # moved away since it was listed
                    found.append(File.of(self.source, path, printable))
        return found

    quick_listing = listing

    def problems(self) -> Problems:
        """A folder that the settings name must exist. A file, which has a suffix, may be yet to come."""
        if self.place == self.table.landing(self.source) or self.place.exists():
            return {}
        if (path := _fixed_part(self.place)).exists() or path.suffix:
            return {}
        return {
            f"missing {path}": f"The source folder {path} does not exist. Check the table's source settings."
        }

    def _own_files(self) -> Iterator[tuple[Path, tuple[str, ...]]]:
        """Without the warehouse or the other source, if they lie inside it: new rows would be learned as normal."""
        project = self.table.project
        inner = [other for other in [*self.others, project.warehouse] if lies_inside(other, self.place)]
        theirs = {path for other in inner for path, _ in _files(other, project.root)}
        return ((path, name) for path, name in _files(self.place, project.root) if path not in theirs)


def lies_inside(inner: PurePath, outer: PurePath) -> bool:
    """Of two folders or globs."""
    return outer in inner.parents or (inner != outer and inner.match(str(outer)))


def content_digest(path: Path, size: int) -> str:
    """The SHA-256 of a file's first `size` bytes."""
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), 1 << 20)):
            hashed.update(block)
    return hashed.hexdigest()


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
