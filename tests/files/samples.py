"""Small tables to save in many ways."""

import re
from datetime import datetime
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl

HEADER = "day,shop,country,amount\n"
BODY = "2026-01-05,Café Müller,DE,12.50\n2026-01-06,Total,NA,1200.00\n2026-01-07,Shell,FR,-3.25\n"
CLEAN = HEADER + BODY

NAMES = ["day", "code", "shop_id", "paid", "price"]
ROWS = [
    [datetime(2026, 1, 2), "00123", 7, True, 1.459],
    [datetime(2026, 2, 1, 9, 30), "NA", 8, False, 12.125],
]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def rewritten(path, pattern, replacement):
    """A copy of a workbook with its XML changed."""
    with ZipFile(path) as source, ZipFile(path.with_stem("copy"), "w", ZIP_DEFLATED) as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(pattern, replacement, source.read(name)))
    return path.with_stem("copy")


def ods_row(*cells, times=1):
    filled = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    inside = "".join(filled.format(cell) if cell else "<table:table-cell/>" for cell in cells)
    return f'<table:table-row table:number-rows-repeated="{times}">{inside}</table:table-row>'


def ods(path, rows):
    table = f'<office:spreadsheet><table:table table:name="rows">{rows}</table:table></office:spreadsheet>'
    with ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")
    return path
