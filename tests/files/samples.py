"""Small tables to save in many ways."""

from datetime import datetime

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
