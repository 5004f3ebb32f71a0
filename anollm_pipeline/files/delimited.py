"""CSV, TSV and their relatives."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content, Reject, by_position
from anollm_pipeline.files.decoding import blocks, encoding_of
from anollm_pipeline.files.dialect import find_dialect
from anollm_pipeline.files.grid import Grid
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.parsing import Parsed, parse
from anollm_pipeline.files.records import filled


def read_delimited(path: Path, options: ReadOptions) -> Content:
    encoding = options.encoding or encoding_of(path)
    start = next(blocks(path, encoding, 1 << 16), "")[: 1 << 16]
    if re.match(r"(?i)\s*<(!doctype|html|\?xml|table)", start):
        raise UserError("it holds HTML or XML. Open it in a spreadsheet, and save it as .xlsx or CSV.")
    if len(re.findall(r"[\x00-\x08]", start)) > max(2, len(start) / 100):
        raise UserError('it is corrupt, or is no text. If it is UTF-16, set encoding to "utf-16-le".')
    dialect, head = find_dialect(lambda: blocks(path, encoding, 1 << 16), start, options)
    grid = Grid(head, options.header_row, dialect.separator)
    chunks = grid.only_rows(_chunks(parse(blocks(path, encoding), dialect), grid))
    usual = None if dialect.separator == ";" else "."
    return Content.of(grid.names, chunks, usual_decimal=usual, encoding=encoding)


def _chunks(stretches: Iterable[Parsed], grid: Grid) -> Iterator[Chunk]:
    width, leaves_off = len(grid.names), False
    named = width - (grid.names[-1] is None)  # the header may end with a separator, and the rows not
    for parsed in stretches:
        widths, below = np.diff(parsed.offsets), parsed.lines >= grid.first_line
        # Some programs leave off the separators before a row's empty last cells. One short line is a fault.
        short = below & (widths < width) & (widths >= min(2, width - 1))
        many = max(2, min(3, below.sum() / 2), below.sum() / 100)
        leaves_off |= (short & (2 * widths >= width)).sum() >= many
        fits = below & ((widths == width) | (widths == named)) | short & leaves_off
        rejects = []
        for row in np.flatnonzero(below & ~fits & (widths > 0)).tolist():
            if filled(parsed.record(row)):
                reason = f"it has {widths[row]} cell{'s' * int(widths[row] > 1)} where the header has {width}"
                rejects.append(Reject(int(parsed.lines[row]), reason, parsed.text(row)))
        text, firsts = pa.array(parsed.cells, TEXT), parsed.offsets[:-1][fits]
        columns = (text.take(pa.array(firsts + i, mask=widths[fits] <= i)) for i in range(width))
        yield Chunk(by_position(columns), parsed.lines[fits], rejects)
