"""A query on PostgreSQL, by COPY. The server spells the cells, and Arrow splits them, so Python touches none."""

import selectors
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pyarrow import csv

from anollm_pipeline.columns.text import TEXT, unlike_thousands
from anollm_pipeline.sources.databases import text_rows, unfit
from anollm_pipeline.sources.databases.reader import Since

_BLOCK_BYTES = 8_000_000
# Types whose own text would be hard to read, or would change with the server's settings.
_SELECTED = {
    "bool": "{}::text",
    "money": "{}::numeric",
    "timestamptz": "{} AT TIME ZONE INTERVAL '0'",
    "nested": "to_jsonb({})",
}
_KEY_TYPES = {
    **dict.fromkeys(["int2", "int4", "int8"], "integer"),
    **{kind: kind for kind in ("uuid", "date", "timestamp", "timestamptz")},
    "numeric": "decimal",
    "float8": "double",
    "float4": "real",
    "bytea": "binary",
}
_TYPES = """
    SELECT oid, CASE WHEN typcategory IN ('A', 'C', 'P') AND typname <> 'void' THEN 'nested' ELSE typname END
    FROM pg_catalog.pg_type WHERE oid IN ({})"""
# Any user may see these. A transaction has a virtual id from its start, and a real one only once it writes.
_OPEN_TRANSACTIONS = """
    SELECT virtualxid FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
    WHERE virtualxid = virtualtransaction AND pid <> pg_backend_pid()
        AND datname = current_database() AND usesysid IS NOT NULL
    UNION ALL SELECT transaction::text FROM pg_catalog.pg_prepared_xacts WHERE database = current_database()"""
_BRIEF_SECONDS = 0.5


class PostgresReader:
    def __init__(self, connection: sa.Connection, query: str, name: str) -> None:
        self._connection, self._query = connection, text_rows.subquery(query)
        self.database = text_rows.address(connection)
        self._run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")  # so COPY sees what commits before it
        self._run("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex")
        described = self._run(f"SELECT * FROM {self._query} AS q LIMIT 0").cursor.description
        self.columns = [column[0] for column in described]
        text_rows.check_distinct(self.columns, name)
        oids = [column[1] for column in described]
        names = {row[0]: row[1] for row in self._run(_TYPES.format(", ".join(map(str, [0, *oids]))))}
        self.types = [names[oid] for oid in oids]

    def key_types(self) -> list[str | None]:
        return list(map(_KEY_TYPES.get, self.types))

    def open_transactions(self) -> list[str]:
        """Without the brief ones, of which a busy server always has some. The overlap covers those."""
        try:
            with self._connection.begin_nested():
                found = set(self._run(_OPEN_TRANSACTIONS).scalars())
                if found:
                    time.sleep(_BRIEF_SECONDS)
                    found &= set(self._run(_OPEN_TRANSACTIONS).scalars())
        except sa.exc.ProgrammingError:  # a host that hides those views
            return []
        return sorted(found)

    def write(self, path: Path, since: Since | None = None, limit: int | None = None) -> None:
        names = [f"c{position}" for position in range(len(self.columns))]
        cells = (_SELECTED.get(kind, "{}").format(name) for name, kind in zip(names, self.types, strict=True))
        select = f"SELECT {', '.join(cells)} FROM {self._query} AS q({', '.join(names)})"
        if since:
            select += f" WHERE {since.condition(names[since.position])}"
        if limit:
            select += f" LIMIT {limit}"
        connection: Any = self._connection.connection.driver_connection
        # A database with no encoding holds any bytes, and would fail on the first that are not UTF-8.
        is_bytes = connection.info.parameter_status("server_encoding") == "SQL_ASCII"
        options = f"FORMAT csv, ENCODING {'SQL_ASCII' if is_bytes else 'UTF8'}"
        with (
            text_rows.TextWriter(path, self.columns) as file,
            ThreadPoolExecutor(1) as thread,
            connection.cursor().copy(f"COPY ({select}) TO STDOUT ({options})"),
        ):
            writing: Future[None] = thread.submit(lambda: None)
            for block in _blocks(connection.pgconn):
                writing.result()
                writing = thread.submit(self._add, file, block, names)
            writing.result()

    def _add(self, file: text_rows.TextWriter, block: bytearray, names: list[str]) -> None:
        rows = csv.read_csv(
            pa.BufferReader(pa.py_buffer(block)),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, skip_rows=1, column_names=names),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_binary()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        file.add(
            [
                _spelled(_decoded(cells.combine_chunks()), kind)
                for cells, kind in zip(rows, self.types, strict=True)
            ]
        )

    def _run(self, statement: str) -> sa.CursorResult:
        return self._connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _blocks(pgconn: Any) -> Iterator[bytearray]:
    """Whole rows of a COPY that has started, from libpq itself: psycopg's own loop takes several times as long.

    Each block starts with an empty line, since Arrow would drop a byte order mark from its first cell.
    """
    from psycopg import errors, pq

    with selectors.DefaultSelector() as selector:
        selector.register(pgconn.socket, selectors.EVENT_READ)

        def receive() -> None:
            selector.select(0.1)  # TLS may have data waiting that the socket does not show
            pgconn.consume_input()

        block, next_row = bytearray(b"\n"), pgconn.get_copy_data
        while True:
            size, row = next_row(1)
            if size > 0:
                block += row
            elif size < 0:
                break
            else:
                if len(block) >= _BLOCK_BYTES:
                    yield block
                    block = bytearray(b"\n")
                receive()
        results = []
        while True:
            while pgconn.is_busy():
                receive()
            if (result := pgconn.get_result()) is None:
                break
            results.append(result)
    if failed := [result for result in results if result.status != pq.ExecStatus.COMMAND_OK]:
        raise errors.error_from_result(failed[0])
    if len(block) > 1:
        yield block


def _decoded(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(TEXT)
    except pa.ArrowInvalid:
        return pa.array([cell and unfit.decoded(cell) for cell in cells.to_pylist()], TEXT)


def _spelled(cells: pa.Array, kind: str) -> pa.Array:
    """As `as_text` spells the same values in a typed file."""
    if kind == "timestamptz":
        zoned = pc.binary_join_element_wise(cells, pa.scalar("+00:00", TEXT), pa.scalar("", TEXT))
        return pc.if_else(pc.ends_with(cells, "infinity"), cells, zoned)
    if kind in ("numeric", "money"):
        trimmed = pc.ascii_rtrim(pc.ascii_rtrim(cells, "0"), ".")
        cells = pc.if_else(pc.match_substring(cells, "."), trimmed, cells)
    return unlike_thousands(cells) if kind in ("numeric", "money", "float4", "float8") else cells
