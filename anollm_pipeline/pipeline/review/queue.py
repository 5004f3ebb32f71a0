"""The review queue as a person reads it: the findings that await a verdict, each with its rows."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.pipeline.review.odd_cells import odd_columns
from anollm_pipeline.store import sql
from anollm_pipeline.store.finding_views import AWAITING
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


class Line(NamedTuple):
    """A finding, and one of its rows that awaits a verdict."""

    finding: str
    kind: str
    priority: float
    reason: str
    rows: int
    amount: float | None
    state: str
    owner: str | None
    row_id: str
    batch: str
    line: int
    cells: dict[str, Any]  # the whole row. A cell that is not of its column's type is its text
    odd: list[str]  # the columns that the finding is about


class Queue(NamedTuple):
    top: list[Line]  # each finding with the row that its reason is about, or else its largest
    findings: int
    rows: int
    members: list[Line]  # the rows of those in `top` that have several
    members_left_out: int


@sql.retried
def read_queue(
    table: Table,
    limit: int,
    kinds: Collection[str] = (),
    findings: Collection[str] | None = None,
    members: int = 0,
) -> Queue:
    """The worst findings, of some kinds or ids or of all, and how many findings and rows there are in all.

    Up to `members` rows of the findings with several come too, shared evenly between them.
    """
    views = Views(table.layout)
    chosen = f"{_among('kind', kinds or None)} AND {_among('_finding', findings)}"
    with sql.connect() as db:
        db.execute(f"CREATE TABLE members AS FROM ({views.findings.members()}) WHERE {chosen}")
        awaiting = f"members WHERE state IN {AWAITING}"
        [(found, rows)] = db.sql(
            f"SELECT count(DISTINCT _finding), count(DISTINCT _row_id) FROM {awaiting}"
        ).fetchall()
        if not (found and limit):
            return Queue([], found, rows, [], 0)
        amount = amount_sql(table)
        db.execute(f"""
            CREATE TABLE lines AS
            WITH top AS (
                FROM ({views.findings.findings("members")}) WHERE state IN {AWAITING}
                ORDER BY priority DESC, _finding LIMIT {limit}
            ), placed AS (
                SELECT top.* EXCLUDE (_batch), _row_id, _seq, _batch_of_row AS _batch, _line, anomaly_reason,
                    row_number() OVER (PARTITION BY _finding ORDER BY
                        if(kind IN ('row', 'check'), starts_with(reason, anomaly_reason)::INTEGER, size)
                        DESC NULLS LAST, anomaly_score DESC, _row_id
                    ) AS place
                FROM top
                JOIN (SELECT _finding, _row_id, _seq, _batch AS _batch_of_row FROM {awaiting}) USING (_finding)
                JOIN (
                    SELECT _row_id, _seq, _line, anomaly_score, anomaly_reason, abs({amount}) AS size
                    FROM ({views.every("flagged")})
                ) USING (_row_id, _seq)
            )
            SELECT *, "rows" > 1 AND
                row_number() OVER (PARTITION BY "rows" > 1 ORDER BY place, priority DESC, _finding) <= {members}
                AS is_listed
            FROM placed
        """)
        left_out = sql.value(db, 'SELECT count(*) FROM lines WHERE "rows" > 1 AND NOT is_listed')
        db.execute("DELETE FROM lines WHERE place > 1 AND NOT is_listed")
        lines = _with_cells(table, db)
    top = [line for line, place, _ in lines if place == 1]
    return Queue(top, found, rows, [line for line, _, is_listed in lines if is_listed], left_out)


def drafted_columns(table: Table) -> dict[str, Any]:
    """The live model's time, parties, amount, reference and document."""
    live = table.ledger().live
    if not live or not (manifest := table.layout.detector(live) / "model.json").exists():
        return {}
    # Read as JSON, since its class needs pandas, which would double the time of `anollm queue`.
    return json.loads(manifest.read_bytes()).get("finding_columns", {})


def amount_sql(table: Table) -> str:
    """An expression for a scored row's amount."""
    typing, name = table.typing(), drafted_columns(table).get("amount")
    return f"try_cast({sql.name(name) if name and typing and name in typing.columns else 'NULL'} AS DOUBLE)"


def telling_columns(table: Table) -> list[str]:
    """Those by which a reviewer knows a row: the key, and the ones that findings go by."""
    typing, drafted = table.typing(), drafted_columns(table)
    names = [*table.settings.key, drafted.get("time"), *drafted.get("parties", [])]
    names += [drafted.get(name) for name in ("amount", "reference", "document")]
    present = match_names(filter(None, names), typing.columns if typing else [])
    return list(dict.fromkeys(present.values()))


def _among(column: str, values: Collection[str] | None) -> str:
    return "true" if values is None else f"{column} IN ({', '.join(['NULL', *map(sql.text, values)])})"


def _with_cells(table: Table, db: sql.Connection) -> list[tuple[Line, int, bool]]:
    """Each row of the table `lines`, with its `place` and `is_listed`. Only their batches' files are opened."""
    typing, drafted, derived = table.typing(), drafted_columns(table), table.layout.derived
    batches = [batch for (batch,) in db.sql("SELECT DISTINCT _batch FROM lines").fetchall()]
    if not (typing and batches):
        return []
    flagged, reasons = (
        sql.parquet(derived.scored(batch) / f"{file}.parquet" for batch in batches)
        for file in ("flagged", "reasons")
    )
    found = db.sql(f"""
        SELECT lines._finding, lines.kind, lines.priority, lines.reason, lines."rows", lines.amount, lines.state,
            lines.owner, lines._row_id, lines._batch, lines._line, lines.place, lines.is_listed, lines.anomaly_reason,
            tops.names, typed._unreadable, {", ".join(f"flagged.{sql.name(name)}" for name in typing.columns)}
        FROM lines JOIN {flagged} AS flagged USING (_row_id, _seq)
        LEFT JOIN (
            SELECT _row_id, _seq, list(column_name) AS names FROM {reasons} SEMI JOIN lines USING (_row_id, _seq)
            GROUP BY ALL
        ) AS tops USING (_row_id, _seq)
        LEFT JOIN (
            SELECT _row_id, _seq, _unreadable FROM {sql.parquet(map(derived.typed, batches))}
            WHERE cardinality(_unreadable) > 0
        ) AS typed USING (_row_id, _seq)
        ORDER BY lines.priority DESC, lines._finding, lines._seq, lines._line
    """).fetchall()
    lines, own = [], Line._fields.index("cells")
    for row in found:
        place, is_listed, row_reason, tops, unreadable, *values = row[own:]
        cells = dict(zip(typing.columns, values, strict=True)) | (unreadable or {})
        line = Line._make([*row[:own], cells, []])
        odd = odd_columns(line.kind, line.reason, row_reason, tops or [], cells, drafted)
        lines.append((line._replace(odd=odd), place, is_listed))
    return lines
