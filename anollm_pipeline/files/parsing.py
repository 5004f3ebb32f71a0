"""Delimited text as numbered records, by Python's csv module."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from anollm_pipeline.files import decoding
from anollm_pipeline.files.limits import MAX_CELL_BYTES


class Dialect(NamedTuple):
    separator: str
    padded: bool = False  # a space follows each separator


class Parsed(NamedTuple):
    """A stretch of records. Their cells are in one list, which Arrow takes much faster than many."""

    cells: list[str]
    offsets: np.ndarray  # of each record's first cell, and of the end
    starts: list[int]  # of each record in `written`, and of the end
    lines: np.ndarray  # each record's first, from 1
    written: list[str]

    def record(self, row: int) -> list[str]:
        return self.cells[self.offsets[row] : self.offsets[row + 1]]

    def text(self, row: int) -> str:
        return "".join(self.written[self.starts[row] : self.starts[row + 1]]).rstrip("\n")


def parse(blocks: Iterable[str], dialect: Dialect) -> Iterator[Parsed]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    lines: list[str] = []
    first = 1
    for block in chain(blocks, [""]):
        lines = lines + decoding.lines(block)
        cells: list[str] = []
        offsets, starts = [0], [0]
        while (start := starts[-1]) < len(lines):
            rest = map(lines.__getitem__, range(start, len(lines)))
            reader = csv.reader(
                rest, delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True
            )
            try:
                for record in reader:
                    cells += record
                    offsets.append(len(cells))
                    starts.append(start + reader.line_num)
            except csv.Error:
                if block and start + reader.line_num == len(lines):
                    break  # the quote may close in the next block
                # A stray quote must not swallow the lines after it, so its line is split by itself.
                cells += _split_alone(lines[starts[-1]].rstrip("\n"), dialect.separator)
                offsets.append(len(cells))
                starts.append(starts[-1] + 1)
        yield Parsed(cells, np.array(offsets), starts, np.array(starts[:-1], np.int64) + first, lines)
        lines, first = lines[starts[-1] :], first + starts[-1]


def _split_alone(line: str, separator: str) -> list[str]:
    if '\\"' in line:  # how MySQL and Spark write a quote inside a cell
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, escapechar="\\", strict=True))
    quoted = re.compile(r'\s*"(.*)"\s*')
    return [
        c[1].replace('""', '"') if (c := quoted.fullmatch(cell)) else cell for cell in line.split(separator)
    ]
