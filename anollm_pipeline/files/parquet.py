"""Parquet files, a stretch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from anollm_pipeline.columns.text import as_text
from anollm_pipeline.files.content import CHUNK_CELLS, Chunk, Content, by_position
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.parquet_sizes import rows_per_batch

_ROW_NUMBERS = "__index_level_"  # how pandas stores those of a filtered frame


def read_parquet(path: Path, options: ReadOptions) -> Content:
    with path.open("rb") as file:
        header = _as_written(parquet := _open(file), parquet.schema_arrow.empty_table(), 0)
    return Content.of(header.column_names, _chunks(path))


def native_rows(path: Path) -> pa.Table | None:
    """The rows in their own types, if the file is Parquet."""
    if path.suffix.lower() not in (".parquet", ".pq"):
        return None
    with path.open("rb") as file:
        return _as_written(parquet := _open(file), parquet.read(), 0)


def _open(file: BinaryIO) -> pq.ParquetFile:
    pa.array(pd.array([], "period[D]"))  # makes pandas tell Arrow its own types
    # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
    return pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")


def _as_written(parquet: pq.ParquetFile, rows: pa.Table, before: int) -> pa.Table:
    """With the index of consecutive numbers that pandas stores as a range, if it has a name."""
    for index in (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None and index["name"] not in rows.column_names:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == parquet.metadata.num_rows:  # else the rows have changed since
                own = pa.array(numbers[before : before + len(rows)], pa.int64())
                rows = rows.add_column(0, str(index["name"]), own)
    return rows.select([i for i, name in enumerate(rows.column_names) if not name.startswith(_ROW_NUMBERS)])


def _chunks(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        parquet, before = _open(file), 0
        size = rows_per_batch(file, min(CHUNK_CELLS // len(parquet.schema_arrow), 100_000))
        for batch in parquet.iter_batches(size, use_threads=False):
            columns = _as_written(parquet, pa.table(batch), before).columns
            lines = np.arange(len(batch), dtype=np.int64) + before + 1
            yield Chunk(by_position([as_text(cells, exact=True) for cells in columns]), lines, [])
            before += len(batch)
