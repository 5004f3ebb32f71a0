"""The review queue as a person reads it: the findings that await a verdict, each with one of its rows."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.store import sql
from anollm_pipeline.store.finding_views import AWAITING
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


class Line(NamedTuple):
    finding: str
    kind: str
    priority: float
    reason: str
    rows: int
    amount: float | None
    state: str
    owner: str | None
    # Its oddest row that awaits a verdict.
    row_id: str
    batch: str
    line: int
    cells: dict[str, str | None]  # those by which a reviewer knows the row


class Queue(NamedTuple):
    top: list[Line]
    findings: int
    rows: int


@sql.retried
def read_queue(table: Table, limit: int, kinds: Iterable[str] = ()) -> Queue:
    """The worst findings, of some kinds or of all, and how many findings and rows there are in all."""
    views, telling = Views(table.layout), _telling_columns(table)
    chosen = f"AND kind IN ({listed})" if (listed := ", ".join(map(sql.text, kinds))) else ""
    with sql.connect() as db:
        db.execute(f"CREATE TABLE members AS FROM ({views.findings.members()}) WHERE true {chosen}")
        awaiting = f"members WHERE state IN {AWAITING}"
        [totals] = db.sql(
            f"SELECT count(DISTINCT _finding), count(DISTINCT _row_id) FROM {awaiting}"
        ).fetchall()
        cells = "".join(f", flagged.{sql.name(name)}::VARCHAR" for name in telling)
        found = db.sql(f"""
            WITH top AS (
                FROM ({views.findings.findings("members")}) WHERE state IN {AWAITING}
                ORDER BY priority DESC, _finding LIMIT {limit}
            )
            SELECT top._finding, top.kind, top.priority, top.reason, top."rows", top.amount, top.state, top.owner,
                flagged._row_id, flagged._batch, flagged._line {cells}
            FROM top
            JOIN (SELECT _finding, _row_id, _seq FROM {awaiting}) AS own USING (_finding)
            JOIN ({views.every("flagged")}) AS flagged USING (_row_id, _seq)
            QUALIFY row_number() OVER (PARTITION BY top._finding ORDER BY anomaly_score DESC, flagged._row_id) = 1
            ORDER BY top.priority DESC, top._finding
        """).fetchall()
    own = len(Line._fields) - 1
    return Queue(
        [Line._make([*row[:own], dict(zip(telling, row[own:], strict=True))]) for row in found], *totals
    )


def _telling_columns(table: Table) -> list[str]:
    """The key, and the live model's time, parties, amount, reference and document."""
    typing, live, names = table.typing(), table.ledger().live, list(table.settings.key)
    if live and (manifest := table.layout.detector(live) / "model.json").exists():
        # Read as JSON, since its class needs pandas, which would double the time of this command.
        drafted = json.loads(manifest.read_bytes()).get("finding_columns", {})
        names += [drafted.get("time"), *drafted.get("parties", [])]
        names += [drafted.get(name) for name in ("amount", "reference", "document")]
    present = match_names(filter(None, names), typing.columns if typing else [])
    return list(dict.fromkeys(present.values()))
