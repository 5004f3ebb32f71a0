"""Cells come as they are stored, or their row is rejected, on each kind of database."""

import math
import sqlite3
from contextlib import closing

import duckdb
import pytest

from tests.projects import spending
from tests.sources.taking import take

SPEND = "CREATE TABLE spend (id int, department text, expense text, amount float, memo {})"
SOURCE = {"url_env": "ERP_URL", "incoming_query": "SELECT * FROM spend"}


@pytest.fixture
def execute(request, new, monkeypatch):
    """Runs a statement on the kind of database that is its parameter, which has the table `spend`."""
    kind, file = request.param, new.root / "erp.db"

    def on_file(statement):
        with closing(duckdb.connect(file) if kind == "duckdb" else sqlite3.connect(file)) as db:
            db.execute(statement).fetchall()
            db.commit()

    server = None if kind in ("duckdb", "sqlite") else request.getfixturevalue(kind)
    if kind == "postgres":
        server.new_database("ENCODING SQL_ASCII TEMPLATE template0")
    monkeypatch.setenv("ERP_URL", server.url if server else "sqlite:///erp.db")
    new.set(source={"database": "erp.db", "incoming_query": "FROM spend"} if kind == "duckdb" else SOURCE)
    run = server.sql if server else on_file
    run(SPEND.format("longtext" if kind == "mariadb" else "text"))
    return run


def insert(key, memo):
    return f"INSERT INTO spend VALUES ({key}, 'Fleet', 'Fuel', 60, {memo})"


@pytest.mark.parametrize("execute", ["postgres", "mariadb", "sqlite", "duckdb"], indirect=True)
def test_a_cell_over_the_limit_rejects_its_row_once_and_is_never_cut(new, execute):
    execute(insert(1, f"'{'x' * 1_000_000}'"))
    assert take(new) == [1] and new.one("SELECT length(memo) FROM spend.raw") == 1_000_000
    execute(insert(2, f"'{'x' * 1_000_001}'"))
    assert take(new) == [0] and take(new) == [] and not new.table.held()
    assert new.column("SELECT reason FROM spend.rejects") == ['its "memo" has over 1,000,000 bytes']
    execute("UPDATE spend SET memo = 'short' WHERE id = 2")
    assert take(new) == [1]


@pytest.mark.parametrize(
    ("execute", "memo"),
    [
        ("sqlite", "'Ada Byron' || CAST(x'e9' AS text)"),
        ("postgres", "'Ada Byron' || convert_from('\\xe9', 'SQL_ASCII')"),
    ],
    indirect=["execute"],
)
def test_a_cell_that_is_not_utf8_is_one_reject_and_is_quoted_nowhere_else(new, execute, memo, webhook):
    new.land("normal/history.csv", spending(100))
    for key, cell in enumerate(["'plain'", memo, "NULL"]):
        execute(insert(key, cell))
    said = new.cli("run")
    assert new.column("SELECT id FROM spend.scores ORDER BY id") == ["0", "2"]
    [(reason, text)] = new.sql("SELECT reason, text FROM spend.rejects")
    assert reason == 'its "memo" is not UTF-8' and "Ada Byron" in text
    files = (path for path in new.root.rglob("*") if path.is_file() and path.name != "erp.db")
    assert {path.name for path in files if b"Byron" in path.read_bytes()} <= {"rejects.parquet"}
    assert "Byron" not in said + str(webhook.messages)


@pytest.mark.parametrize("execute", ["postgres", "mariadb", "sqlite", "duckdb"], indirect=True)
def test_a_time_limit_may_be_of_any_length(new, execute):
    execute(insert(1, "NULL"))
    source = new.table.settings.source.model_dump(exclude_defaults=True)
    assert take(new.set(source=source | {"timeout_seconds": 30 * 86_400})) == [1]
    assert take(new.set(source=source | {"timeout_seconds": math.inf})) == []


def test_mysqls_values_arrive_as_they_are_stored(new, mariadb, monkeypatch):
    cells = [
        ("time", "'14:30'", "14:30:00"),
        ("time(3)", "'-100:00:01.250'", "-100:00:01.250"),
        ("time", "NULL", None),
        ("float", "123456.78", "123456.78"),
        ("float", "1234567.5", "1234567.5"),
        ("float", "16777216", "16777216"),
        ("float(8, 2)", "26.15", "26.15"),
        ("float", "NULL", None),
        ("double", "0.1e0 + 0.2e0", "0.30000000000000004"),
        ("decimal(30, 4)", "12345678901234567890.5", "12345678901234567890.5"),
        ("bigint unsigned", str(2**64 - 1), str(2**64 - 1)),
        ("datetime(6)", "'2026-06-01 09:00:00.000001'", "2026-06-01 09:00:00.000001"),
        ("date", "'0000-00-00'", "0000-00-00"),
        ("binary(2)", "x'01ff'", "\\x01ff"),
    ]
    kinds, values, expected = zip(*cells, strict=True)
    columns = ", ".join(f"`c %:{number}` {kind}" for number, kind in enumerate(kinds))
    mariadb.sql(f"CREATE TABLE spend (id int, `order` datetime, {columns})")
    mariadb.sql(f"INSERT INTO spend VALUES (1, '2026-06-01', {', '.join(values)})")
    monkeypatch.setenv("ERP_URL", mariadb.url)
    assert take(site := new.set(columns={}, source=SOURCE | {"changed": "order"})) == [1]
    assert site.sql("SELECT COLUMNS('^c %') FROM spend.raw") == [expected] and take(site) == []
