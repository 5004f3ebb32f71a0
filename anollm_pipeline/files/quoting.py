"""Delimited text as numbered records whose quotes are in order.

Arrow's parser cannot number lines, and lets a stray quote swallow the lines after it. So this comes first.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import TEXT, matches
from anollm_pipeline.files.decoding import check_last_line
from anollm_pipeline.files.limits import MAX_CELL_BYTES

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


def records(blocks: Iterable[str], dialect: Dialect) -> Iterator[Records]:
    waiting, first = "", 1
    blank = r'(?:[\s\p{Z}]*|"[\s\p{Z}]*")'
    for block in chain(blocks, [""]):
        check_last_line(block)
        if not (text := waiting + block):
            return
        lines = pc.split_pattern(pa.array([text.removesuffix("\n")], TEXT), "\n").flatten()
        bounds, stray = np.arange(len(lines) + 1), np.zeros(len(lines), bool)
        written = lines
        if '"' in text:
            bounds, stray = _bounds(lines, dialect, more_follows=bool(block))
            written = pc.binary_join(pa.LargeListArray.from_arrays(bounds, lines), pa.scalar("\n", TEXT))
        regular = _regular(written, stray, dialect)
        kept = ~matches(regular, f"^{blank}(?:{dialect.mark}{blank})*$")
        yield Records(first + bounds[:-1][kept], written.filter(kept), regular.filter(kept))
        waiting, first = "".join(f"{line}\n" for line in lines[bounds[-1] :].to_pylist()), first + bounds[-1]


def _bounds(lines: pa.Array, dialect: Dialect, more_follows: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each record's first line and the last one's end, and a mask of the records that have a stray quote."""
    is_start, stray = np.ones(len(lines) + 1, bool), ~matches(lines, dialect.pattern())
    if stray.any():
        opens = matches(lines, dialect.pattern(left_open=True))
        going_on = pc.utf8_replace_slice(lines, 0, 0, '"')  # each line as the rest of a quoted cell
        closes = np.append(matches(going_on, dialect.pattern()), False)
        stops = np.flatnonzero(np.append(~matches(going_on, dialect.pattern(left_open=True)), True))
        ends = np.cumsum(pc.binary_length(lines).to_numpy() + 1)
        firsts = np.flatnonzero(opens)
        for first, last in zip(firsts, stops[np.searchsorted(stops, firsts, "right")], strict=True):
            if not is_start[first] or ends[last - 1] - ends[first] > MAX_CELL_BYTES:
                continue
            if closes[last]:
                is_start[first + 1 : last + 1] = stray[first] = False
            elif last == len(lines) and more_follows:  # the quote may close in the next block
                is_start[first + 1 :] = False
                break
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
