"""Files and folders that appear whole or not at all, whenever the process dies or the disk fills.

Everything is written in a work area, flushed to disk and then renamed into place. The rename is the commit.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

_COMMITTED = "committed-"


@dataclass(frozen=True)
class WorkArea:
    """A folder for unfinished work, which publishes to paths under its parent."""

    path: Path
    on_change: Callable[[Path], None] = lambda target: None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, removed afterwards."""
        folder = self.path / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def file(self, target: Path) -> Iterator[Path]:
        """A path to write, which then becomes `target`."""
        with self.scratch() as folder:
            draft = folder / target.name
            yield draft
            _flush(draft)
            self._publish(draft, target)

    def write(self, target: Path, text: str) -> None:
        with self.file(target) as draft:
            draft.write_text(text, encoding="utf-8")

    @contextmanager
    def folder(self, target: Path, copy: bool = False) -> Iterator[Path]:
        """A folder to fill, which then becomes `target`. It starts empty, or as a copy of that."""
        with self.scratch() as draft:
            if copy:
                shutil.copytree(target, draft, dirs_exist_ok=True)
            yield draft
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            if not target.exists():
                self._publish(draft, target)
                return
            # No rename replaces a full folder. So the commit is a name that `finish` can go on from.
            place = quote(target.relative_to(self.path.parent).as_posix(), safe="")
            committed = self.path / f"{_COMMITTED}{place}"
            _move(draft, committed)
            self._swap(committed)

    def remove(self, target: Path) -> None:
        if target.exists():
            with self.scratch() as trash:
                self.on_change(target)
                _move(target, trash / "old")

    def unfinished(self) -> list[Path]:
        return list(self.path.glob(f"{_COMMITTED}*"))

    def finish(self) -> None:
        """Put in place what a dead writer had committed. Only for the holder of the lock."""
        for committed in self.unfinished():
            self._swap(committed)

    def recover(self) -> None:
        """Finish what was committed, and discard the rest."""
        self.finish()
        shutil.rmtree(self.path, ignore_errors=True)

    def _swap(self, committed: Path) -> None:
        target = self.path.parent / unquote(committed.name.removeprefix(_COMMITTED))
        with self.scratch() as trash:
            if target.exists():
                target.replace(trash / "old")
            self._publish(committed, target)

    def _publish(self, draft: Path, target: Path) -> None:
        self.on_change(target)
        _move(draft, target)


@contextmanager
def shared_work(warehouse: Path) -> Iterator[WorkArea]:
    """The work area for what belongs to no one table's writer. Keep it briefly."""
    with FileLock(warehouse / "locks" / "_warehouse.lock"):
        work = WorkArea(warehouse / "work")
        work.recover()
        yield work


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.replace(target)
    _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
