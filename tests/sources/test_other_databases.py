"""SQLite stands for the databases that are read through SQLAlchemy's cursor."""

import sqlite3
import sys
from contextlib import closing
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources import bookmarks
from anollm_pipeline.sources.databases import generic
from tests.projects import spending
from tests.sources.taking import take

SOURCE = {"url_env": "ERP_URL", "incoming_query": "SELECT * FROM spend WHERE expense <> '10% :off'"}


@pytest.fixture
def erp(new, monkeypatch):
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    with closing(sqlite3.connect(new.root / "erp.db", isolation_level=None)) as db:
        days = [str(date(2026, 1, 1) + timedelta(number)) for number in range(250)]
        rows = spending(250).assign(id=range(250), version=range(250), at=[f"{day}T12:00:00" for day in days])
        rows.to_sql("spend", db, index=False)
        yield db


@pytest.mark.parametrize(
    ("column", "late"), [("at", "'2026-09-07 01:00:00'"), ("at", "NULL"), ("version", 245)]
)
def test_only_recent_rows_are_fetched_and_a_late_one_is_among_them(erp, new, monkeypatch, column, late):
    monkeypatch.setattr(bookmarks, "_OVERLAP_ROWS", 10)
    assert take(site := new.set(source=SOURCE | {"changed": column})) == [250]
    erp.execute("UPDATE spend SET amount = 1 WHERE id = 5")  # which only a full read would see
    erp.execute(f"UPDATE spend SET amount = 7777, {column} = {late} WHERE id = 6")
    assert take(site) == [1] and take(site) == []
    assert site.table.batches()[-1].source_types["id"] == "integer"
    assert site.sql("SELECT id FROM spend.raw WHERE amount = '7777'") == [("6",)]


def test_the_same_holds_for_a_duckdb_file(new):
    def change(statement):
        with duckdb.connect(new.root / "erp.duckdb") as db:
            db.execute(statement)
        return take(new)

    new.set(columns={}, source={"database": "erp.duckdb", "incoming_query": "FROM spend", "changed": "stamp"})
    rows = "SELECT n AS id, 1 AS amount, TIMESTAMPTZ '2026-01-01 00:00+09' + INTERVAL (n) DAY AS stamp"
    assert change(f"CREATE TABLE spend AS {rows} FROM range(20) AS t(n)") == [20]
    assert change("UPDATE spend SET amount = 2") == [2]


def test_a_value_has_one_spelling_whatever_is_beside_it():
    cells = {
        2**63: "9223372036854775808",
        3.0: "3",
        Decimal("1.2340"): "1.2340",
        Decimal("1" * 35 + ".10"): "1" * 35 + ".1",
        datetime(2026, 6, 1, 9, tzinfo=timezone(timedelta(hours=2))): "2026-06-01 07:00:00+00:00",
        UUID(int=1): "00000000-0000-0000-0000-000000000001",
        b"\x01\xff": "\\x01ff",
        (1, "a"): '[1, "a"]',
        None: None,
    }
    assert generic._as_text(list(cells)).to_pylist() == list(cells.values())


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("DELETE FROM spend RETURNING *", "syntax error"),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) AS id FROM n",
            "took over",
        ),
    ],
)
def test_a_query_that_writes_or_never_ends_is_stopped(erp, new, query, said):
    with pytest.raises(UserError, match=said):
        take(new.set(source=SOURCE | {"incoming_query": query, "timeout_seconds": 0.3}))
    assert erp.execute("SELECT count(*) FROM spend").fetchall() == [(250,)]


def test_a_duckdb_query_that_never_ends_is_stopped(new):
    duckdb.connect(new.root / "erp.duckdb").close()
    query = "SELECT sum(hash(range)) AS id FROM range(10000000000000)"
    with pytest.raises(UserError, match="took over"):
        take(new.set(source={"database": "erp.duckdb", "incoming_query": query, "timeout_seconds": 0.3}))


def test_a_missing_driver_names_its_install_command(new, monkeypatch):
    monkeypatch.setenv("ERP_URL", "postgresql://user:secret@127.0.0.1/erp")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(UserError, match=r'pip install "anollm-pipeline\[postgres\]"'):
        take(new.set(source=SOURCE))


@pytest.mark.parametrize(
    "source",
    [
        {"url_env": "postgresql://user:hunter2@127.0.0.1/erp", "normal_query": "SELECT 1"},
        {"database": "postgresql://user:hunter2@127.0.0.1/erp", "normal_query": "SELECT 1"},
        {"incoming": "sftp://user:hunter2@127.0.0.1/exports"},
    ],
)
def test_a_password_in_the_project_file_is_refused_and_not_repeated(new, source):
    said = new.set(source=source).cli("run", code=1)
    assert "environment" in said and "hunter2" not in said


def test_init_drafts_a_table_from_queries(erp, new):
    erp.execute("ALTER TABLE spend ADD status")
    erp.execute("UPDATE spend SET status = iif(id >= 200, 'open', iif(id % 2, 'paid', 'approved'))")
    site, file = new, new.root / "dagster_project.toml"
    file.unlink()
    queries = [
        "--query",
        "SELECT * FROM spend WHERE status <> 'open' AND at > '2025'",
        "--url-env",
        "ERP_URL",
    ]
    queries += ["--incoming-query", "SELECT * FROM spend WHERE status = 'open'", "--changed", "version"]
    assert "needs a key" in site.cli("init", "spend", *queries, code=1) and not file.exists()
    site.cli("init", "spend", *queries, "--key", "id")
    roles = site.table.settings.columns
    assert [roles[name] for name in ("amount", "at", "status", "version")] == [
        "number",
        "time",
        "ignore",
        "ignore",
    ]
    assert take(site) == [200, 50] and site.table.settings.source.keys_query == "SELECT id FROM spend"


def test_a_held_batchs_rows_come_again_when_its_column_is_back(new):
    def change(statement):
        with duckdb.connect(new.root / "erp.duckdb") as db:
            db.execute(statement)
        return take(new)

    new.set(columns={"amount": "number"}, source={"database": "erp.duckdb", "normal_query": "FROM spend"})
    change("CREATE TABLE spend AS SELECT range AS id, range * 1.5 AS amount FROM range(20)")
    change("ALTER TABLE spend RENAME amount TO amount_gbp; INSERT INTO spend VALUES (99, 1)")
    new.cli("drop", "spend", new.table.held()[0].id)
    assert change("ALTER TABLE spend RENAME amount_gbp TO amount") == [1]


def test_stamps_with_a_zone_and_without_can_follow_each_other(erp, new):
    take(site := new.set(source=SOURCE | {"changed": "at"}))
    erp.execute("UPDATE spend SET amount = 1, at = '2026-09-20 01:00:00+00:00' WHERE id = 0")
    assert take(site) == [1] and take(site) == []
