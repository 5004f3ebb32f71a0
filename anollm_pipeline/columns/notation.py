"""Which decimal mark and which order of day and month hold for a column.

A cell that only one notation can read, such as 2,5 or 25/03/2026, is a vote for it. It takes many votes to
decide anything, so a stray cell is only unreadable. Training settles each column, and a later file keeps to
that unless many of its cells vote otherwise, as when a colleague abroad saves the night's export.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns import numbers, times
from anollm_pipeline.columns.column import Column, Notation
from anollm_pipeline.columns.numbers import Mark
from anollm_pipeline.columns.text import matches
from anollm_pipeline.errors import UserError

type Cells = Mapping[str, pa.Array]  # the same rows of each column
Votes = Counter[Any]  # by mark or order. None counts the cells that can be read in more than one way

_MANY = 0.05  # of the rows
_USUAL = 0.1  # of the rows, for a second way of writing to be a column's habit and not a slip


def settle_marks(columns: Cells, setting: Mark | None, usual: Mark | None) -> dict[str, Mark]:
    """A column goes by the setting, else by its own cells or the other columns', else by `usual`."""
    if setting:
        return dict.fromkeys(columns, setting)
    votes = {name: numbers.mark_votes(cells) for name, cells in columns.items()}
    marks = _settle(votes, columns)
    for name, mark in marks.items():
        if not (mark or usual) and votes[name][None]:
            raise UserError(
                f'Column "{name}" has numbers like 1.234 or 1,234, and too few cells show whether the mark '
                'sets off decimals or thousands. Set decimal to "." or ",".'
            )
    return {name: mark or usual or "." for name, mark in marks.items()}


def settle_orders(columns: Cells, date_format: str | None) -> dict[str, times.Order | None]:
    """A column goes by the setting, else by its own cells or the other columns'. None: it never came up."""
    if date_format:
        return dict.fromkeys(columns, times.order_of(date_format))
    orders = _settle({name: times.order_votes(cells) for name, cells in columns.items()}, columns)
    return {name: order or _last_resort(name, columns[name]) for name, order in orders.items()}


def of_file(cells: Cells, columns: Mapping[str, Column]) -> dict[str, Notation]:
    """How to read the number and time columns of the file that these cells are a sample of."""
    found = {}
    marks = {name: columns[name].decimal for name in cells if columns[name].role == "number"}
    votes: dict[str, Votes] = {name: numbers.mark_votes(cells[name]) for name in marks}
    for name, mark in _turn(marks, votes, cells).items():
        mark = marks[name] if columns[name].decimal_given else mark
        found[name] = Notation(mark, None, mixed=votes[name][","] >= _USUAL * len(cells[name]))
    orders = {name: columns[name].date_order for name in cells if columns[name].role == "time"}
    votes = {name: times.order_votes(cells[name], orders[name]) for name in orders}
    for name, order in _turn(orders, votes, cells).items():
        order = orders[name] if columns[name].date_format else order or _last_resort(name, cells[name])
        filled = cells[name].drop_null()
        found[name] = Notation(".", order, mixed=matches(filled, times.COUNTED).sum() >= _USUAL * len(filled))
    return found


def _settle(votes: Mapping[str, Votes], cells: Cells) -> dict[str, Any]:
    """A sparse column's few votes count for itself alone, and only if the other columns show nothing."""
    shown = {name: _winner(votes[name], len(cells[name]), len(cells[name])) for name in votes}
    common = _agreed(shown.values())
    return {
        name: shown[name] or common or _winner(votes[name], votes[name].total(), len(cells[name]))
        for name in votes
    }


def _turn(settled: Mapping[str, Any], votes: Mapping[str, Votes], cells: Cells) -> dict[str, Any]:
    """A column whose own cells show nothing turns with the others."""
    shown = {name: _winner(votes[name], len(cells[name]), len(cells[name])) for name in settled}
    changed = _agreed(shown[name] for name in settled if shown[name] != settled[name])
    return {name: shown[name] or changed or settled[name] for name in settled}


def _winner(votes: Votes, among: int, rows: int) -> Any:
    """The notation that leads by many votes: a share of `among`, and five unless there are hardly more."""
    ranked = [vote for vote in votes.most_common() if vote[0]] + [(None, 0)] * 2
    (best, first), (_, second) = ranked[:2]
    many = max(_MANY * among, min(5, among / 2), min(2, rows / 2))
    return best if first - second >= many else None


def _agreed(notations: Iterable[Any]) -> Any:
    known = set(notations) - {None}
    return known.pop() if len(known) == 1 else None


def _last_resort(name: str, cells: pa.Array) -> times.Order | None:
    """No country puts the month first in 01.02.2026. A stray 01/02/2026 is only an unreadable cell."""
    dates = cells.filter(matches(cells, times.IN_NUMBERS))
    if not len(dates):
        return None
    if matches(dates, r"\d\. ?\d+\. ?\d{4}").mean() > 0.5:
        return "dmy"
    swappable = np.isnat(times.read_times(dates)) & ~np.isnat(times.read_times(dates, "dmy"))
    if swappable.sum() > _MANY * (len(cells) - cells.null_count):
        raise UserError(
            f'Column "{name}" has dates whose day and month could be swapped, and too few cells show which '
            'is first. Set date_format to "%d/%m/%Y" or "%m/%d/%Y".'
        )
    return None
