"""Records as cells, by Arrow's CSV parser. It takes one width at a time, and reports the records of any other."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from anollm_pipeline.columns.text import TEXT

_BLANK = pa.array([""], TEXT)
_ASCII_SEPARATOR = "\x1f"  # stands in for a separator such as §, which Arrow refuses


def parse(records: pa.Array, separator: str, width: int) -> tuple[np.ndarray, pa.RecordBatch]:
    """How many cells each regular record has, and the cells of those that have `width`. An empty cell is null."""
    if not separator.isascii():
        widths, rows = parse(_swapped(records, separator), _ASCII_SEPARATOR, width)
        return widths, pa.record_batch([_swapped(cells, separator) for cells in rows.columns], rows.schema)
    widths, names = np.full(len(records), width), [str(position) for position in range(width)]

    def note_width(row: csv.InvalidRow) -> str:
        widths[row.number - 2] = row.actual_columns
        return "skip"

    # A blank line comes first, as Arrow refuses an empty file and would take off a byte-order mark.
    lines = pa.LargeListArray.from_arrays([0, len(records) + 2], pa.concat_arrays([_BLANK, records, _BLANK]))
    text = pc.binary_join(lines, pa.scalar("\n", TEXT))[0].as_buffer()
    table = csv.read_csv(
        text,
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note_width,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, TEXT),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return widths, table.combine_chunks().to_batches()[0][1:]


def parse_padded(records: pa.Array, separator: str, widths: np.ndarray, width: int) -> pa.RecordBatch:
    """The cells of records that have up to `width`."""
    padding = pc.binary_repeat(pa.scalar(separator, TEXT), width - widths)
    return parse(pc.binary_join_element_wise(records, padding, _BLANK[0]), separator, width)[1]


def _swapped(text: pa.Array, separator: str) -> pa.Array:
    """Decoding has left no carriage return, so one can keep the place."""
    for old, new in ((separator, "\r"), (_ASCII_SEPARATOR, separator), ("\r", _ASCII_SEPARATOR)):
        text = pc.replace_substring(text, old, new)
    return text
