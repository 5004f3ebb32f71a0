"""Small tables to save in many ways."""

import re
import struct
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


def xlsb(path, formats, rows):
    """Column n has formats[n]. A cell is a text, or the type of a number's record and its bytes."""

    def record(kind, body=b""):
        return (
            (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7]))
            + bytes([len(body)])
            + body
        )

    def text(letters):
        return struct.pack("<I", len(letters)) + letters.encode("utf-16-le")

    sheet = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(formats) - 1)) + record(145)
    for line, row in enumerate(rows):
        sheet += record(0, struct.pack("<I21x", line))
        for column, cell in enumerate(row):
            kind, value = (6, text(cell)) if isinstance(cell, str) else cell
            style = struct.pack("<I", column)
            sheet += record(kind, style * (2 if kind < 12 else 1) + value)  # a short record names no column
    count, numbered = struct.pack("<I", len(formats)), list(enumerate(formats, 164))
    styles = [record(615, count), *(record(44, struct.pack("<H", n) + text(code)) for n, code in numbered)]
    styles += [record(626, struct.pack("<I", 1)), record(47, bytes(16)), record(617, count)]
    styles += [record(47, struct.pack("<2xH12x", number)) for number, _ in numbered]
    link = '<Relationships><Relationship Id="r1" Target="{}" Type="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", link.format("xl/workbook.bin", kinds + "officeDocument"))
        book.writestr("xl/_rels/workbook.bin.rels", link.format("worksheets/sheet1.bin", kinds + "worksheet"))
        book.writestr(
            "xl/workbook.bin", record(156, bytes(8) + text("r1") + text("rows")) + record(144) + record(132)
        )
        book.writestr("xl/styles.bin", b"".join(styles))
        book.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))
    return path
