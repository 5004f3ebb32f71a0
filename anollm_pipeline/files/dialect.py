"""Which separator a text file has, as its first lines show it."""

import re
from collections import Counter
from typing import TextIO

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.decoding import rewind
from anollm_pipeline.files.header import HEAD, find_header, looks_like_data
from anollm_pipeline.files.limits import check_width
from anollm_pipeline.files.lines import Dialect, Lines
from anollm_pipeline.files.records import Cells, Record, filled, value_columns

_SEPARATORS = "\t;|,"  # the earlier wins a tie, since cells hold commas far more often than tabs
_ONE_COLUMN = "\x1f"
_DECLARED = r'"?sep=(.)"?'  # a first line by which a file tells Excel its separator


def find_dialect(text: TextIO, start: str, header_row: int | None) -> tuple[Dialect, list[Record]]:
    """The dialect under which a header and most lines below it have the same number of cells."""
    declared = re.match(_DECLARED + "\n", start)
    found = []
    for separator in declared[1] if declared else _SEPARATORS:
        if separator in start:
            dialect = Dialect(separator)
            head = _head(text, dialect, header_row)
            if head and (fit := _fit(head, header_row)):
                found.append((fit, dialect, head))
    if not found:
        head = _head(text, Dialect(_ONE_COLUMN), header_row)
        if header_row is None:
            _check_one_column([filled(cells)[0] for _, cells in head])
        return Dialect(_ONE_COLUMN), head
    _, dialect, head = max(found, key=lambda candidate: candidate[0])
    names = head[max(find_header(head, header_row), 0)][1][1:]
    if all(name.startswith(" ") for name in filled(names)):
        dialect = Dialect(dialect.separator, padded=True)
        head = _head(text, dialect, header_row)
    return dialect, head


def _head(text: TextIO, dialect: Dialect, header_row: int | None) -> list[Record]:
    rewind(text)
    head: list[Record] = []
    for line, cells, written in Lines(text).records(dialect, to_the_end=True):
        if filled(cells) and not re.fullmatch(_DECLARED, written):
            head.append((line, cells))
        if len(head) == 1:
            check_width(len(filled(cells)))
        if len(head) == HEAD + (header_row or 0):
            break
    return head


def _fit(head: list[Record], header_row: int | None) -> tuple[bool, bool, int] | None:
    """How well a separator suits the lines that it made, or None if it does not."""
    position = max(find_header(head, header_row), 0)
    header, body = head[position][1], head[position + 1 :]
    widths = Counter(len(cells) for _, cells in body)
    agreeing = widths[len(header)] or max(widths[len(header) - 1], widths[len(header) + 1]) * (position == 0)
    # Below a one-word first line, commas may be no more than the punctuation of a single column.
    if len(header) < 2 or (position and len(head[0][1]) == 1 and not _is_table(header, body, agreeing)):
        return None
    unsplit = any(other in name for name in filled(header) for other in _SEPARATORS[:-1])
    return agreeing >= len(body) / 2, not unsplit, agreeing


def _is_table(header: Cells, body: list[Record], agreeing: int) -> bool:
    return agreeing >= 0.8 * len(body) - 1 and agreeing > 0 and not looks_like_data(header, body)


def _check_one_column(lines: list[str]) -> None:
    """Refuse a table that is packed into one column, where none of its numbers would be checked."""
    for mark in (*_SEPARATORS, "~", "^", None):
        rows = [line.split(mark) for line in lines]
        even = len(rows) > 3 and len({len(row) for row in rows}) == 1
        if even and len(rows[0]) > (1 if mark else 2) and value_columns(rows[1:]):  # 12 kg is one cell
            between = f"{mark!r}" if mark else "spaces"
            raise UserError(
                f"each line is one cell, though it seems to hold {len(rows[0])} with {between} between them. "
                "Save it with commas between the columns and no quotes around whole lines. If it is one "
                "column, set header_row."
            )
