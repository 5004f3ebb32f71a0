"""Records verdicts in an append-only log: one new file each time, so that a review never waits for a run."""

import getpass
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, read_file
from anollm_pipeline.store import parquet, shapes, sql, warehouse
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

VERDICTS = ("normal", "anomaly")


class Verdict(NamedTuple):
    row_id: str
    verdict: str
    note: str | None = None


def matching(table: Table, condition: str, everywhere: bool = False) -> list[str]:
    """The ids of the rows that meet an SQL condition: in the queue, or among all scored and normal rows."""
    views = Views(table.layout)
    with sql.connect() as db:
        try:
            rows = db.sql(_reviewable(views) if everywhere else views.queue()).filter(condition)
            found = [row_id for (row_id,) in rows.select("_row_id").fetchall()]
        except duckdb.Error as error:
            raise UserError(f"The condition is not valid SQL for {table.name}. {error}") from None
    if not found and everywhere:
        raise UserError(f"No row of {table.name} meets the condition.")
    if not found:
        raise UserError(
            f"No row in the queue of {table.name} meets the condition. Add --all to reach rows that are not "
            "flagged, that already have a verdict or that came from normal/."
        )
    return found


def read_verdicts(path: Path) -> list[Verdict]:
    """A blank verdict is passed over, so that an export of the queue can be filled in by degrees."""
    frame, lines, rejects = read_file(path, ReadOptions()).collect()
    if rejects:
        raise UserError(f"Line {rejects[0].line} of {path.name} cannot be read: {rejects[0].reason}.")
    found = match_names(["_row_id", "verdict", "note"], frame.columns)
    if "_row_id" not in found or "verdict" not in found:
        raise UserError(f"{path.name} needs the columns _row_id and verdict, and may have note.")
    verdicts = []
    for line, row in zip(lines, frame.fillna("").to_dict("records"), strict=True):
        verdict = row[found["verdict"]].strip().lower()
        if verdict and verdict not in VERDICTS:
            raise UserError(f"The verdict on line {line} of {path.name} must be normal or anomaly.")
        if verdict:
            verdicts.append(
                Verdict(row[found["_row_id"]].strip(), verdict, row.get(found.get("note")) or None)
            )
    return verdicts


def record(table: Table, verdicts: Iterable[Verdict], reviewer: str | None = None) -> int:
    """Each verdict binds to its row as that is now. Either all are recorded or none. Returns how many."""
    given: dict[str, Verdict] = {}
    for verdict in verdicts:
        if verdict.verdict not in VERDICTS:
            raise UserError(f'A verdict is normal or anomaly, and not "{verdict.verdict}".')
        if given.setdefault(verdict.row_id, verdict).verdict != verdict.verdict:
            raise UserError(f"Row {verdict.row_id} is called both normal and anomaly. Keep one of the two.")
    if not given:
        return 0
    columns = (pa.array(column, pa.string()) for column in zip(*given.values(), strict=True))
    with sql.connect() as db:
        db.register("given", pa.table(dict(zip(["_row_id", "verdict", "note"], columns, strict=True))))
        rows = db.sql(f"""
            SELECT given.*, _cells, CASE WHEN anomaly_flag THEN _model END AS _flagged_by
            FROM given JOIN ({_reviewable(Views(table.layout), among="given")}) USING (_row_id)
        """).to_arrow_table()
    if unknown := sorted(given.keys() - set(rows["_row_id"].to_pylist())):
        raise UserError(
            f'{table.name} has no scored or normal row with the _row_id "{unknown[0]}"'
            f"{f', nor {len(unknown) - 1:,} more' if unknown[1:] else ''}. Nothing was recorded. "
            f"Take ids from `anollm queue {table.name}` or from {table.name}.scores."
        )
    signed = {"reviewer": reviewer or _user(), "reviewed_at": now()}
    with (
        warehouse.shared_work(table.project) as work,
        work.file(table.layout.verdicts(f"{now():%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}")) as draft,
    ):
        parquet.write(draft, parquet.table(shapes.VERDICTS, parquet.columns_of(rows) | signed, len(rows)))
    return len(rows)


def _reviewable(views: Views, among: str | None = None) -> str:
    """One version of each row: the scored one that reviewers see, or else the newest from normal/."""
    wanted = f"_row_id IN (SELECT _row_id FROM {among})" if among else "true"
    return f"""
        FROM (
            SELECT *, 'incoming' AS _source FROM ({views.newest("scores")})
            UNION ALL BY NAME FROM ({views.typed()}) WHERE _source = 'normal'
        )
        WHERE {wanted}
        QUALIFY row_number() OVER (PARTITION BY _row_id ORDER BY _model IS NULL, _seq DESC) = 1"""


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "unknown"
