"""What the reader gives for a file of any format."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import fold_name, letters
from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.limits import MAX_CELL_BYTES, check_width

CHUNK_CELLS = 1_000_000

log = logging.getLogger(__name__)


class Reject(NamedTuple):
    """A line that is no row of the table."""

    line: int
    reason: str  # quotes no cell
    text: str


class Chunk(NamedTuple):
    """A stretch of a file. It may hold rejects and no rows."""

    rows: pa.RecordBatch  # every cell is large_string, as typed, and null where empty
    lines: np.ndarray  # from 1: each row's first line, its row in the sheet, or its Parquet row
    rejects: list[Reject]


@dataclass(frozen=True)
class Content:
    """A file's rows, to be gone through once. A fault further down the file raises UserError on the way."""

    columns: list[str]  # trimmed, and with repeats merged
    chunks: Iterator[Chunk]
    usual_decimal: Literal["."] | None = "."  # for `Schema.draft`; None if semicolons leave the mark in doubt
    encoding: str | None = None  # in which a text file was read
    sheet: str | None = None  # from which a workbook was read
    other_sheets: Sequence[str] = ()  # that hold something, and were taken for covers or notes

    @classmethod
    def of(cls, headers: Sequence[str | None], chunks: Iterable[Chunk], **facts: Any) -> Self:
        """From columns by position, of which those with no header are left out."""
        groups: dict[str, tuple[str, list[int]]] = {}
        for position, header in enumerate(headers):
            if header is not None:
                if "\0" in header:
                    raise UserError(f"the name of column {letters(position)} holds a NUL. Rename it.")
                name = header.replace("\ufeff", "").strip() or f"column {letters(position)}"
                groups.setdefault(fold_name(name), (name, []))[1].append(position)
        check_width(len(groups))
        if not groups:
            raise UserError("it is empty. Export it again.")
        positions = dict(groups.values())
        return cls(list(positions), (_named(chunk, positions) for chunk in chunks), **facts)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, TEXT) for name in self.columns])

    def report_sheets(self, file: str) -> None:
        for other in self.other_sheets:
            message = (
                '%s: read the sheet "%s", and left out "%s", which seems to be a note. Set sheet to choose.'
            )
            log.warning(message, file, self.sheet, other)

    def collect(self) -> tuple[pd.DataFrame, np.ndarray, list[Reject]]:
        """All the rows in memory, their lines, and the rejects."""
        chunks = list(self.chunks)
        rows = pa.Table.from_batches([chunk.rows for chunk in chunks], self.schema)
        lines = np.concatenate([np.empty(0, np.int64), *(chunk.lines for chunk in chunks)])
        return rows.to_pandas(), lines, [reject for chunk in chunks for reject in chunk.rejects]


def by_position(columns: Iterable[Any]) -> pa.RecordBatch:
    """Columns of text as a chunk's rows, with null for the empty string."""
    nulled = [_without_empties(pa.array(column, TEXT)) for column in columns]
    return pa.record_batch(nulled, [str(position) for position in range(len(nulled))])


def _without_empties(cells: pa.Array) -> pa.Array:
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if empty.true_count else cells


def _named(chunk: Chunk, positions: dict[str, list[int]]) -> Chunk:
    columns = {}
    for name, (position, *repeats) in positions.items():
        cells = columns[name] = chunk.rows.column(position)
        if (row := pc.index(pc.greater(pc.binary_length(cells), MAX_CELL_BYTES), True).as_py()) >= 0:
            raise UserError(
                f"line {chunk.lines[row]} has a cell of over {MAX_CELL_BYTES:,} bytes. Shorten it."
            )
        for repeat in repeats:
            both = (pc.utf8_trim_whitespace(chunk.rows.column(i).fill_null("")) for i in (position, repeat))
            if (row := pc.index(pc.equal(*both), False).as_py()) >= 0:
                raise UserError(
                    f'two columns are named "{name}", and they differ on line {chunk.lines[row]}. Rename or '
                    "remove one of them."
                )
    return Chunk(pa.record_batch(columns), chunk.lines, chunk.rejects)
