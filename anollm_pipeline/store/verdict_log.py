"""The log of verdicts: one Parquet file, so that the queue opens one however many reviews there were.

It is rewritten under the warehouse's brief lock, so a review never waits for a run.
"""

from filelock import FileLock

from anollm_pipeline.store import shapes, sql
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.table import Table


def turn(table: Table) -> FileLock:
    """Reviewers take turns, so that what one has read of the log still holds when they add to it.

    The thread whose turn it is may take it again.
    """
    return FileLock(table.project.warehouse / "locks" / f"{table.name}.verdicts.lock", is_singleton=True)


def entries(table: Table) -> str:
    """A relation of every entry, with those that were undone."""
    return sql.parquet([table.layout.verdicts])


@sql.retried
def copied(table: Table, db: sql.Connection) -> str:
    """A table of the entries that count, for a long query, during which a verdict may replace the file."""
    db.execute(f"CREATE OR REPLACE TABLE entries AS FROM {entries(table)} WHERE _undone_at IS NULL")
    return "entries"


@sql.retried
def last_sequence(table: Table) -> int:
    """It grows with each verdict that is given or undone, and starts at 0."""
    with sql.reader() as db:
        return _last_sequence(table, db)


@sql.retried
def count(table: Table) -> int:
    with sql.reader() as db:
        return sql.value(db, f"SELECT count(*) FROM {entries(table)} WHERE _undone_at IS NULL AND NOT _also")


def append(table: Table, db: sql.Connection, query: str, replacing: str = "false") -> int:
    """Add a query's rows in the order of their `entry`, and return the last one's `sequence`.

    A column of `shapes.VERDICTS` that it lacks is NULL. The entries that meet the condition `replacing` go.
    """
    with shared_work(table.project.warehouse) as work, work.file(table.layout.verdicts) as draft:
        last = _last_sequence(table, db)
        numbered = f"SELECT *, {last} + dense_rank() OVER (ORDER BY entry) AS sequence FROM ({query})"
        kept = f"FROM {entries(table)} WHERE NOT ({replacing})"
        sql.write(db, shaped(f"{kept} UNION ALL BY NAME {numbered}"), draft)
        return sql.value(db, f"SELECT coalesce(max(sequence), 0) FROM {sql.parquet([draft])}")


def amend(table: Table, db: sql.Connection, condition: str, **cells: str) -> bool:
    """Set some columns to SQL expressions in the entries that meet a condition. Returns whether any did."""
    changed = ", ".join(f"if({condition}, {cell}, {name}) AS {name}" for name, cell in cells.items())
    with shared_work(table.project.warehouse) as work:
        if found := bool(db.sql(f"FROM {entries(table)} WHERE {condition} LIMIT 1").fetchall()):
            with work.file(table.layout.verdicts) as draft:
                sql.write(db, f"SELECT * REPLACE ({changed}) FROM {entries(table)}", draft)
    return found


def forget_reasons(table: Table, batch: str) -> None:
    """A reason quotes cells, which must go with their batch."""
    with sql.reader() as db:
        amend(table, db, f"seen_batch = {sql.text(batch)}", seen_reason="NULL", covers="NULL")


def shaped(query: str, shape: shapes.Shape = shapes.VERDICTS) -> str:
    """A query's rows with exactly the log's columns and types."""
    types = {sql.name(name): sql_type for name, sql_type in shape.items()}
    blank = ", ".join(f"NULL::{sql_type} AS {name}" for name, sql_type in types.items())
    columns = ", ".join(f"{name}::{sql_type} AS {name}" for name, sql_type in types.items())
    return f"SELECT {columns} FROM ((SELECT {blank} LIMIT 0) UNION ALL BY NAME ({query})) ORDER BY sequence"


def _last_sequence(table: Table, db: sql.Connection) -> int:
    return sql.value(db, f"SELECT coalesce(max(sequence), 0) FROM {entries(table)}")
