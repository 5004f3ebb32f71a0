"""The codes in a binary Excel workbook that a format such as 00000 pads. calamine gives no formats.

Each part of such a workbook is a run of records: a type, a size and that many bytes.
"""

import struct
from collections.abc import Iterator

from anollm_pipeline.files.padding import padded_code, padding_of

# For each type of record with a number: where the number starts, and the type that has a text there.
# Its style is in the four bytes before. The last two are for a cell that follows its neighbour, and names no column.
_NUMBERS = {2: (8, 6), 5: (8, 6), 9: (8, 6), 13: (4, 17), 16: (4, 17)}
_PACKED = (2, 13)
_FORMAT, _STYLE, _CELL_STYLES = 44, 47, 617


def padded_styles(styles: bytes) -> dict[int, str]:
    """By their number, the cells' styles that pad, each with its format."""
    formats, used = {}, list[bytes]()
    for kind, body, _ in _records(styles):
        if kind == _FORMAT:
            formats[body[:2]] = padding_of(body[6:].decode("utf-16-le", "replace"))
        elif kind == _CELL_STYLES:  # those before it are the named styles
            used.clear()
        elif kind == _STYLE:
            used.append(body[2:4])
    return {style: padding for style, number in enumerate(used) if (padding := formats.get(number))}


def as_shown(sheet: bytes, padded: dict[int, str]) -> bytes:
    """With text in place of each whole number that has one of those styles."""
    mended, copied = bytearray(), 0
    for kind, body, (start, end) in _records(sheet):
        if kind not in _NUMBERS:
            continue
        at, text_kind = _NUMBERS[kind]
        style = int.from_bytes(body[at - 4 : at - 1], "little")
        if style in padded and (number := _number(kind, body[at:])) >= 0 and number.is_integer():
            code = padded_code(str(int(number)), padded[style])
            text = body[:at] + struct.pack("<I", len(code)) + code.encode("utf-16-le")
            mended += sheet[copied:start] + bytes([text_kind, len(text) & 127 | 128, len(text) >> 7]) + text
            copied = end
    return bytes(mended + sheet[copied:])


def _number(kind: int, value: bytes) -> float:
    """A packed one has 30 bits of an integer or of a double, a bit for which, and a bit for hundredths."""
    if kind not in _PACKED:
        return struct.unpack_from("<d", value)[0]
    (bits,) = struct.unpack_from("<i", value)
    number = bits >> 2 if bits & 2 else struct.unpack("<d", struct.pack("<4xi", bits & ~3))[0]
    return number / (100 if bits & 1 else 1)


def _records(part: bytes) -> Iterator[tuple[int, bytes, tuple[int, int]]]:
    """Each one's type, its content, and where it starts and ends."""
    start = 0
    while start < len(part):
        kind, place = _integer(part, start)
        size, place = _integer(part, place)
        yield kind, part[place : place + size], (start, start := place + size)


def _integer(part: bytes, start: int) -> tuple[int, int]:
    """One of up to four bytes, of which all but the last have their top bit set. And where it ends."""
    value = 0
    for count, byte in enumerate(part[start : start + 4]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise struct.error("a record is cut short")
