"""What calamine cannot see in an OpenDocument workbook's XML."""

import re

from anollm_pipeline.files.limits import check_sheet

Merged = list[tuple[tuple[int, int], tuple[int, int]]]  # each range's first and last row and column, from 0

_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[ />])([^>]*)")
_TEXT_CELL = rb'<table:table-cell\g<layout> office:value-type="string"><text:p>%s</text:p></table:table-cell>'
_CELL = rb'<table:table-cell(?=[^>]*?(?P<layout>(?: table:number-[-a-z]+="\d+")+)|)'
_PADDED = _CELL + rb'[^>]*value-type="float"[^>]*>\s*<text:p>(0\d[-\d ]*)</text:p>\s*</table:table-cell>'
_UNCALCULATED = _CELL + rb"(?![^>]*value-type)(?=[^>]* table:formula=)[^>]*(?:/>|>\s*</table:table-cell>)"


def merged_cells(content: bytes) -> list[Merged]:
    """For each sheet. Its size is checked on the way, since a few bytes can repeat a row a million times."""
    sheets: list[Merged] = []
    height = width = column = 0
    for tag in _TAG.finditer(content):
        counts = dict(re.findall(rb'(repeated|rows-spanned)="(\d+)', tag[2]))
        times = int(counts.get(b"repeated", 1))
        if tag[1] == b"-cell":
            if (rows := int(counts.get(b"rows-spanned", 1))) > 1:
                sheets[-1].append(((height - 1, column), (height + rows - 2, column)))
            column += times
            if b":value-type" in tag[2]:
                check_sheet(height, width := max(width, column))
        elif tag[1] == b"-row":
            height, column = height + times, 0
        else:
            sheets.append([])
            height = width = 0
    return sheets


def as_shown(content: bytes, uncalculated: bytes) -> bytes:
    """With text in place of a number that is shown with leading zeros, or of a formula with no value."""
    return re.sub(_UNCALCULATED, _TEXT_CELL % uncalculated, re.sub(_PADDED, _TEXT_CELL % rb"\2", content))
