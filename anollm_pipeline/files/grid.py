"""What sheets and delimited text share: lines of cells, of which some are no rows of the table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import letters
from anollm_pipeline.columns.text import TEXT, matches
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import totals
from anollm_pipeline.files.content import Chunk, Reject
from anollm_pipeline.files.header import find_header, looks_like_data, name_columns, units_line
from anollm_pipeline.files.records import Cells, Record, filled, value_columns

_RULE = r"[-=_+]{3,}"
_TOTAL = "it is a total"
_FOOT = 10  # the lines at a table's end that may be its footer


@dataclass(frozen=True)
class Grid:
    """A table's layout, as its first lines show it."""

    header: Cells
    names: list[str | None]  # None for a margin
    first_line: int  # the first that may hold a row
    dense: list[int]  # the columns that nearly every row fills
    valued: list[int]  # the columns of numbers, dates or times
    units_line: int | None  # the line below the header, if it says such as kg or GBP
    separator: str  # between the cells of a reject's text

    @classmethod
    def find(cls, head: Sequence[Record], header_row: int | None, separator: str = ",") -> Self:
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
        header = _with_trailing_separators(header, body)
        body = [record for record in body if len(record[1]) == len(header)]
        counts = np.sum([[bool(cell) for cell in cells] for _, cells in body], axis=0)
        dense = np.flatnonzero(counts > max(0.9 * len(body) - 3, len(body) / 2)).tolist()
        valued = value_columns([cells for _, cells in body[:20]])
        return cls(header, name_columns(header, body), line + 1, dense, valued, units_line(body), separator)

    def chunk(self, records: Sequence[Record], rejects: Sequence[Reject] = ()) -> Chunk:
        """Records of the header's width as a chunk, with its columns by position."""
        columns = list(zip(*(cells for _, cells in records), strict=True)) or [()] * len(self.names)
        arrays = [pa.array([cell or None for cell in column], TEXT) for column in columns]
        rows = pa.record_batch(arrays, [str(position) for position in range(len(arrays))])
        return Chunk(rows, np.array([line for line, _ in records], np.int64), list(rejects))

    def only_rows(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Drop blank lines, and reject totals, footers, repeated headers and cells outside the columns."""
        waiting = None  # held back until it is known whether it ends the table
        for chunk in chunks:
            chunk = _without_blank_lines(chunk)
            if waiting is not None and len(chunk.lines) < _FOOT:
                rows = pa.concat_batches([waiting.rows, chunk.rows])
                chunk = Chunk(rows, np.append(waiting.lines, chunk.lines), waiting.rejects + chunk.rejects)
            elif waiting is not None:
                yield self._reject(waiting, self._strays(waiting))
            waiting = chunk
        if waiting is not None:
            yield self._reject(waiting, self._footers(waiting) | self._strays(waiting))

    def _strays(self, chunk: Chunk) -> dict[int, str]:
        reasons = dict.fromkeys(
            np.flatnonzero(chunk.lines == self.units_line).tolist(), "it holds the columns' units"
        )
        suspects = self._suspects(chunk.rows)
        for row, cells in zip(suspects.tolist(), _cells(chunk.rows.take(suspects)), strict=True):
            if len(self.names) > 1 and (reason := self._why_no_row(cells, chunk.rows)):
                reasons[row] = reason
        for name, column in zip(self.names, chunk.rows.columns, strict=True):
            if name is None and column.null_count < len(column):
                outside = np.flatnonzero(matches(column, r"\S"))
                reasons |= dict.fromkeys(outside, "it has a cell outside the named columns")
        return reasons

    def _suspects(self, rows: pa.RecordBatch) -> np.ndarray:
        """The few positions that are worth a look in Python."""
        first = pc.coalesce(*rows.columns)
        suspect = matches(first, rf"(?i)^\s*(?:{totals.TOTAL}|{_RULE})[\s:]*$")
        suspect |= pc.ends_with(first, filled(self.header)[0]).to_numpy(zero_copy_only=False)
        gaps = [rows[i].is_null().to_numpy(zero_copy_only=False) for i in self.dense if rows[i].null_count]
        if len(gaps) > 1:
            sparse = np.sum(gaps, axis=0) > 1
            suspect[sparse] |= matches(first.filter(sparse), f"(?i){totals.TOTAL_WORD}")
        return np.flatnonzero(suspect)

    def _why_no_row(self, cells: Cells, rows: pa.RecordBatch) -> str | None:
        if _trimmed(cells) == _trimmed(self.header):
            return "it repeats the header"
        if all(re.fullmatch(_RULE, cell.strip()) for cell in filled(cells)):
            return "it is a ruled line"
        if totals.says_total(cells):
            in_place_of_a_value = cells.index(filled(cells)[0]) in self.valued
            is_total = in_place_of_a_value or (self._is_sparse(cells) and totals.holds_only_figures(cells))
        else:
            is_total = self._is_sparse(cells) and totals.is_subtotal(cells, rows)
        return _TOTAL if is_total else None

    def _footers(self, chunk: Chunk) -> dict[int, str]:
        """At the table's end, less is proof enough."""
        start = max(len(chunk.lines) - _FOOT, 1)
        reasons = {}
        for row, cells in reversed(list(enumerate(_cells(chunk.rows[start:]), start))):
            above = chunk.rows[:row]
            if self._is_last_total(cells, above):
                reasons[row] = _TOTAL
            elif self._is_sparse(cells) and totals.is_note(cells) and not totals.has_occurred(cells, above):
                reasons[row] = "it is a note below the table"
            else:
                break
        return reasons

    def _is_last_total(self, cells: Cells, above: pa.RecordBatch) -> bool:
        says_so = totals.says_total(cells)
        if says_so and totals.holds_only_figures(cells) and not totals.has_occurred(cells, above):
            return True
        if self._is_sparse(cells):
            return totals.adds_up(cells, above, fewest=2)
        # In a fuller line a sum of few numbers may be chance.
        return (says_so or self._gaps(cells) > 0) and totals.adds_up(cells, above, fewest=5)

    def _gaps(self, cells: Cells) -> int:
        return sum(not filled([cells[position]]) for position in self.dense)

    def _is_sparse(self, cells: Cells) -> bool:
        return self._gaps(cells) >= max(2, len(self.dense) / 3)

    def _reject(self, chunk: Chunk, reasons: dict[int, str]) -> Chunk:
        if not reasons:
            return chunk
        out = np.isin(np.arange(len(chunk.lines)), list(reasons))
        rejects = [
            Reject(
                int(chunk.lines[row]), reasons[int(row)], self.separator.join(cell or "" for cell in cells)
            )
            for row, cells in zip(np.flatnonzero(out), _cells(chunk.rows.filter(out)), strict=True)
        ]
        return Chunk(chunk.rows.filter(~out), chunk.lines[~out], sorted(chunk.rejects + rejects))


def _with_trailing_separators(header: Cells, body: Sequence[Record]) -> Cells:
    """Some programs end the rows with a separator and not the header, or the other way round."""
    if sum(len(cells) == len(header) + 1 and not filled(cells[-1:]) for _, cells in body) > 0.8 * len(body):
        return [*header, None]
    if not filled(header[-1:]) and sum(len(cells) == len(header) - 1 for _, cells in body) > len(body) / 2:
        return header[:-1]
    return header


def _without_blank_lines(chunk: Chunk) -> Chunk:
    blank = np.ones(len(chunk.lines), bool)
    for column in chunk.rows.columns:
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not blank.any():
            return chunk
    return Chunk(chunk.rows.filter(~blank), chunk.lines[~blank], chunk.rejects)


def _cells(rows: pa.RecordBatch) -> list[tuple[str | None, ...]]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def _trimmed(cells: Cells) -> list[str]:
    return [cell.strip("\ufeff ") for cell in filled(cells)]
