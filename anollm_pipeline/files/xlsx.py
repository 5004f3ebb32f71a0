"""Writes Excel workbooks. Numbers and times get cells of their type, and text is never a formula or a link."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Literal, NamedTuple

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from anollm_pipeline.columns.text import spell
from anollm_pipeline.errors import UserError

# Excel's limits.
MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_TEXT = 32_767  # UTF-16 units in a cell
_DIGITS = 15
_FIRST_YEAR = 1901  # it has no earlier dates, and programs disagree about those of 1900

_SAMPLE = 200  # the rows that decide the columns' widths
_LINE_HEIGHT = 15.5  # points
_MOST_LINES = 4
_TEXT = "@"  # what is typed into such a cell stays text too
_TOO_LARGE = "Write a .csv or .parquet file."

type Look = Literal["plain", "marked", "entry", "wrapped", "faint", "header"]
_LOOKS: dict[Look, dict[str, Any]] = {
    "plain": {},
    "marked": {"bg_color": "#FFD8C2", "font_color": "#7A2500", "bold": True},
    "entry": {"bg_color": "#FFFBE6", "border": 1, "border_color": "#E0DCC4"},
    "wrapped": {"text_wrap": True},
    "faint": {"font_color": "#767676"},
    "header": {"bold": True, "bg_color": "#E8ECF1", "bottom": 1},
}


class Column(NamedTuple):
    name: str
    look: Look = "plain"
    width: float | None = None  # in characters. None fits the first rows
    number_format: str = "General"
    choices: Sequence[str] = ()  # for a drop-down


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: Sequence[Column]
    rows: Iterable[Sequence[Any]]
    marked: Mapping[int, Collection[int]] = field(default_factory=dict)  # by a row's position, its cells'
    frozen_columns: int = 0
    filters: bool = True


def check_size(rows: int, columns: int) -> None:
    for found, limit, what in (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns"):
        if found > limit:
            raise UserError(f"Excel holds {limit:,} {what} in a sheet, and there are {found:,}. {_TOO_LARGE}")


def write_xlsx(file: BinaryIO, sheets: Iterable[Sheet]) -> None:
    """Row by row, in flat memory. What Excel cannot hold is refused, where the library would cut it short."""
    try:
        with TemporaryDirectory() as scratch:
            book = Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
            writer = _Writer(book)
            for sheet in sheets:
                writer.add(sheet)
            book.close()
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps


class _Writer:
    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._format = cache(self._new_format)

    def _new_format(self, look: Look, number_format: str) -> Format:
        margin = {"align": "left", "indent": 1} if number_format == _TEXT else {}  # from a number to its left
        return self._book.add_format({"num_format": number_format, "valign": "top", **margin, **_LOOKS[look]})

    def add(self, sheet: Sheet) -> None:
        page, columns, rows = self._book.add_worksheet(sheet.name), sheet.columns, iter(sheet.rows)
        first = list(islice(rows, _SAMPLE))
        for position, column in enumerate(columns):
            page.set_column(position, position, column.width or _width(column, [r[position] for r in first]))
            page.write_string(0, position, column.name, self._format("header", _TEXT))
        height = max((_text_lines(c, [row[i] for row in first]) for i, c in enumerate(columns)), default=1)
        line = 0
        for line, row in enumerate(chain(first, rows), 1):
            check_size(line, len(columns))
            if height > 1:  # not every program fits a row to wrapped text, and one height suits any sort
                page.set_row(line, height * _LINE_HEIGHT)
            marked = sheet.marked.get(line - 1, ())
            for position, (cell, column) in enumerate(zip(row, columns, strict=True)):
                if self._write(
                    page, line, position, cell, "marked" if position in marked else column.look, column
                ):
                    raise UserError(
                        f"Excel holds {MAX_TEXT:,} characters in a cell, and row {line:,} has more in "
                        f'"{column.name}". {_TOO_LARGE}'
                    )
        last = line, len(columns) - 1
        for position, column in enumerate(columns):
            if column.choices and line:
                rule = {"validate": "list", "source": list(column.choices)}
                rule["error_message"] = f"Choose one of {', '.join(column.choices)}, or leave it empty."
                page.data_validation(1, position, line, position, rule)
        if sheet.filters:
            page.autofilter(0, 0, *last)
        page.freeze_panes(1, sheet.frozen_columns)
        page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        page.set_landscape()
        page.repeat_rows(0)

    def _write(self, page: Worksheet, line: int, position: int, cell: Any, look: Look, column: Column) -> int:
        """Gives the library's code: 0 if the cell was written whole."""
        if cell is None or cell == "":
            return 0 if look == "plain" else page.write_blank(line, position, None, self._format(look, _TEXT))
        if isinstance(cell, bool):
            return page.write_boolean(line, position, cell, self._format(look, "General"))
        if _is_number(cell):
            long = isinstance(cell, int) and abs(cell) >= 1e11  # which General would show as 1E+11
            shown = self._format(look, "0" if long else column.number_format)
            return page.write_number(line, position, float(cell), shown)
        if clock := _time_format(cell):
            return page.write_datetime(line, position, cell, self._format(look, clock))
        return page.write_string(line, position, spell(cell) or "NaN", self._format(look, _TEXT))


def _is_number(cell: Any) -> bool:
    """One with more digits than Excel keeps, such as a card's number, stays text."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    if not isinstance(cell, int | Decimal):
        return False
    return abs(float(cell)) < 10**_DIGITS and Decimal(f"{float(cell):.{_DIGITS}g}") == cell


def _time_format(cell: Any) -> str | None:
    """None for what Excel has no cell for, such as a time with a zone."""
    if getattr(cell, "tzinfo", None) or (isinstance(cell, date) and cell.year < _FIRST_YEAR):
        return None
    if isinstance(cell, datetime) and cell.time() != time():
        return "yyyy-mm-dd hh:mm:ss"
    return "yyyy-mm-dd" if isinstance(cell, date) else "hh:mm:ss" if isinstance(cell, time) else None


def _width(column: Column, cells: list[Any]) -> float:
    """With room for the filter's button, and for the separators of a formatted number."""
    lengths = (len(f"{cell:,.2f}" if isinstance(cell, float) else spell(cell) or "") for cell in cells)
    return min(max(len(column.name) + 2, *lengths, 6) * 1.1 + 3, 45)


def _text_lines(column: Column, cells: list[Any]) -> int:
    if column.look != "wrapped" or not column.width:
        return 1
    return min(math.ceil(max((len(cell or "") for cell in cells), default=0) / column.width), _MOST_LINES)
