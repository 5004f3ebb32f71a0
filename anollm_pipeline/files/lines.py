"""A delimited text's lines as numbered records, by Python's csv module."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.limits import MAX_CELL_BYTES, MAX_LINE, cell_too_long

_BLOCK = 1 << 22  # characters


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool = False  # a space follows each separator


class Lines:
    """A text's lines, numbered, with room to put some back."""

    def __init__(self, text: TextIO) -> None:
        self.text = text
        self.waiting: deque[str] = deque()
        self.number = 0  # of the last line given out

    def block(self) -> str:
        return self.text.read(_BLOCK) + self._read()

    def records(self, dialect: Dialect, *, to_the_end: bool) -> Iterator[tuple[int, list[str], str]]:
        """The line, cells and text of each record that starts among the waiting lines, or of all."""
        taken: list[str] = []

        def feed() -> Iterator[str]:
            while line := self.waiting.popleft() if self.waiting else self._read():
                taken.append(line)
                yield line

        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
        reader = None
        while self.waiting or to_the_end:
            taken.clear()
            reader = reader or csv.reader(
                feed(), delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True
            )
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if "field limit" in str(error):
                    raise cell_too_long(self.number + 1, " Or close the quote that opens there.") from None
                # A stray quote must not swallow the lines after it, so this line is split by itself.
                self.waiting.extendleft(reversed(taken[1:]))
                del taken[1:]
                cells = _split_alone(taken[0].rstrip("\n"), dialect.separator)
                reader = None
            self.number += len(taken)
            yield self.number - len(taken) + 1, cells, "".join(taken).rstrip("\n")

    def _read(self) -> str:
        line = self.text.readline(MAX_LINE)
        if len(line) == MAX_LINE:
            raise UserError(f"it has a line of over {MAX_LINE:,} characters, which is the limit. Shorten it.")
        return line


def _split_alone(line: str, separator: str) -> list[str]:
    if '\\"' in line:  # how MySQL and Spark write a quote inside a cell
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, escapechar="\\", strict=True))
    return [_unquoted(cell) for cell in line.split(separator)]


def _unquoted(cell: str) -> str:
    inner = cell.strip()
    return inner[1:-1].replace('""', '"') if len(inner) > 1 and inner[0] == inner[-1] == '"' else cell
