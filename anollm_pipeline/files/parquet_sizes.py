"""How large a Parquet file's rows are, found out before they are unpacked.

A text that many rows share is stored once, in its column's dictionary, so the stored size says little. Read as a
dictionary, such a column gives each cell's length without a copy of the text.
"""

from collections.abc import Iterator
from itertools import compress
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from anollm_pipeline.files.limits import MAX_LINE, check_row

_BATCH_BYTES = 4 * MAX_LINE
_GROWTH = 20  # a column that cannot unpack to more than this many times its stored size is not measured
_MEASURED_ROWS = 100_000  # at a time


def rows_per_batch(file: BinaryIO, most: int) -> int:
    """As many as fit in `_BATCH_BYTES`, anywhere in the file. A row over the limit is refused."""
    metadata = pq.read_metadata(file)
    leaves = range(metadata.num_columns)
    coded = pq.ParquetFile(file, metadata=metadata, read_dictionary=leaves, arrow_extensions_enabled=False)
    for group in range(metadata.num_row_groups):
        for sizes in _row_bytes(coded, group):
            check_row(sizes.max())
            while np.add.reduceat(sizes, np.arange(0, len(sizes), most)).max() > _BATCH_BYTES:
                most //= 2
    # Text that is stored by shared prefixes cannot be read as a dictionary. The first row stands for the others.
    first = next(pq.ParquetFile(file, metadata=metadata, buffer_size=1 << 20).iter_batches(1), pa.array([]))
    check_row(first.nbytes)
    return min(most, _BATCH_BYTES // max(first.nbytes, 1))


def _row_bytes(coded: pq.ParquetFile, number: int) -> Iterator[np.ndarray]:
    """Of one row group, a stretch at a time. A column that is not measured counts with its average."""
    group = coded.metadata.row_group(number)
    if not group.num_rows:
        return
    columns = [group.column(i) for i in range(group.num_columns)]
    counts = np.array([column.num_values for column in columns], float)
    widths = [max(coded.schema.column(i).length, 1) for i in range(len(columns))]
    stored = np.maximum([column.total_uncompressed_size for column in columns], counts * widths)
    check_row(stored.sum() / group.num_rows)

    def read(rows: int, wanted: list[int]) -> Iterator[pa.StructArray]:
        batches = coded.reader.iter_batches(rows, [number], wanted, use_threads=False) if wanted else []
        return (batch.to_struct_array() for batch in batches)

    shared = [i for i, column in enumerate(columns) if _has_dictionary(column)]
    if first := next(read(1, shared), None):  # it comes with the whole dictionaries
        longest = [_longest(cells) for cells, _ in _leaves(first, np.arange(1))]
        shared = list(
            compress(shared, longest * counts[shared] > np.maximum(_GROWTH * stored[shared], MAX_LINE))
        )
    others = np.delete(stored, shared).sum() / group.num_rows
    yield np.full(min(group.num_rows, _MEASURED_ROWS), others)
    for rows in read(_MEASURED_ROWS, shared):
        sizes = np.full(len(rows), others)
        for cells, owners in _leaves(rows, np.arange(len(rows))):
            lengths = pc.binary_length(cells.dictionary).take(cells.indices)
            sizes += np.bincount(owners, lengths.fill_null(0), len(rows))
        yield sizes


def _has_dictionary(column: pq.ColumnChunkMetaData) -> bool:
    encodings = " ".join(column.encodings)
    return column.physical_type == "BYTE_ARRAY" and "DICTIONARY" in encodings and "DELTA" not in encodings


def _longest(cells: pa.Array) -> float:
    """The longest text in the dictionary, which does not come before some list has a value."""
    if not pa.types.is_dictionary(cells.type):  # a decimal or an extension type, which cannot be measured
        return 0
    return pc.max(pc.binary_length(cells.dictionary)).as_py() if len(cells.dictionary) else np.inf


def _leaves(cells: pa.Array, owners: np.ndarray) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The plain columns inside lists, maps and structs, each with the row that its values belong to."""
    if isinstance(cells, pa.ExtensionArray):
        yield from _leaves(cells.storage, owners)
    elif pa.types.is_map(cells.type):
        yield from _leaves(pa.ListArray.from_arrays(cells.offsets, cells.values), owners)
    elif pa.types.is_struct(cells.type):
        for field in cells.flatten():
            yield from _leaves(field, owners)
    elif pa.types.is_nested(cells.type):
        yield from _leaves(
            pc.list_flatten(cells), np.repeat(owners, pc.list_value_length(cells).fill_null(0))
        )
    else:
        yield cells, owners
