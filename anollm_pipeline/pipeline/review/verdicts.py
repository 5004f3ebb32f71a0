"""Records verdicts. Each binds to a finding as its reviewer saw it."""

import getpass
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import pyarrow as pa

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.review.binding import Binding
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.records import now
from anollm_pipeline.store.shapes import FINDING_PREFIX
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

VERDICTS = ("normal", "anomaly", "accepted", "pending")
_LISTED = "normal, anomaly, accepted or pending"


class Verdict(NamedTuple):
    row_id: str  # or a finding's
    verdict: str
    note: str | None = None
    reviewer: str | None = None
    mark: str | None = None  # on its line, if it comes from an exported queue
    # What the reviewer saw, where that may no longer be what is stored. Without `batch`, the row as it is now.
    batch: str | None = None
    model: str | None = None
    score: str | None = None
    reason: str | None = None
    owner: str | None = None
    finding: str | None = None  # for a row: the one finding that it is meant for, and not all of the row's
    exported: int | None = None  # the `sequence` of the newest verdict when its queue was exported


class Recorded(NamedTuple):
    verdicts: int
    sequence: int = 0  # of the last entry in the log


class Stale(UserError):
    """A finding has changed since its reviewer saw it."""

    def __init__(self, findings: list[str]) -> None:
        more = f" and {len(findings) - 1:,} more" if findings[1:] else ""
        super().__init__(
            f"Nothing was recorded, since {findings[0]}{more} changed after the page was loaded."
        )
        self.findings = findings


class NoMatch(UserError):
    """No row meets a condition. Each front end adds its own advice."""


@sql.retried
def matching(table: Table, condition: str, everywhere: bool = False) -> list[str]:
    """The ids of the rows that meet an SQL condition: in the queue, or among all scored and normal rows."""
    views = Views(table.layout)
    with sql.connect() as db:
        try:
            rows = db.sql(_reviewable(views) if everywhere else views.queue()).filter(condition)
            found = [row_id for (row_id,) in rows.select("_row_id").fetchall()]
        except duckdb.Error as error:
            if sql.may_be_replaced_file(error) and not isinstance(error, duckdb.InvalidInputException):
                raise
            raise UserError(f"The condition is not valid SQL for {table.name}. {error}") from None
    if not found:
        raise NoMatch(f"No row {'of' if everywhere else 'in the queue of'} {table.name} meets the condition.")
    return found


@sql.retried
def record(
    table: Table,
    verdicts: Sequence[Verdict],
    reviewer: str | None = None,
    standing: bool = False,
    until: date | None = None,
    seen: Mapping[str, str] | None = None,
) -> Recorded:
    """Either all are recorded or none. `reviewer` signs those that name no one.

    A `standing` verdict also holds for later findings of the same cause, in batches that arrive up to the day `until`.
    `seen` has the `_version` of each finding that was shown. If one has changed since, `Stale` is raised.
    """
    if not verdicts:
        return Recorded(0)
    with verdict_log.turn(table), _bound(table, verdicts, standing, seen or {}) as (db, binding):
        last_day = f"DATE '{until}'" if until else "NULL"
        entries = binding.entries(sql.text(reviewer or user_name()), sql.timestamp(now()), last_day)
        return Recorded(sql.value(db, "SELECT count(*) FROM given"), verdict_log.append(table, db, entries))


@sql.retried
def would_cover(table: Table, verdicts: Sequence[Verdict]) -> dict[str, str]:
    """By finding, the later ones that these verdicts would hold for if they were standing. It records nothing."""
    with _bound(table, verdicts, True, {}) as (db, _):
        return dict(db.sql("SELECT _finding, covers FROM lasting ORDER BY entry").fetchall())


def register(db: sql.Connection, verdicts: Sequence[Verdict]) -> None:
    """Make the table `given`, in which each has its position as its `number`."""
    types = dict.fromkeys(Verdict._fields, pa.string()) | {"exported": pa.int64()}
    columns = {
        name: pa.array([getattr(each, name) for each in verdicts], kind) for name, kind in types.items()
    }
    db.register("given", pa.table(columns | {"number": pa.array(range(len(verdicts)), pa.int64())}))


@contextmanager
def _bound(
    table: Table, verdicts: Sequence[Verdict], standing: bool, seen: Mapping[str, str]
) -> Iterator[tuple[sql.Connection, Binding]]:
    given = _distinct(verdicts)
    with TemporaryDirectory() as spill, sql.connect(Path(spill)) as db:
        register(db, given)
        binding = Binding(table, db)
        if seen:
            stored = dict(
                db.sql(f"SELECT _finding, _version FROM ({binding.findings.every('members')})").fetchall()
            )
            if stale := [finding for finding, version in seen.items() if stored.get(finding) != version]:
                raise Stale(stale)
        for number, why in binding.refusals().items():
            raise UserError(f"Nothing was recorded. {given[number].row_id} can get no verdict, since {why}.")
        binding.bind(standing)
        _refuse_unknown(table, db)
        if standing and (alone := db.sql("SELECT row_id FROM bound WHERE _claim IS NULL LIMIT 1").fetchall()):
            raise UserError(
                f"Row {alone[0][0]} is in no finding, so it has no cause for a verdict to stand for."
            )
        yield db, binding


def _distinct(verdicts: Sequence[Verdict]) -> list[Verdict]:
    given: dict[tuple[str, str | None], Verdict] = {}
    for verdict in verdicts:
        verdict = verdict._replace(verdict=verdict.verdict.strip().lower())
        if verdict.verdict not in VERDICTS:
            raise UserError(f'A verdict is {_LISTED}, and not "{verdict.verdict}".')
        if (first := given.setdefault((verdict.row_id, verdict.finding), verdict).verdict) != verdict.verdict:
            raise UserError(
                f"{verdict.row_id} is called both {first} and {verdict.verdict}. Keep one of the two."
            )
    return list(given.values())


def _refuse_unknown(table: Table, db: sql.Connection) -> None:
    if not (unknown := db.sql("SELECT row_id FROM bound WHERE _cells IS NULL ORDER BY ALL").fetchall()):
        return
    name = unknown[0][0]
    what = "finding" if name.startswith(FINDING_PREFIX) else "scored or normal row with the _row_id"
    raise UserError(
        f'{table.name} has no {what} "{name}"'
        + f"{f', nor {len(unknown) - 1:,} more' if unknown[1:] else ''}. Nothing was recorded. "
        f"Take ids from `anollm queue {table.name}` or from {table.name}.scores."
    )


def _reviewable(views: Views) -> str:
    """One version of each row: the scored one that reviewers see, or else the newest from normal/."""
    return f"""
        FROM (
            SELECT *, 'incoming' AS _source FROM ({views.newest("scores")})
            UNION ALL BY NAME FROM ({views.typed()}) WHERE _source = 'normal'
        )
        QUALIFY row_number() OVER (PARTITION BY _row_id ORDER BY _model IS NULL, _seq DESC) = 1"""


def user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user often has no name
        return "unknown"
