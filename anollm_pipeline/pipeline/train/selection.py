"""Which rows the next model learns from."""

from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import headers, parquet, sql, verdict_log
from anollm_pipeline.store.records import Batch, Typing, now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


def training_rows(table: Table, typing: Typing, db: sql.Connection) -> pa.Table:
    """Typed rows in their order of arrival, with `_is_anomaly` and `_cleared`.

    They are the rows of normal/ and those with a verdict or a true label, each in its newest version. A row
    whose flag is still open waits for its verdict.
    """
    views, limit, batches = Views(table.layout), table.settings.retrain.max_rows, table.stored()
    views.findings = replace(views.findings, log=verdict_log.copied(table, db))
    label = f"typed.{sql.name(typing.label)}" if typing.label else "NULL::BOOLEAN"
    normal = [batch for batch in batches if batch.source == "normal"]
    # DuckDB sizes a glob by its first file, which is empty, and would hold all the typed rows in a hash table.
    db.execute("SET disabled_optimizers = 'build_side_probe_side,join_order'")
    db.execute(f"""
        CREATE TABLE eligible AS
        SELECT typed._row_id, typed._seq, _line, _source, {label} AS label, verdicts.sequence,
            coalesce(verdicts.verdict, CASE WHEN {label} THEN 'labelled' WHEN flags.open THEN 'open' END)
                AS mark,
            {_time(table, typing)} AS happened_at, {_likeness(table, typing)} AS likeness
        FROM ({views.typed()}) AS typed
        LEFT JOIN (SELECT _row_id, _cells, verdict, sequence FROM ({views.findings.row_verdicts()})) AS verdicts
            USING (_row_id, _cells)
        LEFT JOIN (SELECT DISTINCT _row_id, _seq, true AS open FROM ({views.queue()})) AS flags
            USING (_row_id, _seq)
        ANTI JOIN ({views.removed(normal)}) AS gone
            ON gone._row_id = typed._row_id AND gone._seq > typed._seq AND _source = 'normal'
        WHERE typed._seq IN (SELECT unnest({[batch.seq for batch in batches]}))
            AND (_source = 'normal' OR verdicts.verdict IS NOT NULL OR {label} OR flags.open)
    """)
    _mark_copies(db, keyed=bool(table.settings.key))
    # An id is a hash, so the lowest ids are a fair sample that changes little from one training to the next.
    db.execute(f"""
        CREATE TABLE chosen AS
        WITH newest AS (
            FROM marked
            SEMI JOIN (SELECT original, max(_seq) AS _seq FROM marked GROUP BY original) USING (original, _seq)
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


def for_detector(table: Table, rows: pa.Table, schema: Schema) -> Typed:
    """Training rows, in the same order, as a detector with this schema takes them."""
    layout, aliases, parts, ids = table.layout, table.settings.files.aliases, [], []
    for batch in rows["_batch"].unique().to_pylist():
        wanted = rows["_row_id"].filter(pc.equal(rows["_batch"], batch))
        raw = pa.concat_tables(
            chunk.filter(pc.is_in(chunk["_row_id"], wanted)) for chunk in parquet.chunks(layout.raw(batch))
        )
        parts.append(
            chunks.to_typed(raw, schema, chunks.notation_of(layout, batch, schema, aliases), aliases)
        )
        ids += raw["_row_id"].chunks
    return Typed.concat(parts).take(pc.index_in(rows["_row_id"], pa.chunked_array(ids)).to_numpy())


def _mark_copies(db: sql.Connection, keyed: bool) -> None:
    """Make the table `marked` from `eligible`, in which a copy of a marked row has its mark.

    On its way to normal/ a file may be renamed, saved in another format, or gain or lose its labels. Its rows
    then have new cells, and with no key new ids, so a copy is known by its likeness. Of identical rows in a
    file, only as many are copies as were marked.
    """
    db.execute(f"""
        CREATE TABLE marks AS
        SELECT _row_id, likeness, min(_seq) AS _seq,
            first(mark ORDER BY sequence DESC NULLS LAST, mark = 'open') AS mark
        FROM eligible WHERE mark IS NOT NULL GROUP BY _row_id, likeness;

        CREATE TABLE copies AS
        WITH alike AS (
            SELECT _row_id, _seq, likeness, count(*) OVER (PARTITION BY likeness) = 1 AS is_alone,
                row_number() OVER (PARTITION BY likeness, _seq ORDER BY _line) AS copy
            FROM eligible SEMI JOIN marks USING (likeness) ANTI JOIN marks USING (_row_id)
            WHERE _source = 'normal' AND {not keyed}
        ), originals AS (
            SELECT marks._row_id AS original, mark, likeness, file._seq,
                row_number() OVER (PARTITION BY likeness, file._seq ORDER BY mark = 'normal', marks._row_id)
                    AS copy
            FROM marks JOIN (SELECT DISTINCT likeness, _seq, is_alone FROM alike) AS file USING (likeness)
            ANTI JOIN eligible ON eligible._row_id = marks._row_id AND eligible._seq = file._seq
            WHERE file._seq > marks._seq OR is_alone
        )
        SELECT _row_id, _seq, original, mark FROM alike JOIN originals USING (likeness, _seq, copy);

        CREATE TABLE marked AS
        WITH found AS (
            SELECT eligible._row_id, eligible._seq, _source, happened_at, label,
                coalesce(original, eligible._row_id) AS original, coalesce(marks.mark, copies.mark, '') AS mark
            FROM eligible LEFT JOIN copies USING (_row_id, _seq) LEFT JOIN marks USING (_row_id, likeness)
        )
        SELECT _row_id, _seq, original, happened_at, mark = 'normal' AS _cleared,
            mark = 'anomaly' OR (mark = 'labelled' AND coalesce(label, true)) AS _is_anomaly
        FROM found WHERE mark != 'open' AND (_source = 'normal' OR mark != 'labelled' OR label);
        DROP TABLE eligible
    """)


def _likeness(table: Table, typing: Typing) -> str:
    """The same for two versions of a row in which nothing was corrected."""
    ignored = headers.ignored(table)
    counted = [name for name in typing.columns if fold_name(name) not in ignored]
    columns = ["_row_id", *typing.features] if table.settings.key else counted
    values = ", ".join(f"typed.{sql.name(name)}" for name in columns if name != typing.label)
    return f"hash(row({values})::VARCHAR)"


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
