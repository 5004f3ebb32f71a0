"""A table's findings, kept in memory, so that a page takes no longer after a year than after a night.

It is a cache of the views that `anollm queue` reads. New scores rebuild it. A verdict updates only the findings that
it can bear on. Both are noticed from the files, so it does not matter which process wrote them.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.finding_views import FindingViews
from anollm_pipeline.store.records import Batch, Scoring
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views
from anollm_pipeline.web.columns import Columns

# Each order of the inbox. No verdict changes one, so a finding's place in each is stored.
ORDERS = {"priority": "priority DESC", "amount": "abs(amount) DESC", "date": "time DESC"}
STATES = FindingViews("lines", "all_rows", "(FROM entries WHERE _undone_at IS NULL)")
_CLOCK_TICK_NS = 50_000_000  # a file system gives the same time to changes that are this close
_SPREAD_ROWS = 20_000
_MEMORY = "1GB"  # beyond it, as when a change has flagged millions of rows, the index lies on disk


class Reading(NamedTuple):
    """One consistent view of a table. `db` has the tables `findings`, `members`, `replaced` and those of `STATES`."""

    table: Table
    db: sql.Connection
    columns: Columns
    batches: dict[str, Batch]  # those that are stored, oldest first
    scorings: dict[str, Scoring]
    spreads: dict[str, float]  # of the asinh of each number column, among normal rows
    has_replaced: bool
    kept: dict[Any, Any]  # results that hold until the next change
    spill: TemporaryDirectory  # which is removed once no reading has it


class Index:
    def __init__(self, table: Table) -> None:
        self.table, self._lock = table, threading.Lock()
        self._reading: Reading | None = None
        self._scores_mark: object = None
        self._log_mark: object = None

    @contextmanager
    def reading(self) -> Iterator[Reading]:
        with self._lock:
            current = self._refreshed()
            db = current.db.cursor()
            db.execute(
                "BEGIN; FROM entries LIMIT 0"
            ).fetchall()  # later updates stay out of this reader's sight
        with db:
            yield current._replace(db=db)

    def refresh(self) -> None:
        with self._lock:
            self._refreshed()

    @sql.retried
    def _refreshed(self) -> Reading:
        layout = self.table.layout
        marks = [
            _mark(path)
            for path in (layout.derived.scored(""), layout.derived.typed("*").parent, layout.ledger)
        ]
        is_settled = all(abs(time.time_ns() - mark[0]) > _CLOCK_TICK_NS for mark in marks)
        log_mark = _mark(layout.verdicts)
        reading, self._reading = self._reading, None  # so that a failure on the way leads to a rebuild
        if reading is None or marks != self._scores_mark:
            reading, self._scores_mark = _build(self.table), marks if is_settled else None
        elif log_mark != self._log_mark:
            reading = _update(reading)
        self._reading, self._log_mark = reading, log_mark
        return reading


def _mark(path: Path) -> tuple[int, int, int]:
    found = path.stat()
    return found.st_mtime_ns, found.st_ino, found.st_size


def _build(table: Table) -> Reading:
    columns, spill = Columns.of(table), TemporaryDirectory(prefix="anollm-")
    db = sql.connect(Path(spill.name))
    db.execute(f"SET memory_limit = '{_MEMORY}'")
    batches = {batch.id: batch for batch in table.stored()}
    scorings = {scoring.batch: scoring for scoring in table.scorings()}
    repeating = [batch for batch, scoring in scorings.items() if scoring.replaces_rows]
    views = Views(table.layout, repeating)
    db.execute(f"CREATE TABLE entries AS FROM {verdict_log.entries(table)}")
    _load_findings(db, views, columns)
    normal = [
        b for b in batches.values() if b.source == "normal" and table.layout.derived.typed(b.id).exists()
    ]
    _load_replaced(db, table, views, repeating, normal)
    has_replaced = sql.value(db, "SELECT count(*) > 0 FROM replaced")
    return Reading(
        table, db, columns, batches, scorings, _spreads(db, table, columns, normal), has_replaced, {}, spill
    )


def _load_findings(db: sql.Connection, views: Views, columns: Columns) -> None:
    """`findings` has the folded ones too, and the key, time and parties of each one's lead row."""

    def texts(names: list[str]) -> str:
        return f"[{', '.join(f'{columns[name]}::VARCHAR' for name in names)}]::VARCHAR[]"

    places = (
        f"row_number() OVER (ORDER BY {by}, priority DESC, _finding) AS by_{name}"
        for name, by in ORDERS.items()
    )
    db.execute(f"""
        CREATE TABLE all_rows AS FROM {views.findings.rows};
        CREATE TABLE lines AS SELECT * EXCLUDE (parts, figures) FROM {views.findings.lines};
        CREATE TABLE members AS FROM ({STATES.members()}) ORDER BY _seq;
        CREATE TABLE findings AS
        WITH placed AS MATERIALIZED (
            SELECT _finding, _seq, _place, _line, {texts(columns.key)} AS key, {texts(columns.parties)} AS parties,
                {columns[columns.time]}::TIMESTAMP AS time
            FROM members LEFT JOIN ({columns.renamed(f"({views.every('flagged')})")}) USING (_row_id, _seq)
        ), leads AS (
            SELECT _finding, unnest(arg_min(
                {{_line: _line, key: key, time: time, parties: parties}}, _place - (_seq << 32)
            )) FROM placed GROUP BY _finding
        ), named AS (
            SELECT _finding, lower(chr(10) || string_agg(named, chr(10)) || chr(10)) AS all_parties,
                count(*) > 1 AS other_parties
            FROM (SELECT DISTINCT _finding, array_to_string(parties, chr(10)) AS named FROM placed) GROUP BY _finding
        )
        SELECT *, {", ".join(places)} FROM ({STATES.every("members")})
        JOIN leads USING (_finding) JOIN named USING (_finding)
        JOIN (SELECT _finding, _seq, _like, len(_parties) AS _parties, _total, _size FROM lines) USING (_finding, _seq)
        ORDER BY by_priority
    """)


