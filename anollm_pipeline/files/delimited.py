"""CSV, TSV and their relatives."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content, Reject
from anollm_pipeline.files.decoding import blocks, encoding_of
from anollm_pipeline.files.dialect import find_dialect
from anollm_pipeline.files.grid import Grid
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.parsing import parse, parse_padded
from anollm_pipeline.files.quoting import Records, records


def read_delimited(path: Path, options: ReadOptions) -> Content:
    encoding = options.encoding or encoding_of(path)
    start = next(blocks(path, encoding, 1 << 16), "")[: 1 << 16]
    if re.match(r"(?i)\s*<(!doctype|html|\?xml|table)", start):
        raise UserError("it holds HTML or XML. Open it in a spreadsheet, and save it as .xlsx or CSV.")
    if len(re.findall(r"[\x00-\x08]", start)) > max(2, len(start) / 100):
        raise UserError('it is corrupt, or is no text. If it is UTF-16, set encoding to "utf-16-le".')
    dialect, head = find_dialect(lambda: blocks(path, encoding, 1 << 16), start, options)
    grid = Grid(head, options.header_row, dialect.separator)
    chunks = grid.only_rows(_chunks(records(lambda: blocks(path, encoding), dialect), grid))
    usual = None if dialect.separator == ";" else "."
    return Content.of(grid.names, chunks, usual_decimal=usual, encoding=encoding)


def _chunks(stretches: Iterable[Records], grid: Grid) -> Iterator[Chunk]:
    width, leaves_off = len(grid.names), False
    named = width - (grid.names[-1] is None)  # the header may end with a separator, and the rows not
    for stretch in stretches:
        above = np.searchsorted(stretch.lines, grid.first_line)
        lines, written, regular = stretch.lines[above:], stretch.written[above:], stretch.regular[above:]
        widths, rows = parse(regular, grid.separator, width)
        # Some programs leave off the separators before a row's empty last cells. One short line is a fault.
        short = (widths < width) & (widths >= min(2, width - 1))
        many = max(2, min(3, len(lines) / 2), len(lines) / 100)
        leaves_off |= (short & (2 * widths >= width)).sum() >= many
        fits = (widths == width) | (widths == named) | short & leaves_off
        if fits.sum() > len(rows):
            rows = parse_padded(regular.filter(fits), grid.separator, widths[fits], width)
        reasons = (
            f"it has {n} cell{'s' * (n > 1)} where the header has {width}" for n in widths[~fits].tolist()
        )
        rejects = map(Reject, lines[~fits].tolist(), reasons, written.filter(~fits).to_pylist(), strict=True)
        yield Chunk(rows, lines[fits], list(rejects))
