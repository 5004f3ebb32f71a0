"""Parquet files that are written and read a chunk at a time, so that memory stays flat."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from anollm_pipeline.store.shapes import PARTS, Shape

_ARROW_TYPES = {
    "VARCHAR": pa.large_string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "BIGINT[]": pa.list_(pa.int64()),
    PARTS: pa.list_(
        pa.struct(
            dict.fromkeys(["column_name", "value", "expected", "given", "signal", "clause"], pa.string())
        )
    ),
    "MAP(VARCHAR, VARCHAR)": pa.map_(pa.string(), pa.string()),
}
_FEW_ROWS = 5000  # which one thread reads sooner than several
_HASHES = {"_row_id", "_cells"}  # which compression hardly shrinks, and is slow on
_ALL_DISTINCT = {*_HASHES, "_line", "_sentence", "anomaly_score", "contribution", "_claim", "_place"}


def arrow_schema(shape: Shape) -> pa.Schema:
    return pa.schema({name: _ARROW_TYPES[sql_type] for name, sql_type in shape.items()})


def table(shape: Shape, columns: Mapping[str, Any], rows: int) -> pa.Table:
    """`columns` in the shape's order and types. One value fills its column, and an absent column is NULL."""
    return conform(arrow_schema(shape), columns, rows)


def conform(schema: pa.Schema, columns: Mapping[str, Any], rows: int) -> pa.Table:
    return pa.Table.from_arrays([_array(columns.get(f.name), f.type, rows) for f in schema], schema=schema)


def columns_of(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(rows.column_names, rows.columns, strict=True))


def writer(path: Path, shape: Shape) -> pq.ParquetWriter:
    """Each `write_table` adds one chunk, which is a row group."""
    path.parent.mkdir(parents=True, exist_ok=True)
    repetitive = [name for name in shape if name not in _ALL_DISTINCT]
    packing = {name: "none" if name in _HASHES else "snappy" for name in shape}
    return pq.ParquetWriter(
        path,
        arrow_schema(shape),
        use_dictionary=repetitive,
        compression=packing,
        write_statistics=[name for name in shape if name not in _HASHES],
        dictionary_pagesize_limit=1 << 18,
    )


def write(path: Path, rows: pa.Table) -> None:
    pq.write_table(rows, path)


def write_empty(path: Path, shape: Shape) -> None:
    writer(path, shape).close()


def read(path: Path) -> pa.Table:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        return file.read(use_threads=file.metadata.num_rows > _FEW_ROWS)


def read_chunk(path: Path, index: int, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        return file.read_row_group(index, columns, use_threads=file.metadata.num_rows > _FEW_ROWS)


def chunks(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for index in range(count_chunks(path)):
        yield read_chunk(path, index, columns)


def column_names(path: Path) -> list[str]:
    return pq.read_schema(path).names


def count_chunks(path: Path) -> int:
    return pq.read_metadata(path).num_row_groups


def count_rows(path: Path) -> int:
    return pq.read_metadata(path).num_rows


def _array(values: Any, arrow_type: pa.DataType, rows: int) -> pa.Array | pa.ChunkedArray:
    if values is None:
        return pa.nulls(rows, arrow_type)
    if isinstance(values, str) or not hasattr(values, "__len__"):
        return pa.repeat(pa.scalar(values, arrow_type), rows)
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, from_pandas=True)
    return values.cast(arrow_type)
