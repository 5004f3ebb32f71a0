"""Excel and OpenDocument workbooks. A sheet is read whole, since the formats allow nothing else."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.columns.text import spell
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content
from anollm_pipeline.files.grid import Grid
from anollm_pipeline.files.header import HEAD
from anollm_pipeline.files.limits import check_width
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.records import Record, filled
from anollm_pipeline.files.shaping import shape

_CELLS = 1_000_000  # in a chunk
_NOTES = 10  # a sheet of no more rows than this may be a cover or a note


def read_workbook(path: Path, options: ReadOptions) -> Content:
    # Given a file and not a name, calamine goes by the content, so a misnamed workbook opens too.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        try:
            sheet = _choose(book, options.sheet)
        except CalamineError as error:
            if "Cell limit" not in str(error):
                raise
            raise UserError(
                "a sheet spans over 100 million cells. Delete any stray cell far from the table."
            ) from None
    check_width(sheet.width)
    records = _records(sheet)
    head = list(islice(records, HEAD + (options.header_row or 0)))
    grid = Grid.find(head, options.header_row)
    body = (record for record in chain(head, records) if record[0] >= grid.first_line)
    return shape(grid.names, grid.only_rows(_chunks(body, grid)), options)


def _choose(book: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet:
    if wanted is not None:
        name = match_names([str(wanted)], book.sheet_names).get(str(wanted))
        if name is None and str(wanted).isdecimal() and 0 < int(wanted) <= len(book.sheet_names):
            name = book.sheet_names[int(wanted) - 1]
        if name is None:
            raise UserError(f'it has no sheet "{wanted}". Set sheet to one of {_listed(book.sheet_names)}.')
        return book.get_sheet_by_name(name, load_merged_cells=False)
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if not sheets:
        raise UserError(f"it has no visible sheet. Set sheet to one of {_listed(book.sheet_names)}.")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    tables = [
        sheet.name
        for sheet in sheets
        if sheet.height > _NOTES or (sheet.height > 1 and sheet.width >= largest.width) or sheet is largest
    ]
    if len(tables) > 1:
        raise UserError(f"it has tables on several sheets. Set sheet to one of {_listed(tables)}.")
    return largest


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    for line, row in enumerate(rows, (sheet.start or (0, 0))[0] + 1):
        if filled(cells := [_text(cell) for cell in row]):
            yield line, cells


def _text(cell: Any) -> str | None:
    if isinstance(cell, timedelta):  # as the sheet shows it, and as it would be saved in CSV
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.value if isinstance(cell, CellError) else spell(cell, exact=True)


def _chunks(records: Iterator[Record], grid: Grid) -> Iterator[Chunk]:
    while some := list(islice(records, _CELLS // len(grid.names))):
        yield grid.chunk(some)


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
