"""Delimited text as numbered records whose quotes are in order.

Arrow's parser cannot number lines, and lets a stray quote swallow the lines after it. So this comes first.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import TEXT, matches
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.decoding import check_last_line
from anollm_pipeline.files.limits import MAX_CELL_BYTES

type Text = Callable[[], Iterable[str]]  # gives the blocks afresh

_INSIDE = r'(?:[^"]|"")*'  # a quoted cell's text


class Dialect(NamedTuple):
    separator: str
    padded: bool = False  # a space follows each separator

    @property
    def mark(self) -> str:
        """The separator in an RE2 pattern."""
        return rf"\x{{{ord(self.separator):x}}}"

    def pattern(self, left_open: bool = False) -> str:
        """For a record, or for its start up to somewhere inside a quoted cell."""
        space = " " * self.padded
        padding = " *" * self.padded
        cell = rf'{padding}(?:"{_INSIDE}"|[^"{space}{self.mark}][^{self.mark}]*)?'
        last = f'{padding}"{_INSIDE}' if left_open else cell
        return f"^(?:{cell}{self.mark})*{last}$"


class Records(NamedTuple):
    """A stretch of a file, without its blank lines."""

    lines: np.ndarray  # each record's first, from 1
    written: pa.Array
    regular: pa.Array  # as RFC 4180 would have them, but for the separator


def records(blocks: Text, dialect: Dialect) -> Iterator[Records]:
    waiting, first, ahead = "", 1, _Lookahead(blocks, dialect)
    blank = r'(?:[\s\p{Z}]*|"[\s\p{Z}]*")'
    for number, block in enumerate(chain(blocks(), [""])):
        check_last_line(block)
        if not (text := waiting + block):
            return
        written = lines = _lines(text)
        bounds, stray = np.arange(len(lines) + 1), np.zeros(len(lines), bool)
        if '"' in text:
            bounds, stray = _bounds(
                lines, dialect, first, partial(ahead.closes_after, number) if block else None
            )
            written = pc.binary_join(pa.LargeListArray.from_arrays(bounds, lines), pa.scalar("\n", TEXT))
        regular = _regular(written, stray, dialect)
        kept = ~matches(regular, f"^{blank}(?:{dialect.mark}{blank})*$")
        yield Records(first + bounds[:-1][kept], written.filter(kept), regular.filter(kept))
        waiting, first = "".join(f"{line}\n" for line in lines[bounds[-1] :].to_pylist()), first + bounds[-1]


class _Lookahead:
    """A second reading of the file, which goes only as far as it is asked to and keeps nothing."""

    def __init__(self, blocks: Text, dialect: Dialect) -> None:
        self._blocks, self._dialect = enumerate(blocks()), dialect
        self._reached, self._closes = -1, False

    def closes_after(self, number: int) -> bool:
        """Whether a quoted cell that is open at the end of this block is closed, or its quote was a stray."""
        if self._reached <= number:
            self._closes = False
            for reached, block in self._blocks:
                self._reached = reached
                if reached > number and '"' in block:
                    stops, closes = _cell_ends(_lines(block), self._dialect)
                    if len(stops) > 1:
                        self._closes = closes[stops[0]]
                        break
        return self._closes


def _lines(text: str) -> pa.Array:
    return pc.split_pattern(pa.array([text.removesuffix("\n")], TEXT), "\n").flatten()


def _cell_ends(lines: pa.Array, dialect: Dialect) -> tuple[np.ndarray, np.ndarray]:
    """The lines that a quoted cell cannot go on beyond, with the end as the last. And a mask of those that close it."""
    going_on = pc.utf8_replace_slice(lines, 0, 0, '"')  # each line as the rest of a quoted cell
    stops = np.flatnonzero(np.append(~matches(going_on, dialect.pattern(left_open=True)), True))
    return stops, matches(going_on, dialect.pattern())


def _bounds(
    lines: pa.Array, dialect: Dialect, first_number: int, closes_later: Callable[[], bool] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's first line and the last one's end, and a mask of the records that have a stray quote.

    `closes_later` is None at the end of the file.
    """
    is_start, stray = np.ones(len(lines) + 1, bool), ~matches(lines, dialect.pattern())
    if stray.any():
        stops, closes = _cell_ends(lines, dialect)
        ends = np.cumsum(pc.binary_length(lines).to_numpy() + 1)
        firsts = np.flatnonzero(matches(lines, dialect.pattern(left_open=True)))
        for first, last in zip(firsts, stops[np.searchsorted(stops, firsts, "right")], strict=True):
            if not is_start[first]:
                continue
            closed = last < len(lines) and closes[last]
            if ends[last - 1] - ends[first] > MAX_CELL_BYTES:
                if closed or (last == len(lines) and closes_later and closes_later()):
                    raise UserError(
                        f"line {first_number + first} opens a quote that closes over {MAX_CELL_BYTES:,} bytes "
                        "later, which is the limit for a cell. Shorten the cell, or remove the quote."
                    )
            elif closed or (last == len(lines) and closes_later):  # the second waits for the next block
                is_start[first + 1 : last + 1] = stray[first] = False
    bounds = np.flatnonzero(is_start)
    return bounds, stray[bounds[:-1]]


def _regular(written: pa.Array, stray: np.ndarray, dialect: Dialect) -> pa.Array:
    if stray.any():
        lines = written.filter(stray).to_pylist()
        unescaped = pa.array(map(_without_backslashes, lines), TEXT)
        apart = pa.array([_quoted_apart(line, dialect.separator) for line in lines], TEXT)
        mended = pc.if_else(matches(unescaped, dialect.pattern()), unescaped, apart)
        written = pc.replace_with_mask(written, stray, mended)
    if dialect.padded:
        return pc.replace_substring_regex(written, f'({dialect.mark}|^) *("{_INSIDE}")?', r"\1\2")
    return written


def _without_backslashes(line: str) -> str:
    """MySQL and Spark write a quote inside a cell with a backslash before it."""
    return re.sub(r'\\(["\\])', lambda found: found[1].replace('"', '""'), line) if '\\"' in line else line


def _quoted_apart(line: str, separator: str) -> str:
    """Every separator ends a cell, and a quote is text unless a pair of them wraps a whole cell."""
    cells = (
        found[1].replace('""', '"') if (found := re.fullmatch(r'\s*"(.*)"\s*', cell)) else cell
        for cell in line.split(separator)
    )
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
