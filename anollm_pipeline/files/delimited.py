"""CSV, TSV and their relatives.

The file is read in blocks of whole lines. Arrow parses a block in which every line is one well-formed row.
Any other block goes through Python's csv module, which is slower but can tell what is wrong on which line.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from anollm_pipeline.columns.text import TEXT, matches
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content, Reject
from anollm_pipeline.files.decoding import open_text
from anollm_pipeline.files.dialect import find_dialect
from anollm_pipeline.files.grid import Grid
from anollm_pipeline.files.lines import Dialect, Lines
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.records import Record, filled
from anollm_pipeline.files.shaping import shape


def read_delimited(path: Path, options: ReadOptions) -> Content:
    with open_text(path, options.encoding) as text:
        start = text.read(1 << 16)
        _check_is_text(start)
        dialect, head = find_dialect(text, start, options.header_row)
    grid = Grid.find(head, options.header_row, dialect.separator)
    chunks = grid.only_rows(_chunks(path, text.encoding, dialect, grid))
    return shape(grid.names, chunks, options, usual_decimal=None if dialect.separator == ";" else ".")


def _check_is_text(start: str) -> None:
    if re.match(r"(?i)\s*<(!doctype|html|\?xml|table)", start):
        raise UserError("it holds HTML or XML. Open it in a spreadsheet, and save it as .xlsx or CSV.")
    if len(re.findall(r"[\x00-\x08]", start)) > max(2, len(start) / 100):
        raise UserError(
            "it is corrupt, or is no text. Export it again as CSV. If it is UTF-16 with no byte-order mark, "
            'set encoding to "utf-16-le".'
        )


def _chunks(path: Path, encoding: str, dialect: Dialect, grid: Grid) -> Iterator[Chunk]:
    with open_text(path, encoding) as text:
        lines = Lines(text)
        if grid.first_line > 1:
            next(
                line for line, _, _ in lines.records(dialect, to_the_end=True) if line + 1 >= grid.first_line
            )
        while block := "".join(lines.waiting) + lines.block():
            lines.waiting.clear()
            if (rows := _parse_regular(block, dialect, len(grid.names))) is not None:
                yield Chunk(rows, np.arange(len(rows), dtype=np.int64) + lines.number + 1, [])
                lines.number += len(rows)
                continue
            lines.waiting.extend(io.StringIO(block))
            records: list[Record] = []
            rejects = []
            for line, cells, written in lines.records(dialect, to_the_end=False):
                if len(cells) == len(grid.names):
                    records.append((line, cells))
                elif filled(cells):
                    count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
                    reason = f"it has {count} where the header has {len(grid.names)}"
                    rejects.append(Reject(line, reason, written))
            yield grid.chunk(records, rejects)


def _parse_regular(block: str, dialect: Dialect, width: int) -> pa.RecordBatch | None:
    """One row for each line, or None if any line is irregular."""
    data = (block if block.endswith("\n") else block + "\n").encode()
    if dialect.padded or not dialect.separator.isascii():
        return None
    if b'"' in data:
        mark = f"\\x{ord(dialect.separator):02x}"
        regular = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}][^\n{mark}]*)?[\n{mark}])*\z'
        if not matches(pa.array([data], pa.large_binary()), regular)[0]:
            return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.combine_chunks().to_batches()[0]
