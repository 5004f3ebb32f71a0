"""A query on any database that SQLAlchemy has a driver for, through a cursor that streams."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from anollm_pipeline.columns.text import TEXT, spell
from anollm_pipeline.sources.databases import text_rows, unfit
from anollm_pipeline.sources.databases.reader import Since, common_key_type

_KEY_TYPES: dict[type, str] = {
    int: "integer",
    Decimal: "decimal",
    float: "double",
    np.float32: "real",
    UUID: "uuid",
    date: "date",
    datetime: "timestamp",
    **dict.fromkeys([bytes, bytearray, memoryview], "binary"),
}
# By MySQL's codes for types. It sends only six digits of a FLOAT, and its drivers make a TIME a duration.
_MYSQL_FLOAT, _MYSQL_TIME = "4", "11"
_FIRST_ROWS = 100  # which show how many fit in a chunk
_CHUNK_CELLS = 200_000
_CHUNK_BYTES = 8_000_000


class GenericReader:
    def __init__(self, connection: sa.Connection, query: str, name: str) -> None:
        self._connection, self.database = connection, text_rows.address(connection)
        # Oracle takes no AS before a table's alias. To SQLAlchemy, a bare colon would start a parameter.
        rows = sa.text(text_rows.subquery(query).replace(":", r"\:") + " q")
        self._select: sa.Select = sa.select(sa.text("*")).select_from(rows)
        with connection.execute(self._select.where(sa.text("1 = 0"))) as described:
            self.columns = list(described.keys())
            self.types = [str(column[1]) for column in described.cursor.description]
        text_rows.check_distinct(self.columns, name)
        self._met: list[set[str | None]] = [set() for _ in self.columns]
        if connection.dialect.name in ("mysql", "mariadb"):
            self._select = sa.select(*map(_in_mysql, self.columns, self.types, strict=True)).select_from(rows)
        if connection.dialect.driver == "pysqlite":  # whose text may be any bytes
            driver: Any = connection.connection.driver_connection
            driver.text_factory = unfit.decoded

    def key_types(self) -> list[str | None]:
        """By the values, since drivers name types each in their own way, and SQLite's columns have none."""
        return list(map(common_key_type, self._met))

    def open_transactions(self) -> list[str]:
        return []

    def write(self, path: Path, since: Since | None = None, limit: int | None = None) -> None:
        select = self._select.limit(limit)
        if since:
            column: Any = sa.column(self.columns[since.position])
            select = select.where(sa.or_(column >= sa.literal(since.value), column.is_(None)))
        streaming = {"stream_results": True, "max_row_buffer": _FIRST_ROWS}
        with (
            text_rows.TextWriter(path, self.columns) as file,
            self._connection.execute(select, execution_options=streaming) as result,
        ):
            count = _FIRST_ROWS
            while rows := result.fetchmany(count):
                columns = []
                for cells, kinds in zip(zip(*rows, strict=True), self._met, strict=True):
                    types = set(map(type, cells)) - {NoneType}
                    columns.append(pa.array(cells, TEXT) if types <= {str} else _as_text(cells))
                    kinds.update(_key_type(next(c for c in cells if type(c) is each)) for each in types)
                    if kinds == {"integer"} and max(filter(None, cells), default=0) >= 2**63:
                        kinds.add("decimal")
                file.add(columns)
                fitting = _CHUNK_BYTES * len(rows) // sum(cells.nbytes for cells in columns)
                count = max(min(fitting, _CHUNK_CELLS // len(columns)), 1)


class _SingleFloat(sa.TypeDecorator):
    impl, cache_ok = sa.Double, True

    def process_result_value(self, value: float | None, dialect: sa.Dialect) -> np.float32 | None:
        return None if value is None else np.float32(value)


def _in_mysql(name: str, code: str) -> sa.ColumnElement:
    cell: sa.ColumnElement = sa.column(sa.quoted_name(name, quote=True))
    if code == _MYSQL_FLOAT:
        return sa.type_coerce(cell + sa.literal_column("0e0"), _SingleFloat).label(None)
    return sa.func.concat(cell) if code == _MYSQL_TIME else cell


def _key_type(cell: Any) -> str | None:
    return "timestamptz" if isinstance(cell, datetime) and cell.tzinfo else _KEY_TYPES.get(type(cell))


def _as_text(cells: Sequence[Any]) -> pa.Array:
    """Cell by cell, since a type that was guessed for a chunk could spell one value in two ways."""
    return pa.array([cell if cell is None or type(cell) is str else _spelled(cell) for cell in cells], TEXT)


def _spelled(cell: Any) -> str | None:
    if type(cell) in (int, float):  # the commonest
        return spell(cell, exact=True)
    if isinstance(cell, datetime):
        return (cell.astimezone(UTC) if cell.tzinfo else cell).isoformat(" ")
    if isinstance(cell, bytes | bytearray | memoryview):
        return f"\\x{cell.hex()}"  # as PostgreSQL has it. A key may be binary, so no two may be spelled alike
    if isinstance(cell, np.float32):
        cell = float(str(cell))  # by its shortest spelling, which is 26.15 and not 26.149999618
    if isinstance(cell, Decimal) and cell.is_finite() and cell.adjusted() >= 19:  # too long for `spell`
        text = f"{cell:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return spell(cell, exact=True)
