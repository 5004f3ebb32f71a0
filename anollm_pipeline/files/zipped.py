"""What calamine cannot see in a zipped workbook, written into a copy as plain cells for it to read."""

import re
from typing import IO
from zipfile import ZipFile

import numpy as np

from anollm_pipeline.columns.names import letters
from anollm_pipeline.files import ods, xlsb
from anollm_pipeline.files.limits import check_sheet, check_unpacked
from anollm_pipeline.files.padding import padded_code, padding_of

UNCALCULATED = "=(0?)"  # stands for a formula with no stored value, and passes for a figure in a total's line

_GAP = 1000  # more empty rows than this are taken out, since calamine gives each of their cells its memory
_FILLED = re.compile(rb'(<(?:\w+:)?c [^>]*?\br=")([A-Z]+)(\d+)("[^>/]*>)(?!</)')
_OPENING = re.compile(rb"<(?:\w+:)?(row|c)(?=[\s/>])([^>]*)")
_UNPLACED = re.compile(rb'c(?=[\s/>])(?<=[<:]c)(?![^>]*\br=")(?=[^<>]*>)')
_CELL = rb'<(?P<ns>(?:\w+:)?)c (?=[^>]*?\b(?P<place>r="\w+"))'
_FORMULA = rb"<(?P=ns)f\b[^>]*(?:/>|>[^<]*</(?P=ns)f>)\s*"
_AS_TEXT = rb'<\g<ns>c \g<place> t="str"><\g<ns>v>%s</\g<ns>v></\g<ns>c>'


def mend(book: IO[bytes], copy: IO[bytes]) -> tuple[dict[int, int], list[ods.Merged]]:
    """Write the copy. Returns the true number of each row that has moved up, and an .ods file's merged cells."""
    with ZipFile(book) as source:
        check_unpacked(sum(part.file_size for part in source.infolist()))
        parts = {part.filename: source.open(part).read(part.file_size + 1) for part in source.infolist()}
    merged = ods.merged_cells(parts.get("content.xml", b""))
    if merged:
        parts["content.xml"] = ods.as_shown(parts["content.xml"], UNCALCULATED.encode())
    if styles := xlsb.padded_styles(parts.get("xl/styles.bin", b"")):
        binary = [name for name in parts if re.search(r"(?i)worksheets/(?!binaryIndex)[^/]+\.bin$", name)]
        parts |= {name: xlsb.as_shown(parts[name], styles) for name in binary}
    placed = {name: _placed(parts[name]) for name in parts if re.search(r"(?i)worksheets/[^/]+\.xml$", name)}
    parts |= placed
    sheets = {name: _extent(parts[name]) for name in placed}
    rows = sorted({0}.union(*(used for used, _ in sheets.values())))
    steps = np.diff(rows, prepend=0)
    new = dict(zip(rows, np.where(steps > _GAP, 2, steps).cumsum().tolist(), strict=True))
    texts = np.array(
        [len(text) for text in re.split(rb"<(?:\w+:)?si\b", parts.get("xl/sharedStrings.xml", b""))]
    )
    padded = _padded_styles(parts.get("xl/styles.xml", b""))
    for name, (used, width) in sheets.items():
        check_sheet(new[max(used, default=0)], width)
        sheet = _as_shown(
            parts[name], padded, stale=b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
        )
        shared = np.array(re.findall(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d+)', sheet), int)
        check_unpacked(texts.take(shared + 1, mode="clip").sum())  # each cell gets its own copy of the text
        if steps.max() > _GAP:
            sheet = _FILLED.sub(lambda c: b"%s%s%d%s" % (c[1], c[2], new[int(c[3])], c[4]), sheet)
        parts[name] = sheet
    with ZipFile(copy, "w") as target:
        for name, data in parts.items():
            target.writestr(name, data)
    return {new[row]: row for row in rows if new[row] != row}, merged


def _placed(sheet: bytes) -> bytes:
    """With its place in each cell. That is optional in a file: a row or a cell without one follows the last."""
    row = column = 0

    def place(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        given = re.search(rb'\br="([A-Z]*)(\d+)', tag[2])
        if tag[1] == b"row":
            row, column = int(given[2]) if given else row + 1, 0
            return tag[0]
        column = _column_number(given[1]) if given else column + 1
        return (
            tag[0]
            if given
            else b'%s r="%s%d"%s'
            % (sheet[tag.start() : tag.end(1)], letters(column - 1).encode(), row, tag[2])
        )

    return _OPENING.sub(place, sheet) if _UNPLACED.search(sheet) else sheet


def _column_number(name: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(name[::-1]))


def _extent(sheet: bytes) -> tuple[set[int], int]:
    """The rows that hold a cell, and the number of the last column that does."""
    rows, columns = set(), set()
    for cell in _FILLED.finditer(sheet):
        rows.add(int(cell[3]))
        columns.add(cell[2])
    return rows, max(map(_column_number, columns), default=0)


def _padded_styles(styles: bytes) -> dict[bytes, str]:
    """By their number, the styles with a format such as 00000 or 000-00-0000, which are those of codes."""
    tag = rb'numFmt(?=[^>]*numFmtId="(\d+)")[^>]*formatCode="([^"]*)"'
    formats = {number: padding_of(code.decode("latin-1")) for number, code in re.findall(tag, styles)}
    of_cells = b"".join(re.findall(rb"(?s)cellXfs\b.*cellXfs>", styles))
    used = re.findall(rb'<(?:\w+:)?xf\b(?:[^>]*numFmtId="(\d+)")?', of_cells)
    return {b"%d" % style: padding for style, number in enumerate(used) if (padding := formats.get(number))}


def _as_shown(sheet: bytes, padded: dict[bytes, str], stale: bool) -> bytes:
    """Some programs store 0 for every formula, and mark the workbook as `stale`."""

    def with_zeros(cell: re.Match[bytes]) -> bytes:
        return cell.expand(_AS_TEXT) % padded_code(cell["digits"].decode(), padded[cell["style"]]).encode()

    if re.search(rb"f>|f [^>]*/>", sheet):
        nothing = rb"(?:<(?P=ns)v ?/>|<(?P=ns)v>%s</(?P=ns)v>)?\s*</(?P=ns)c>" % (b"0?" * stale)
        uncalculated = _CELL + rb'(?![^>]*t="str")[^>]*>\s*' + _FORMULA + nothing
        sheet = re.sub(uncalculated, _AS_TEXT % UNCALCULATED.encode(), sheet)
    styled = rb'(?=[^>]*\bs="(?P<style>%s)")(?![^>]*\bt="[^n])[^>]*>\s*' % b"|".join(padded)
    number = rb"(?:%s)?<(?P=ns)v>(?P<digits>\d+)(?:\.0)?</(?P=ns)v>\s*</(?P=ns)c>" % _FORMULA
    return re.sub(_CELL + styled + number, with_zeros, sheet) if padded else sheet
