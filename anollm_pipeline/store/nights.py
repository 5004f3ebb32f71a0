"""The record of a table's scoring runs, from which to tell a clean night from one that failed or never ran."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import Record, now


class Night(Record, frozen=True):
    """A scoring run that ended, whether or not it had anything to score. No sentence quotes a cell."""

    at: datetime
    failures: list[str]  # what stopped it
    problems: list[str]  # what it left unscored, such as a held batch or a feed that has stopped

    @property
    def clean(self) -> bool:
        return not (self.failures or self.problems)


def record(
    layout: Layout, failures: Iterable[str], problems: Iterable[str] = (), at: datetime | None = None
) -> None:
    """One append, which needs no lock. A full disk must not keep the alert about it from going out."""
    night = Night(at=at or now(), failures=list(failures), problems=list(problems))
    with suppress(OSError):
        layout.nights.mkdir(exist_ok=True)
        with (layout.nights / f"{night.at:%Y-%m}.jsonl").open("ab", buffering=0) as file:
            # The line end comes first, so a line that was cut short spoils no other.
            file.write(f"\n{night.model_dump_json()}".encode())


def last(layout: Layout, skipping: int = 0) -> Night | None:
    newest_first = (night for file in _files(layout)[::-1] for night in _read(file, backwards=True))
    return next(islice(newest_first, skipping, None), None)


def first(layout: Layout) -> Night | None:
    return next((night for file in _files(layout) for night in _read(file)), None)


def between(layout: Layout, start: datetime, end: datetime) -> list[Night]:
    """From `start` up to `end`, both in UTC."""
    files = [file for file in _files(layout) if f"{start:%Y-%m}" <= file.stem <= f"{end:%Y-%m}"]
    return [night for file in files for night in _read(file) if start <= night.at < end]


def _files(layout: Layout) -> list[Path]:
    return sorted(layout.nights.glob("*.jsonl"))


def _read(file: Path, backwards: bool = False) -> Iterator[Night]:
    for line in file.read_bytes().split(b"\n")[:: -1 if backwards else 1]:
        with suppress(ValidationError):
            yield Night.model_validate_json(line)
