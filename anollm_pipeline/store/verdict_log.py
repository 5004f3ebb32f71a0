"""The log of verdicts: one Parquet file, so that the queue opens one however many reviews there were.

It is rewritten under the warehouse's brief lock, so a review never waits for a run.
"""

from anollm_pipeline.store import shapes, sql
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.table import Table


def last_sequence(table: Table) -> int:
    """The number of the newest verdict, or 0."""
    with sql.reader() as db:
        return _last_sequence(table, db)


def append(table: Table, db: sql.Connection, query: str) -> None:
    """Add a query's rows in their order. A column of `shapes.VERDICTS` that it lacks is NULL."""
    with shared_work(table.project.warehouse) as work, work.file(table.layout.verdicts) as draft:
        numbered = f"SELECT *, {_last_sequence(table, db)} + row_number() OVER () AS sequence FROM ({query})"
        sql.write(db, shaped(f"FROM {_log(table)} UNION ALL BY NAME {numbered}"), draft)


def forget_reasons(table: Table, batch: str) -> None:
    """A reason quotes cells, which must go with their batch."""
    own = f"seen_batch = {sql.text(batch)}"
    with sql.reader() as db, shared_work(table.project.warehouse) as work:
        if db.sql(f"FROM {_log(table)} WHERE {own} LIMIT 1").fetchall():
            with work.file(table.layout.verdicts) as draft:
                kept = f"SELECT * REPLACE (if({own}, NULL, seen_reason) AS seen_reason) FROM {_log(table)}"
                sql.write(db, kept, draft)


def shaped(query: str) -> str:
    """A query's rows with exactly the log's columns and types."""
    types = {sql.name(name): sql_type for name, sql_type in shapes.VERDICTS.items()}
    blank = ", ".join(f"NULL::{sql_type} AS {name}" for name, sql_type in types.items())
    columns = ", ".join(f"{name}::{sql_type} AS {name}" for name, sql_type in types.items())
    return f"SELECT {columns} FROM ((SELECT {blank} LIMIT 0) UNION ALL BY NAME ({query})) ORDER BY sequence"


def _log(table: Table) -> str:
    return sql.parquet([table.layout.verdicts])


def _last_sequence(table: Table, db: sql.Connection) -> int:
    return sql.value(db, f"SELECT coalesce(max(sequence), 0) FROM {_log(table)}")
