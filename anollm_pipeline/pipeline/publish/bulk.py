"""Inserts and deletes many rows at a time: by COPY and arrays in PostgreSQL, and by plain statements elsewhere."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from anollm_pipeline.database import restart_time_limit
from anollm_pipeline.pipeline.prefetch import prefetch

_STATEMENT_ROWS = 5000  # as Python objects


def insert(connection: sa.Connection, table: sa.Table, chunks: Iterable[pa.RecordBatch]) -> int:
    """The chunks have the table's columns, in its order. Returns how many rows they held."""
    if connection.dialect.name == "postgresql" and connection.dialect.driver == "psycopg":
        return _copy(connection, table, chunks)
    return sum(_execute_many(connection, table.insert(), chunk) for chunk in chunks)


def delete(connection: sa.Connection, table: sa.Table, chunks: Iterable[pa.RecordBatch]) -> None:
    """The rows that equal one of these in the columns that the chunks have."""
    for chunk in filter(len, chunks):
        columns = [table.c[name] for name in chunk.column_names]
        names = [f"value_{number}" for number in range(len(columns))]
        if connection.dialect.name == "postgresql":
            arrays = (
                sa.cast(sa.literal(cells.to_pylist(), sa.ARRAY(column.type)), sa.ARRAY(column.type))
                for column, cells in zip(columns, chunk.columns, strict=True)
            )
            listed = sa.func.unnest(*arrays).table_valued(*names).render_derived()
            matches = (column == listed.c[name] for column, name in zip(columns, names, strict=True))
            connection.execute(table.delete().where(*matches))
        else:
            matches = (column == sa.bindparam(name) for column, name in zip(columns, names, strict=True))
            _execute_many(connection, table.delete().where(*matches), chunk.rename_columns(names))


def _execute_many(connection: sa.Connection, statement: sa.Executable, chunk: pa.RecordBatch) -> int:
    for start in range(0, len(chunk), _STATEMENT_ROWS):
        connection.execute(statement, chunk.slice(start, _STATEMENT_ROWS).to_pylist())
    return len(chunk)


def _copy(connection: sa.Connection, table: sa.Table, chunks: Iterable[pa.RecordBatch]) -> int:
    """One COPY for each chunk, since libpq buffers without limit whatever the server is slow to take."""
    from psycopg.sql import SQL, Identifier

    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(
        Identifier(*filter(None, [table.schema, table.name])),
        SQL(", ").join(Identifier(column.name) for column in table.c),
    )
    driver, total = connection.connection.driver_connection, 0
    assert driver is not None
    for rows, text in prefetch((len(chunk), _as_csv(chunk)) for chunk in chunks):
        restart_time_limit(connection)
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(text)
        total += rows
    return total


def _as_csv(chunk: pa.RecordBatch) -> memoryview:
    """Arrow quotes all text and leaves NULL bare, which is how COPY tells them apart."""
    for position, cells in enumerate(chunk.columns):
        if pa.types.is_binary(cells.type):
            spelled = pa.array([f"\\x{cell.hex()}" for cell in cells.to_pylist()], pa.string())
            chunk = chunk.set_column(position, chunk.column_names[position], spelled)
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(chunk, sink, pyarrow.csv.WriteOptions(include_header=False))
    return memoryview(sink.getvalue())