def _update(reading: Reading) -> Reading:
    with reading.db.cursor() as db:
        newest = "SELECT coalesce(max(sequence), 0) FROM entries"
        known = sql.value(db, newest)
        db.execute(f"BEGIN; CREATE OR REPLACE TABLE entries AS FROM {verdict_log.entries(reading.table)}")
        if sql.value(db, newest) < known:  # as when a backup was put back
            return _build(reading.table)
        db.execute(f"""
            CREATE TEMP TABLE touched AS {STATES.reached_by(f"(FROM entries WHERE sequence > {known})")};
            CREATE TEMP TABLE fresh AS {STATES.only("touched")};
            UPDATE members SET {_set("state", "stake", "counts", "is_shown")}
            FROM fresh AS new WHERE members._claim = new._claim AND members._seq = new._seq;
            UPDATE findings SET {_set("state", "owner", "verdict_of", "_version", "folded_into", '"rows"', "amount")}
            FROM ({STATES.every("fresh")}) AS new WHERE findings._finding = new._finding;
            COMMIT
        """)
    return reading._replace(kept={})


def _set(*columns: str) -> str:
    return ", ".join(f"{name} = new.{name}" for name in columns)


def _load_replaced(
    db: sql.Connection, table: Table, views: Views, repeating: list[str], normal: list[Batch]
) -> None:
    """The ids that a batch has corrected or deleted, so that no older version is shown as a row of the past."""
    derived = table.layout.derived
    files = [derived.scored(batch) / "repeats.parquet" for batch in repeating]
    files += [derived.typed(batch.id) for batch in normal[1:] if batch.corrects and table.settings.key]
    corrected = f"UNION ALL SELECT _row_id, _seq FROM {sql.parquet(files, by_name=True)}" if files else ""
    db.execute(f"""
        CREATE TABLE replaced AS
        SELECT _row_id, max(_seq) AS _seq FROM ({views.removed(normal)} {corrected}) GROUP BY _row_id
    """)


def _spreads(db: sql.Connection, table: Table, columns: Columns, normal: list[Batch]) -> dict[str, float]:
    if not (normal and columns.numbers):
        return {}
    rows = sql.parquet(table.layout.derived.typed(batch.id) for batch in reversed(normal))
    spreads = ", ".join(f"stddev(asinh({sql.name(name)}))" for name in columns.numbers)
    [found] = db.sql(f"SELECT {spreads} FROM (FROM {rows} LIMIT {_SPREAD_ROWS})").fetchall()
    return {name: spread for name, spread in zip(columns.numbers, found, strict=True) if spread}
