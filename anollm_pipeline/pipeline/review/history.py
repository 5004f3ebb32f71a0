"""The verdicts that were given: to list them, to undo one, and to end one that stands.

What one reviewer recorded at one moment is an action, however many findings and rows it was on.
"""

from datetime import date, datetime
from typing import NamedTuple

from anollm_pipeline.errors import UserError
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.finding_views import precedents
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table


class Action(NamedTuple):
    sequence: int  # of its last entry
    verdict: str  # or several, from a file
    note: str | None
    reviewer: str
    owner: str | None
    at: datetime
    standing: bool
    until: date | None
    ended_at: datetime | None
    ended_by: str | None
    undone_at: datetime | None
    findings: int
    finding: str | None  # one of them
    rows: int
    reason: str | None  # that the reviewer saw
    covers: str | None  # if it is standing

    @property
    def stands(self) -> bool:
        return self.standing and not (
            self.ended_at or self.undone_at or (self.until or date.max) < now().date()
        )


_ACTION = """
    max(sequence), string_agg(DISTINCT verdict, ' or ' ORDER BY verdict), min(note), reviewer, min(owner),
    reviewed_at, coalesce(bool_or(standing), false), min("until"), min(ended_at), min(ended_by), min(_undone_at),
    count(DISTINCT _finding), min(_finding), count(DISTINCT _row_id),
    arg_max(seen_reason, coalesce(seen_score, 0)), max(covers)"""


def actions(db: sql.Connection, log: str, condition: str) -> list[Action]:
    """Of the entries that meet an SQL condition, newest first. `log` is `verdict_log.entries`, or a copy of it."""
    found = db.sql(f"""
        SELECT {_ACTION} FROM {log} WHERE {condition} GROUP BY reviewer, reviewed_at ORDER BY reviewed_at DESC
    """)
    return list(map(Action._make, found.fetchall()))


def action(db: sql.Connection, log: str, sequence: int) -> Action | None:
    return next(iter(actions(db, log, _same_action(log, sequence))), None)


def standing(db: sql.Connection, log: str) -> list[Action]:
    """One for each finding whose newest verdict is a standing one, newest first. Some may have ended."""
    found = db.sql(f"""
        SELECT {_ACTION} FROM {log}
        SEMI JOIN (FROM ({precedents(f"(FROM {log} WHERE _undone_at IS NULL)")}) WHERE standing)
            USING (_finding, reviewer, reviewed_at)
        GROUP BY _finding, reviewer, reviewed_at ORDER BY 1 DESC
    """)
    return list(map(Action._make, found.fetchall()))


def undo(table: Table, sequence: int, reviewer: str) -> int:
    """Take back one of a reviewer's own actions, so that all is as if it had not been. Returns its new number."""
    log = verdict_log.entries(table)
    own = _same_action(log, sequence)
    with verdict_log.turn(table), sql.reader() as db:
        found = action(db, log, sequence)
        if found is None or found.undone_at:
            raise UserError("That verdict has been undone already.")
        if found.reviewer != reviewer:
            raise UserError(
                f"Only {found.reviewer} can undo that verdict. You can give another in its place."
            )
        later = db.sql(f"""
            SELECT reviewer FROM {log} AS log
            SEMI JOIN (SELECT _row_id, _claim, _cells FROM {log} WHERE {own}) AS own ON own._cells = log._cells
                AND (own._claim = log._claim OR (own._row_id = log._row_id AND _on_row))
            WHERE sequence > {found.sequence} AND _undone_at IS NULL LIMIT 1
        """).fetchall()
        if later:
            raise UserError(f"Nothing was undone: {later[0][0]} has given a later verdict on the same rows.")
        # They move to the log's end, so that whatever goes by its last number sees the change.
        undone = f"""
            SELECT * EXCLUDE (sequence) REPLACE ({sql.timestamp(now())} AS _undone_at), sequence AS entry
            FROM {log} WHERE {own}"""
        return verdict_log.append(table, db, undone, replacing=own)


def end_standing(table: Table, finding: str, reviewer: str) -> None:
    """The findings that it has settled stay so, and those of batches that arrive from now on come to the queue."""
    stands = f"_finding = {sql.text(finding)} AND standing AND ended_at IS NULL AND _undone_at IS NULL"
    with verdict_log.turn(table), sql.reader() as db:
        if not verdict_log.amend(
            table, db, stands, ended_at=sql.timestamp(now()), ended_by=sql.text(reviewer)
        ):
            raise UserError(f"{finding} has no standing verdict, or it has been ended already.")


def _same_action(log: str, sequence: int) -> str:
    return f"(reviewer, reviewed_at) IN (SELECT (reviewer, reviewed_at) FROM {log} WHERE sequence = {sequence:d})"
