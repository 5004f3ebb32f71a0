"""What calamine cannot see in an OpenDocument workbook's XML."""

import re
from datetime import timedelta

from anollm_pipeline.files.limits import check_sheet
from anollm_pipeline.files.records import in_hours

# Each range's first and last row and column, from 0.
type Merged = list[tuple[tuple[int, int], tuple[int, int]]]

_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[ />])([^>]*)")
# The cells that may need a text: a duration, an error, a formula with no value, or a figure with a leading zero.
_DOUBTFUL = re.compile(
    rb'<table:table-cell(?=[^>]*(?:time-value=|"error"|formula=|"float"[^>]*>\s*<(?:text:p>0\d|office:annotation)))'
    rb"([^>]*)(?:(?<=/)>|>((?:[^<]++|<(?!/?table:))*+)</table:table-cell>)"
)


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
    """With text in place of each cell that calamine would misread."""

    def mended(cell: re.Match[bytes]) -> bytes:
        facts = dict(re.findall(rb'([-:\w]+)="([^"]*)"', cell[1]))
        shown = re.search(rb"<text:p>([^<]*)</text:p>\s*$", cell[2] or b"")  # a comment comes before it
        if (text := _text(facts, shown[1] if shown else b"", uncalculated)) is None:
            return cell[0]
        layout = b"".join(re.findall(rb' table:number-[-a-z]+="\d+"', cell[1]))
        return b'<table:table-cell%s office:value-type="string"><text:p>%s</text:p></table:table-cell>' % (
            layout,
            text,
        )

    return _DOUBTFUL.sub(mended, content).replace(b"<text:tab/>", b"\t").replace(b"<text:line-break/>", b"\n")


def _text(facts: dict[bytes, bytes], shown: bytes, uncalculated: bytes) -> bytes | None:
    if time := re.fullmatch(rb"(-?)PT(\d+)H(\d\d?)M([\d.]+)S", facts.get(b"office:time-value", b"")):
        sign, hours, minutes, seconds = time.groups()
        span = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
        return in_hours(-span if sign else span).encode() if sign or span.days else None
    if facts.get(b"calcext:value-type") == b"error":
        return shown
    if b"office:value-type" not in facts:
        return None if shown else uncalculated
    # Zeros that are shown make a code only if the digits are the value's: 03 may be 2.6, rounded.
    is_code = re.fullmatch(rb"0[-\d ]+", shown) and re.sub(rb"\D", b"", shown).lstrip(b"0") == facts.get(
        b"office:value", b""
    ).lstrip(b"0")
    return shown if is_code else None
