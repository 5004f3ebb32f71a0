"""The codes in an old Excel workbook that a format such as 00000 pads. calamine gives no formats, so xlrd does."""

import io
import re
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.padding import padded_code, padding_of

# A record of a number format that starts with 00, in one or two bytes a letter. Few workbooks have one.
_HAS_PADDING = re.compile(rb"(?s)\x1e\x04.{6}(?:\x0000|\x010\x000\x00)")


def padded_cells(path: Path, sheet_name: str) -> dict[tuple[int, int], str]:
    """By row and column, from 0, each such code as the sheet shows it. Empty for any other kind of file."""
    with path.open("rb") as file:
        content = file.read() if file.peek(4).startswith(b"\xd0\xcf\x11\xe0") else b""
    if not _HAS_PADDING.search(content):
        return {}
    try:
        return _padded(content, sheet_name)
    except Exception:  # xlrd meets damage with errors of any type
        raise UserError("its number formats cannot be read. Save it as .xlsx.") from None


def _padded(content: bytes, sheet_name: str) -> dict[tuple[int, int], str]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content,
        logfile=io.StringIO(),
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,  # calamine, which has read it, is the judge of that
    )
    formats = {key: padding_of(each.format_str or "") for key, each in book.format_map.items()}
    codes = {style.xf_index: found for style in book.xf_list if (found := formats.get(style.format_key))}
    return {
        (row, column): padded_code(str(int(cell.value)), codes[cell.xf_index])
        for row, cells in enumerate(book.sheet_by_name(sheet_name).get_rows())
        for column, cell in enumerate(cells)
        if cell.xf_index in codes and cell.ctype == xlrd.XL_CELL_NUMBER and cell.value == abs(int(cell.value))
    }
