"""Where the table starts in a sheet or a text file, and what its columns are called."""

import re
from collections.abc import Sequence
from statistics import median_high

from anollm_pipeline.columns.names import letters
from anollm_pipeline.columns.text import MISSING_MARKS
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.records import Cells, Record, filled, is_value, value_columns

HEAD = 200  # the records that are looked at to find the table


def find_header(head: Sequence[Record], header_row: int | None) -> int:
    """The header's position among the first records that are not blank, or -1 for a table without one."""
    if header_row is None:
        return _fullest_above_data(head)
    lines = [line for line, _ in head]
    if header_row and header_row not in lines:
        raise UserError(
            f"header_row is {header_row}, but that line is blank or missing. Give the names' line."
        )
    return lines.index(header_row) if header_row else -1


def looks_like_data(header: Cells, body: Sequence[Record]) -> bool:
    """Whether the supposed header has numbers or dates wherever the rows below it have them."""
    values = [cell.strip() for cell in filled(header) if is_value(cell)]
    if all(re.fullmatch(r"(19|20)\d\d", value) for value in values):  # none at all, or years
        return False
    if len(values) > 1 and any(values == [str(first + i) for i in range(len(values))] for first in (0, 1)):
        return False
    for position, name in enumerate(header):
        below = [is_value(cells[position]) for _, cells in body[:20] if position < len(cells)]
        if filled([name]) and not is_value(name) and sum(below) > len(below) / 2:
            return False
    return True


def name_columns(header: Cells, body: Sequence[Record]) -> list[str | None]:
    """A name for each position, with None for a margin: a column that has no name and is not in use."""
    last = max((position for position, name in enumerate(header) if filled([name])), default=-1)
    names: list[str | None] = [name if filled([name]) else None for name in header]
    for position in [position for position, name in enumerate(names) if name is None]:
        if sum(len(filled([cells[position]])) for _, cells in body) > (position > last) * len(body) / 2:
            names[position] = f"column {letters(position)}"
    return names


def units_line(body: Sequence[Record]) -> int | None:
    """The first line below the header, if it has words such as kg or GBP above the columns of numbers."""
    if len(body) < 4:
        return None
    line, first = body[0]
    rest = [cells for _, cells in body[1:]]
    words = filled([first[position] for position in value_columns(rest[:20])])
    if not words or any(is_value(cell) or len(cell) > 12 for cell in filled(first)):
        return None
    # A row may lack its numbers, too. Its cells then say NULL, or come back further down.
    alone, bracketed = len(words) == len(filled(first)), words[0].strip().startswith(("(", "["))
    missing = [word.strip().lower() in MISSING_MARKS for word in words]
    if all(missing) or (any(missing) and not alone):
        return None
    if any(cell and cell in column for cell, column in zip(first, zip(*rest, strict=True), strict=True)):
        return None
    return line if len(words) > 1 or alone or bracketed else None


def _fullest_above_data(head: Sequence[Record]) -> int:
    """A title or a note fills fewer cells than the header, which lies above the first row of values."""
    sizes = [len(filled(cells)) for _, cells in head]
    usual = median_high(sizes[len(sizes) // 2 :])
    values = [{position for position, cell in enumerate(cells) if is_value(cell)} for _, cells in head[:50]]
    # A note such as "Exported:, 2026-01-31" has a value too, but not in line with the next row's.
    starts = (
        i
        for i, (_, cells) in enumerate(head[:50])
        if values[i]
        and sizes[i] > usual / 2
        and not filled(cells)[0].rstrip().endswith(":")
        and (i + 1 == len(values) or (values[i] & values[i + 1] and sizes[i] >= min(usual, 3)))
    )
    first_full = next(i for i, size in enumerate(sizes) if size >= usual)
    data = next(starts, None)
    if data is None or data > first_full + 10:
        # Above rows of words alone, a line that lacks one name before its last is still the header.
        names, row = head[max(first_full - 1, 0)][1], head[first_full][1]
        if first_full and sizes[first_full - 1] == usual - 1 and filled(names[len(row) - 1 :]):
            return first_full - 1
        data = first_full + 1
    if data == 0 or (widest := max(sizes[:data])) <= usual / 2:
        return data
    fullest = [i for i in range(data) if sizes[i] == widest]
    # Of equally full lines, one that a blank line sets apart from another is a note.
    set_apart = data - 1 in fullest[1:] and head[data - 1][0] > head[data - 2][0] + 1 and not values[data - 1]
    above_values = data <= first_full + 10 and values[min(data, len(values) - 1)]
    return data - 1 if set_apart and above_values else fullest[0]
