"""The review queue as a person reads it: the findings that await a verdict, each with its rows."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.pipeline.review.binding import CONTENT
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
    folded_into: str | None
    content: str  # `binding.CONTENT`
    row_id: str | None  # None, as its line and its cells are, for a finding with no rows
    batch: str
    line: int | None
    cells: dict[str, Any]  # the whole row. A cell that is not of its column's type is its text
    odd: list[str]  # the columns that the finding is about


class Queue(NamedTuple):
    top: list[Line]  # each finding with its lead row, or with the next if that has a verdict
    findings: int
    rows: int
    members: list[Line]  # the rows of those in `top` that have several
    members_left_out: int
    folded: list[Line]  # the findings that are folded into those in `top`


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
    views = Views(
        table.layout, [scoring.batch for scoring in table.scorings() if scoring.replaces_rows]
    ).findings
    chosen = f"folded_into IS NULL AND {_among('kind', kinds or None)} AND {_among('_finding', findings)}"
    with sql.connect() as db:
        db.execute(f"""
            CREATE TABLE members AS {views.members()};
            CREATE TABLE findings AS FROM ({views.every("members")}) WHERE state IN {AWAITING}
        """)
        awaiting = f"(FROM members WHERE state IN {AWAITING})"
        [(found, rows)] = db.sql(f"""
            SELECT count(DISTINCT _finding), count(DISTINCT _row_id)
            FROM {awaiting} SEMI JOIN (FROM findings WHERE {chosen}) USING (_finding)
        """).fetchall()
        if not (found and limit):
            return Queue([], found, rows, [], 0, [])
        db.execute(f"""
            CREATE TABLE lines AS
            WITH top AS (
                FROM findings WHERE {chosen} ORDER BY priority DESC, _finding LIMIT {limit}
            ), listed AS (
                FROM top UNION ALL FROM findings WHERE folded_into IN (SELECT _finding FROM top)
            ), contents AS (
                SELECT _finding, {CONTENT} AS content FROM members SEMI JOIN listed USING (_finding) GROUP BY _finding
            ), placed AS (
                SELECT listed.* EXCLUDE (_batch, _seq), content, _claim, _row_id, member._seq, member._batch,
                    "rows" > 1 AND folded_into IS NULL AS has_rows,
                    row_number() OVER (PARTITION BY _finding ORDER BY member._seq DESC, _place) AS place
                FROM listed JOIN contents USING (_finding) JOIN {awaiting} AS member USING (_finding)
            )
            SELECT *, has_rows AND
                row_number() OVER (PARTITION BY has_rows ORDER BY place, priority DESC, _finding) <= {members}
                AS is_listed
            FROM placed
        """)
        left_out = sql.value(db, "SELECT count(*) FROM lines WHERE has_rows AND NOT is_listed")
        db.execute("DELETE FROM lines WHERE place > 1 AND NOT is_listed")
        lines = _with_cells(table, db)
    top, folded = (
        [line for line, place, _ in lines if place == 1 and bool(line.folded_into) == each]
        for each in (False, True)
    )
    return Queue(top, found, rows, [line for line, _, is_listed in lines if is_listed], left_out, folded)


def drafted_columns(table: Table) -> dict[str, Any]:
    """The live model's time, parties, amount, reference and document."""
    live = table.ledger().live
    if not live or not (manifest := table.layout.detector(live) / "model.json").exists():
        return {}
    # Read as JSON, since its class needs pandas, which would double the time of `anollm queue`.
    return json.loads(manifest.read_bytes()).get("finding_columns", {})


def amount_sql(table: Table) -> str:
    """An expression for a scored row's amount."""
    typing, drafted = table.typing(), drafted_columns(table)
    amount, credit = (
        f"try_cast({sql.name(name) if typing and name in typing.columns else 'NULL'} AS DOUBLE)"
        for name in (drafted.get("amount", ""), drafted.get("credit", ""))
    )
    credit = f"{drafted.get('credit_sign', -1)} * {credit}"
    return f"coalesce({amount} + {credit}, {amount}, {credit})"


def telling_columns(table: Table) -> list[str]:
    """Those by which a reviewer knows a row: the key, and the ones that findings go by."""
    typing, drafted = table.typing(), drafted_columns(table)
    names = [*table.settings.key, drafted.get("time"), *drafted.get("parties", [])]
    names += [drafted.get(name) for name in ("amount", "credit", "reference", "document")]
    present = match_names(filter(None, names), typing.columns if typing else [])
    return list(dict.fromkeys(present.values()))


def _among(column: str, values: Collection[str] | None) -> str:
    return "true" if values is None else f"{column} IN ({', '.join(['NULL', *map(sql.text, values)])})"


def _with_cells(table: Table, db: sql.Connection) -> list[tuple[Line, int, bool]]:
    """Each row of the table `lines`, with its `place` and `is_listed`. Only their batches' files are opened."""
    typing, derived = table.typing(), table.layout.derived
    batches = [batch for (batch,) in db.sql("SELECT DISTINCT _batch FROM lines").fetchall()]
    if not (typing and batches):
        return []
    flagged, members = (
        sql.parquet(derived.scored(batch) / f"{file}.parquet" for batch in batches)
        for file in ("flagged", "members")
    )
    found = db.sql(f"""
        SELECT lines._finding, lines.kind, lines.priority, lines.reason, lines."rows", lines.amount, lines.state,
            lines.owner, lines.folded_into, lines.content, lines._row_id, lines._batch, flagged._line, lines.place,
            lines.is_listed, member.odd, typed._unreadable,
            {", ".join(f"flagged.{sql.name(name)}" for name in typing.columns)}
        FROM lines JOIN (SELECT _claim, _seq, map_keys(_odd) AS odd FROM {members}) AS member USING (_claim, _seq)
        LEFT JOIN {flagged} AS flagged USING (_row_id, _seq)
        LEFT JOIN (
            SELECT _row_id, _seq, _unreadable FROM {sql.parquet(map(derived.typed, batches))}
            WHERE cardinality(_unreadable) > 0
        ) AS typed USING (_row_id, _seq)
        ORDER BY lines.priority DESC, lines._finding, lines._seq, flagged._line
    """).fetchall()
    lines, own = [], Line._fields.index("cells")
    for row in found:
        place, is_listed, odd, unreadable, *values = row[own:]
        cells = dict(zip(typing.columns, values, strict=True)) | (unreadable or {})
        lines.append(
            (Line._make([*row[:own], cells, [name for name in cells if name in odd]]), place, is_listed)
        )
    return lines
