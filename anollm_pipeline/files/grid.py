"""What sheets and delimited text share: lines of cells, of which some are no rows of the table."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import letters
from anollm_pipeline.columns.text import matches
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import totals
from anollm_pipeline.files.content import Chunk, Reject
from anollm_pipeline.files.header import find_header, looks_like_data, name_columns, units_line
from anollm_pipeline.files.records import Cells, Record, filled, value_columns

_RULE = r"^\s*[-=_+]{3,}\s*$"
_FOOT = 10  # the lines at a table's end that may be its footer


class Grid:
    """A table's layout, as its first lines show it. `separator` goes between the cells of a reject's text."""

    def __init__(self, head: Sequence[Record], header_row: int | None, separator: str = ",") -> None:
        if not head:
            raise UserError("it is empty. Export it again.")
        position = find_header(head, header_row)
        body = head[position + 1 :]
        line, header = head[position] if position >= 0 else (0, [letters(i) for i in range(len(head[0][1]))])
        if header_row is None and looks_like_data(header, body):
            raise UserError(
                f"line {line} holds values where the columns' names should be. Add a header, or set "
                "header_row to its line, or to 0 if there is none."
            )
        if sum(len(row) == len(header) + 1 and not filled(row[-1:]) for _, row in body) > 0.8 * len(body):
            header = [*header, None]  # the rows end with a separator, and the header does not
        body = [(n, [*row, *[None] * spare]) for n, row in body if (spare := len(header) - len(row)) >= 0]
        counts = np.sum([[bool(cell) for cell in cells] for _, cells in body], axis=0)
        self.header, self.separator, self.first_line = header, separator, line + 1
        self.names, self.units_line = name_columns(header, body), units_line(body)
        self.dense = np.flatnonzero(counts > max(0.9 * len(body) - 3, len(body) / 2))  # nearly always filled
        self.valued = value_columns([cells for _, cells in body[:20]])

    def only_rows(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Drop blank lines, and reject totals, footers, repeated headers and cells outside the columns."""
        waiting = None  # held back until it is known whether it ends the table
        for chunk in map(_without_blank_lines, chunks):
            if waiting is not None and len(chunk.lines) < _FOOT:
                rows = pa.concat_batches([waiting.rows, chunk.rows])
                chunk = Chunk(rows, np.append(waiting.lines, chunk.lines), waiting.rejects + chunk.rejects)
            elif waiting is not None:
                yield self._reject(waiting, self._strays(waiting))
            waiting = chunk
        if waiting is not None:
            yield self._reject(waiting, self._footers(waiting.rows) | self._strays(waiting))

    def _strays(self, chunk: Chunk) -> dict[int, str]:
        units = np.flatnonzero(chunk.lines == self.units_line).tolist()
        reasons = dict.fromkeys(units, "it holds the columns' units")
        first = pc.coalesce(*chunk.rows.columns)  # it shows the few lines that are worth a look in Python
        suspect = matches(first, "|".join([totals.TOTAL, totals.SUBTOTAL, _RULE]))
        suspect |= pc.ends_with(first, filled(self.header)[0]).to_numpy(zero_copy_only=False)
        for row, cells in _cells(chunk.rows, np.flatnonzero(suspect & (len(self.names) > 1))):
            if [cell.strip("\ufeff ") for cell in filled(cells)] == list(map(str.strip, filled(self.header))):
                reasons[row] = "it repeats the header"
            elif all(re.match(_RULE, cell) for cell in filled(cells)):
                reasons[row] = "it is a ruled line"
            elif totals.is_total(cells, chunk.rows, self.valued, self._gaps(cells)[1]):
                reasons[row] = "it is a total"
        for name, column in zip(self.names, chunk.rows.columns, strict=True):
            if name is None:
                outside = np.flatnonzero(matches(column, r"\S")).tolist()
                reasons |= dict.fromkeys(outside, "it has a cell outside the named columns")
        return reasons

    def _footers(self, rows: pa.RecordBatch) -> dict[int, str]:
        reasons = {}
        for row, cells in _cells(rows, np.arange(len(rows))[:0:-1][:_FOOT]):
            if not (reason := totals.why_footer(cells, rows[:row], *self._gaps(cells))):
                break
            reasons[row] = reason
        return reasons

    def _gaps(self, cells: Cells) -> tuple[bool, bool]:
        """Whether a line lacks any of the cells that nearly every row has, and whether it lacks many."""
        count = sum(not filled([cells[position]]) for position in self.dense.tolist())
        return count > 0, count >= max(2, len(self.dense) / 3)

    def _reject(self, chunk: Chunk, reasons: dict[int, str]) -> Chunk:
        out = np.isin(np.arange(len(chunk.lines)), list(reasons))
        rejects = [
            Reject(int(chunk.lines[row]), reasons[row], self.separator.join(cell or "" for cell in cells))
            for row, cells in _cells(chunk.rows, np.flatnonzero(out))
        ]
        return Chunk(chunk.rows.filter(~out), chunk.lines[~out], sorted(chunk.rejects + rejects))


def _without_blank_lines(chunk: Chunk) -> Chunk:
    kept = np.zeros(len(chunk.lines), bool)
    for column in chunk.rows.columns:
        if (kept := kept | ~pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)).all():
            return chunk
    return Chunk(chunk.rows.filter(kept), chunk.lines[kept], chunk.rejects)


def _cells(rows: pa.RecordBatch, positions: np.ndarray) -> Iterator[tuple[int, Cells]]:
    return zip(
        positions.tolist(), (list(row.values()) for row in rows.take(positions).to_pylist()), strict=True
    )
