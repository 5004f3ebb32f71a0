"""The review queue as a person reads it: rows with one cause make one line."""

from typing import NamedTuple

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.store import sql
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

_LEAST_ROWS = 5  # to be shown as one line. Fewer may share a cause by chance, and would hide other faults


class Line(NamedTuple):
    """A row, or the worst of many with one cause."""

    rows: int
    priority: float
    row_id: str
    key: str
    batch: str
    line: int
    reason: str | None
    cause: str | None


class Queue(NamedTuple):
    top: list[Line]
    lines: int
    rows: int


@sql.retried
def read_queue(table: Table, limit: int) -> Queue:
    """The worst lines. Up to a fifth go to the largest groups, since a renamed department is only just odd."""
    with sql.reader() as db:
        found = db.sql(f"""
            WITH queue AS (
                SELECT priority, _row_id, {_key(table)} AS key, _batch, _line, anomaly_reason, _cause
                FROM ({Views(table.layout).queue()})
            ), counted AS (
                SELECT if(count(_cause) OVER same >= {_LEAST_ROWS}, count(*) OVER same, 1) AS size, *
                FROM queue WINDOW same AS (PARTITION BY _cause)
                QUALIFY size = 1 OR row_number() OVER (same ORDER BY priority DESC, _row_id) = 1
            ), shown AS (
                SELECT *, count(*) OVER () AS all_lines, sum(size) OVER () AS all_rows FROM counted
                ORDER BY size > 1 AND row_number() OVER (ORDER BY size DESC, _row_id) <= {limit // 5} DESC,
                    priority DESC, _row_id
                LIMIT {limit}
            )
            FROM shown ORDER BY priority DESC, _row_id
        """).fetchall()
    return Queue([Line(*row[:-2]) for row in found], *(found[0][-2:] if found else (0, 0)))


def _key(table: Table) -> str:
    typing = table.typing()
    key = match_names(table.settings.key, typing.columns if typing else []).values()
    # In the queue, a user's own column named priority is priority_1.
    parts = ", ".join(sql.name(f"{name}_1" if name.lower() == "priority" else name) for name in key)
    return f"concat_ws(', ', {parts or 'NULL'})"
