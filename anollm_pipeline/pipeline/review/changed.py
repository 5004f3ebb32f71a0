"""The rows that were corrected or deleted before their finding was decided, with their cells before and after."""

from typing import Any, NamedTuple

from anollm_pipeline.store import sql
from anollm_pipeline.store.table import Table

_LEAST_CELLS = 6


class Edit(NamedTuple):
    column: str
    before: Any
    after: Any


class ChangedRow(NamedTuple):
    finding: str
    file: str  # and the line, of the version that was flagged
    line: int
    cells: dict[str, Any]  # of that version
    edits: list[Edit] | None  # None if the row was deleted

    def deleted(self, telling: list[str]) -> list[Edit]:
        """The cells by which a deleted row is known, which are these if the table has enough of them."""
        others = [name for name in self.cells if name not in telling]
        names = {*telling, *others[: max(_LEAST_CELLS - len(telling), 0)]}
        return [Edit(name, cell, None) for name, cell in self.cells.items() if name in names]


def with_cells(table: Table, db: sql.Connection, rows: str, most: int) -> dict[str, list[ChangedRow]]:
    """By finding, up to `most` of the rows that a query of `FindingViews.changed_rows` gives."""
    typing, batches = table.typing(), {batch.seq: batch for batch in table.stored()}
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE edited AS FROM ({rows})
        QUALIFY row_number() OVER (PARTITION BY _finding ORDER BY _place, _row_id) <= {most}
    """)
    changed = db.sql(
        "SELECT _finding, _row_id, _batch, _now_in FROM edited ORDER BY _place, _row_id"
    ).fetchall()
    if not (typing and changed):
        return {}
    files = {batch.id: batch.file for batch in batches.values()}
    now_in = {seq: batches[seq].id for *_, seq in changed if seq in batches}
    holders = {*now_in.values(), *(batch for _, _, batch, _ in changed)} & files.keys()
    stored = db.sql(f"""
        SELECT _row_id, _batch, _line, _unreadable, {", ".join(map(sql.name, typing.columns))}
        FROM {sql.parquet(map(table.layout.derived.typed, holders))} WHERE _row_id IN (SELECT _row_id FROM edited)
    """).fetchall()
    versions = {
        (row, batch): (line, dict(zip(typing.columns, cells, strict=True)) | (unreadable or {}))
        for row, batch, line, unreadable, *cells in stored
    }
    found: dict[str, list[ChangedRow]] = {}
    for finding, row, batch, seq in changed:
        if (row, batch) in versions:  # or its batch was dropped
            (line, before), (_, after) = versions[row, batch], versions.get((row, now_in.get(seq)), (0, None))
            edits = (
                None
                if after is None
                else [Edit(name, cell, after[name]) for name, cell in before.items() if cell != after[name]]
            )
            found.setdefault(finding, []).append(ChangedRow(finding, files[batch], line, before, edits))
    return found
