"""Excel and OpenDocument workbooks. A sheet is read whole, since the formats allow nothing else."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import python_calamine as calamine
from python_calamine import CalamineSheet as Sheet

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.columns.text import spell
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import CHUNK_CELLS, Chunk, Content, by_position
from anollm_pipeline.files.grid import Grid
from anollm_pipeline.files.header import HEAD
from anollm_pipeline.files.limits import check_sheet, check_width
from anollm_pipeline.files.ods import Merged
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.records import Record, filled, in_hours
from anollm_pipeline.files.xls import padded_cells
from anollm_pipeline.files.zipped import UNCALCULATED, mend

_NOTES = 10  # a sheet of no more rows than this may be a cover or a note


def read_workbook(path: Path, options: ReadOptions) -> Content:
    with _opened(path) as (book, moved, in_ods):
        sheet, others = _choose(book, options.sheet, load_merged=not in_ods)
        merged = in_ods[book.sheet_names.index(sheet.name)] if in_ods else sheet.merged_cell_ranges
    check_width(sheet.width)
    check_sheet(sheet.height, sheet.width)
    records = _records(sheet, merged, moved, padded_cells(path, sheet.name))
    head = list(islice(records, HEAD + (options.header_row or 0)))
    grid = Grid(head, options.header_row)
    if tables := [other.name for other in others if _is_table(other, sheet, grid)]:
        raise UserError(
            f"it has tables on several sheets. Set sheet to one of {_listed([sheet.name, *tables])}."
        )
    chunks = map(_calculated, grid.only_rows(_chunks(chain(head, records), grid)))
    return Content.of(grid.names, chunks, sheet=sheet.name, other_sheets=[other.name for other in others])


def workbook_heads(path: Path) -> dict[str, list[str]]:
    with _opened(path) as (book, _, _):
        names = [s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        heads = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD)
            for name in names
        }
    return {
        name: [cell for cell in chain(*rows) if cell and isinstance(cell, str)]
        for name, rows in heads.items()
    }


@contextmanager
def _opened(path: Path) -> Iterator[tuple[calamine.CalamineWorkbook, dict[int, int], list[Merged]]]:
    # Given a file and not a name, calamine goes by the content, so a misnamed workbook opens too.
    with path.open("rb") as file, TemporaryFile() as copy:
        zipped = file.peek(2).startswith(b"PK")
        moved, in_ods = mend(file, copy) if zipped else ({}, [])
        copy.seek(0)
        with calamine.CalamineWorkbook.from_filelike(copy if zipped else file) as book:
            yield book, moved, in_ods


def _choose(
    book: calamine.CalamineWorkbook, wanted: str | int | None, load_merged: bool
) -> tuple[Sheet, list[Sheet]]:
    """The wanted sheet. Or else the largest, and the other visible ones that are not empty."""
    names, visible = book.sheet_names, (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
    chosen = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == visible]
    if wanted is not None:
        numbered = [name for number, name in enumerate(names, 1) if str(number) == str(wanted)]
        chosen = list(match_names([str(wanted)], names).values()) or numbered
    if not chosen:
        missing = "visible sheet" if wanted is None else f'sheet "{wanted}"'
        raise UserError(f"it has no {missing}. Set sheet to one of {_listed(names)}.")
    sheets = [book.get_sheet_by_name(name, load_merged_cells=load_merged) for name in chosen]
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    return largest, [sheet for sheet in sheets if sheet.height and sheet is not largest]


def _is_table(other: Sheet, largest: Sheet, grid: Grid) -> bool:
    """By its size, or because it has rows under two or more of the largest one's headers."""
    if other.height > (1 if other.width >= largest.width else _NOTES):
        return True
    names, lines = filled(grid.header), (list(map(_text, row)) for row in other.to_python()[:-1])
    return any(len(match_names(names, filled(cells))) > 1 for cells in lines)


def _records(
    sheet: Sheet, merged: Merged, moved: dict[int, int], codes: dict[tuple[int, int], str]
) -> Iterator[Record]:
    """The lines that are not blank. A cell that is merged over several of them is in each."""
    top, left = sheet.start or (0, 0)
    every = enumerate(sheet.to_python(preserve_errors=True, empty_as_none=True), top + 1)
    rows = {moved.get(line, line): row for line, row in every if row.count(None) < len(row)}
    for (line, column), code in codes.items():
        rows[line + 1][column - left] = code
    lines = list(rows)
    for (first, column), (last, _) in merged:
        if first + 1 in rows and 0 <= column - left < sheet.width:
            for line in lines[bisect_left(lines, first + 1) : bisect_left(lines, last + 2)]:
                rows[line][column - left] = rows[first + 1][column - left]
    return ((line, cells) for line, row in rows.items() if filled(cells := [_text(cell) for cell in row]))


def _text(cell: Any) -> str | None:
    if isinstance(cell, timedelta):
        return in_hours(cell)
    return cell.value if isinstance(cell, calamine.CellError) else spell(cell, exact=True)


def _chunks(records: Iterator[Record], grid: Grid) -> Iterator[Chunk]:
    body = (record for record in records if record[0] >= grid.first_line)
    while some := dict(islice(body, CHUNK_CELLS // len(grid.names))):
        yield Chunk(by_position(zip(*some.values(), strict=True)), np.array(list(some), np.int64), [])


def _calculated(chunk: Chunk) -> Chunk:
    """A formula with no value does no harm in a title or a total, so only the rows are looked at."""
    for cells in chunk.rows.columns:
        if (row := cells.index(UNCALCULATED).as_py()) >= 0:
            raise UserError(f"line {chunk.lines[row]} has a formula with no stored value. Save it in Excel.")
    return chunk


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
