"""Which rows the next model learns from."""

from datetime import timedelta

import pyarrow as pa

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import Batch, Typing, now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


def training_rows(table: Table, typing: Typing, db: sql.Connection) -> pa.Table:
    """Typed rows in their order of arrival, with `_is_anomaly` and `_cleared`.

    They are the rows of normal/ and those with a verdict or a true label, each in its newest version.
    """
    views, limit = Views(table.layout), table.settings.retrain.max_rows
    label = f"typed.{sql.name(typing.label)}" if typing.label else "NULL::BOOLEAN"
    batches = table.stored()
    outgrown = {batch.extends for batch in batches}
    batches = [batch for batch in batches if batch.source == "incoming" or batch.id not in outgrown]
    db.execute(f"CREATE TABLE verdicts AS {views.standing_verdicts()}")
    db.execute(f"""
        CREATE TABLE eligible AS
        SELECT _row_id, _seq, _cells, verdicts.verdict, {label} AS label,
            {_time(table, typing)} AS happened_at, {_likeness(table, typing)} AS likeness
        FROM ({views.typed()}) AS typed LEFT JOIN verdicts USING (_row_id, _cells)
        WHERE _seq IN (SELECT unnest({[batch.seq for batch in batches]}))
            AND (_source = 'normal' OR verdicts.verdict IS NOT NULL OR {label})
    """)
    # On its way to normal/ a file may be renamed, saved in another format, or gain or lose its labels. Its
    # rows then have new ids or cells, so an anomaly is also known by its likeness.
    db.execute("""
        CREATE TABLE marked AS
        SELECT _row_id, _seq, happened_at, coalesce(verdict = 'normal', false) AS _cleared,
            coalesce(verdict = 'anomaly',
                _cells IN (SELECT _cells FROM verdicts WHERE verdict = 'anomaly')
                OR likeness IN (SELECT likeness FROM eligible WHERE verdict = 'anomaly')
                OR coalesce(label, likeness IN (SELECT likeness FROM eligible WHERE label AND verdict IS NULL))
            ) AS _is_anomaly
        FROM eligible;
        DROP TABLE eligible
    """)
    # An id is a hash, so the lowest ids are a fair sample that changes little from one training to the next.
    db.execute(f"""
        CREATE TABLE chosen AS
        WITH newest AS (
            FROM marked
            SEMI JOIN (SELECT _row_id, max(_seq) AS _seq FROM marked GROUP BY _row_id) USING (_row_id, _seq)
        )
        (FROM newest WHERE NOT _is_anomaly AND {_recent(table, batches)}
            ORDER BY _cleared DESC, _row_id LIMIT {limit})
        UNION ALL (FROM newest WHERE _is_anomaly ORDER BY _row_id LIMIT {max(limit // 10, 100)})
    """)
    db.execute("DROP TABLE marked; RESET memory_limit")  # the chosen rows must fit in memory, however wide
    return db.sql(f"""
        SELECT typed.*, _is_anomaly, _cleared
        FROM ({views.typed()}) AS typed JOIN chosen USING (_row_id, _seq)
        ORDER BY _seq, _line
    """).to_arrow_table()


def _likeness(table: Table, typing: Typing) -> str:
    """The same for two versions of a row in which nothing was corrected."""
    columns = ["_row_id", *typing.features] if table.settings.key else typing.columns
    values = ", ".join(f"typed.{sql.name(name)}" for name in columns if name != typing.label)
    return f"md5_number_lower(row({values})::VARCHAR)"


def _time(table: Table, typing: Typing) -> str:
    column = table.settings.time
    return f"typed.{sql.name(match_names([column], typing.columns)[column])}" if column else "NULL::TIMESTAMP"


def _recent(table: Table, batches: list[Batch]) -> str:
    """A condition for the window. That ends at the newest normal row, so a paused feed still has rows."""
    days = table.settings.retrain.window_days
    if days is None:
        return "true"
    if table.settings.time:
        tomorrow = sql.text(f"{now() + timedelta(days=1):%F %T}")  # a mistyped year must not move the window
        end = f"SELECT max(happened_at) FROM marked WHERE NOT _is_anomaly AND happened_at < {tomorrow}"
        return f"coalesce(happened_at >= ({end}) - INTERVAL {days} DAY, true)"
    start = max(batch.arrived_at for batch in batches if batch.source == "normal") - timedelta(days=days)
    return f"_seq >= {min(batch.seq for batch in batches if batch.arrived_at >= start)}"
