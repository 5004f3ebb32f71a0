"""A month's rows and findings, as the warehouse has them now."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from anollm_pipeline.pipeline.monthly.month import Month
from anollm_pipeline.pipeline.review.changed import ChangedRow, Edit, with_cells
from anollm_pipeline.pipeline.review.queue import amount_sql, drafted_columns, telling_columns
from anollm_pipeline.store import sql
from anollm_pipeline.store.finding_views import AWAITING, DECIDED, at_stake
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

Basis = Literal["arrival", "date"]  # what puts a row in a month
AGES = {"Up to 7 days": 7, "8 to 30 days": 30, "31 to 90 days": 90, "Over 90 days": 10**6}
_LISTED = 5


class Checked(NamedTuple):
    rows: int
    value: float | None  # as everywhere here, with no regard to sign: a ledger's debits and credits sum to 0
    net: float | None
    batches: int


class Outcomes(NamedTuple):
    """Of the findings of one kind, or of all. A value counts each row once."""

    kind: str | None
    findings: int
    rows: int
    value: float | None
    awaiting: int
    changed: int  # at the source, before anyone gave a verdict
    cleared: int
    confirmed: int
    inherited: int  # of the cleared and the confirmed, by a verdict on an earlier finding
    confirmed_value: float | None

    @property
    def decided(self) -> int:
        return self.cleared + self.confirmed

    @property
    def share_confirmed(self) -> float | None:
        return self.confirmed / self.decided if self.decided else None


class Age(NamedTuple):
    name: str | None  # None for all
    findings: int
    earlier: int  # those of earlier months
    pending: int
    value: float | None
    oldest: int | None  # days


class Item(NamedTuple):
    finding: str
    kind: str
    reason: str
    value: float | None
    days: int
    person: str | None  # the reviewer, or the owner
    note: str | None


@dataclass(frozen=True)
class Figures:
    checked: Checked
    total: Outcomes
    kinds: list[Outcomes]
    awaiting: Age  # of this month and those before it
    ages: list[Age]
    largest_confirmed: list[Item]
    worst_awaiting: list[Item]
    changed: int  # the findings with a row that was changed before any verdict
    largest_changed: list[tuple[Item, list[tuple[ChangedRow, list[Edit]]]]]


def time_column(table: Table) -> str | None:
    typing, name = table.typing(), drafted_columns(table).get("time")
    return name if typing and name in typing.columns else None


@sql.retried
def figures(table: Table, month: Month, basis: Basis) -> Figures:
    views, today = Views(table.layout), month.day_of(now())
    batches = table.stored("incoming")
    arrivals = {
        "_seq": pa.array([batch.seq for batch in batches], pa.int64()),
        "_day": pa.array([month.day_of(batch.arrived_at) for batch in batches], pa.date32()),
    }
    day = f"try_cast({sql.name(time_column(table) or '')} AS DATE)" if basis == "date" else "arrivals._day"
    start, end = f"DATE '{month.first}'", f"DATE '{month.after}'"
    with sql.connect() as db:
        db.register("arrivals", pa.table(arrivals))
        own = f"SELECT _row_id, _seq, {amount_sql(table)} AS amount, {day} AS day"
        scored, flagged = (
            f"{own} FROM ({views.every(file)}) JOIN arrivals USING (_seq)" for file in ("scores", "flagged")
        )
        # A row that was corrected counts once: in its newest version, or in each month in which one arrived.
        when = "true" if basis == "date" else f"_day < {end}"
        [checked] = db.sql(f"""
            SELECT count(*), sum(abs(amount)), sum(amount), count(DISTINCT _seq)
            FROM (FROM ({scored}) WHERE day >= {start} AND day < {end}) AS mine
            ANTI JOIN (FROM ({views.every("repeats")}) JOIN arrivals USING (_seq) WHERE {when}) AS later
                ON later._row_id = mine._row_id AND later._seq > mine._seq
        """).fetchall()
        states = views.findings
        db.execute(f"""
            CREATE TABLE members AS {states.members()};
            CREATE TABLE findings AS
            SELECT *, first_day < {start} AS is_earlier FROM ({states.findings("members")}) JOIN (
                SELECT _finding, min(coalesce(day, _day)) AS first_day, greatest(DATE '{today}' - min(_day), 0) AS age,
                    bool_and(verdict_of IS NOT NULL) FILTER (counts) AS is_inherited,
                    max(sequence) FILTER (state = 'anomaly') AS sequence,
                    sum(abs(stake)) FILTER (state = 'anomaly') AS confirmed_value,
                    sum(abs(stake)) FILTER (state = 'changed') AS changed_value,
                    bool_or(state = 'changed') AS has_changed
                FROM members JOIN arrivals USING (_seq)
                LEFT JOIN (SELECT _row_id, _seq, day FROM ({flagged})) USING (_row_id, _seq) GROUP BY _finding
            ) USING (_finding) WHERE first_day < {end}
        """)
        changed = "FROM findings WHERE has_changed AND NOT is_earlier"
        kinds = [
            kind for (kind,) in db.sql("SELECT DISTINCT kind FROM findings WHERE NOT is_earlier").fetchall()
        ]
        limits = [-1, *AGES.values()]
        return Figures(
            Checked._make(checked),
            _outcomes(db, None),
            sorted((_outcomes(db, kind) for kind in kinds), key=lambda each: (-each.findings, each.kind)),
            _age(db, None, "true"),
            [_age(db, name, f"age > {limits[i]} AND age <= {limits[i + 1]}") for i, name in enumerate(AGES)],
            _items(
                db,
                f"""confirmed_value, age, reviewer, note FROM findings
                JOIN (SELECT sequence, reviewer, note FROM {states.log} WHERE NOT _also) USING (sequence)
                WHERE NOT is_earlier ORDER BY confirmed_value DESC NULLS LAST, priority DESC""",
            ),
            _items(
                db,
                f"abs(amount), age, owner, NULL FROM findings WHERE state IN {AWAITING} ORDER BY priority DESC",
            ),
            sql.value(db, f"SELECT count(*) {changed}"),
            _with_edits(
                table,
                db,
                views,
                _items(
                    db,
                    f"changed_value, age, owner, NULL {changed} ORDER BY changed_value DESC NULLS LAST, priority DESC",
                ),
            ),
        )


def _with_edits(
    table: Table, db: sql.Connection, views: Views, items: list[Item]
) -> list[tuple[Item, list[tuple[ChangedRow, list[Edit]]]]]:
    if not items:
        return []
    listed, telling = ", ".join(sql.text(item.finding) for item in items), telling_columns(table)
    rows = with_cells(
        table, db, views.findings.changed_rows(f"(FROM members WHERE _finding IN ({listed}))"), _LISTED
    )
    return [
        (
            item,
            [
                (row, row.deleted(telling) if row.edits is None else row.edits)
                for row in rows.get(item.finding, [])
            ],
        )
        for item in items
    ]


def _outcomes(db: sql.Connection, kind: str | None) -> Outcomes:
    chosen = f"FROM findings WHERE NOT is_earlier AND {f'kind = {sql.text(kind)}' if kind else 'true'}"
    [(findings, *states)] = db.sql(f"""
        SELECT count(*), count(*) FILTER (state IN {AWAITING}), count(*) FILTER (state = 'changed'),
            count(*) FILTER (state IN ('normal', 'accepted')), count(*) FILTER (state = 'anomaly'),
            count(*) FILTER (is_inherited AND state IN {DECIDED})
        {chosen}""").fetchall()
    confirmed_value = _at_stake(db, chosen, "state = 'anomaly'")[1]
    return Outcomes._make([kind, findings, *_at_stake(db, chosen), *states, confirmed_value])


def _age(db: sql.Connection, name: str | None, condition: str) -> Age:
    chosen = f"FROM findings WHERE state IN {AWAITING} AND {condition}"
    [(*counts, oldest)] = db.sql(f"""
        SELECT count(*), count(*) FILTER (is_earlier), count(*) FILTER (state = 'pending'), max(age) {chosen}
    """).fetchall()
    return Age._make([name, *counts, _at_stake(db, chosen)[1], oldest])


def _at_stake(db: sql.Connection, findings: str, rows: str = "true") -> tuple[Any, ...]:
    """How many of some findings' rows meet a condition, and their value."""
    return db.sql(
        at_stake(f"(FROM members SEMI JOIN ({findings}) USING (_finding) WHERE {rows})")
    ).fetchall()[0]


def _items(db: sql.Connection, rest: str) -> list[Item]:
    return list(
        map(Item._make, db.sql(f"SELECT _finding, kind, reason, {rest}, _finding LIMIT {_LISTED}").fetchall())
    )
