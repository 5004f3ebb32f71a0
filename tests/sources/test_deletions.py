import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report import problems, run_summary
from anollm_pipeline.pipeline.review.backtest import backtest
from anollm_pipeline.sources.existing_keys import draft_keys_query
from tests.projects import set_clock, spending
from tests.sources.taking import take

COLUMNS = "SELECT id, department, expense, amount, day"
QUERIES = {
    "normal_query": f"{COLUMNS} FROM spend WHERE state = 'audited'",
    "incoming_query": f"{COLUMNS} FROM spend WHERE state = 'open'",
    "keys_query": "SELECT id FROM spend",
}


def erp(site, kind="duckdb", **source):
    """A table of 100 audited rows and 10 open ones, the last three wrong. Returns what runs SQL on it."""
    file, days = site.root / "erp.db", pd.date_range("2026-01-01", periods=110).astype(str)
    rows = spending(110, wrong=3).assign(day=days, state=["audited"] * 100 + ["open"] * 10)
    connect = duckdb.connect if kind == "duckdb" else lambda file: sqlite3.connect(file, isolation_level=None)
    with closing(connect(file)) as db:
        db.from_df(rows).create("spend") if kind == "duckdb" else rows.to_sql("spend", db, index=False)
    database = {"database": "erp.db"} if kind == "duckdb" else {"url_env": "ERP_URL"}
    site.set(source=database | QUERIES | source, time="day", context=False)

    def execute(*statements):
        with closing(connect(file)) as db:
            for statement in statements:
                db.execute(statement)

    return execute


def queued(site):
    return set(site.column("SELECT id FROM spend.review_queue"))


def test_a_deleted_row_leaves_the_queue_and_one_that_was_paid_stays(new, monkeypatch):
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    execute = erp(new.set(publish={"url_env": "ERP_URL"}), "sqlite")
    new.run()
    new.cli("publish", "spend")
    flagged = queued(new)
    assert flagged >= {"R107", "R108", "R109"}
    execute(
        "CREATE TABLE trash AS SELECT * FROM spend WHERE id = 'R109'",
        "DELETE FROM spend WHERE id = 'R109'",
        "UPDATE spend SET state = 'paid' WHERE id = 'R108'",
    )
    new.run()
    assert queued(new) == flagged - {"R109"} and new.one("SELECT count(*) FROM spend.scores") == 9
    assert new.run() == [] and not problems.standing(new.table)
    assert sum(period.rows for period in backtest(new.table, new.table.settings, "month")) == 9
    new.cli("publish", "spend")
    with closing(sqlite3.connect(new.root / "erp.db")) as db:
        assert db.execute("SELECT max(id) FROM spend_scores").fetchall() == [("R108",)]
        assert db.execute("SELECT max(id) FROM spend_finding_rows").fetchall() == [("R108",)]
    execute("INSERT INTO spend SELECT * FROM trash")
    assert [scoring.rows for scoring in new.run()] == [1] and queued(new) == flagged


def test_a_deleted_normal_row_stops_training_and_archived_ones_do_not(new):
    execute = erp(new)
    new.run()
    learned = new.learned_as_normal()
    execute("DELETE FROM spend WHERE id = 'R80' OR day < '2026-03-10'")
    new.run()
    assert learned - new.learned_as_normal() == {"R80"}


def test_with_changed_the_full_read_finds_them(new, monkeypatch):
    execute = erp(new, changed="day")
    take(new)
    execute("CREATE TABLE trash AS FROM spend WHERE id = 'R109'", "DELETE FROM spend WHERE id = 'R109'")
    assert take(new) == []
    set_clock(monkeypatch, days=7)
    assert take(new) == [0] and new.table.batches()[-1].rows_removed == 1
    assert "stale" in problems.standing(new.table)
    execute("INSERT INTO spend FROM trash")
    assert take(new) == [1]


def test_a_table_that_is_being_reloaded_loses_no_row(new):
    execute = erp(new)
    take(new)
    execute("DELETE FROM spend")
    with pytest.raises(UserError, match="lacks 110 of 110 stored rows"):
        take(new)
    assert len(new.table.batches()) == 2


def test_a_half_finished_reload_is_held_and_alerts_and_no_model_learns_from_it(new, monkeypatch, webhook):
    execute = erp(new, changed="day")
    new.run()
    set_clock(monkeypatch, days=7)
    execute("CREATE TABLE whole AS FROM spend", "DELETE FROM spend WHERE day > '2026-03-07'")
    assert "lacks 44 of 110 stored rows" in new.cli("run", code=1)
    assert "max_deleted = 0.4 " in "".join(webhook.messages)
    execute("DELETE FROM spend", "INSERT INTO spend FROM whole")
    assert new.run() == [] and len(new.table.batches()) == 2 and new.models() == {"v1": "live"}


def test_rows_that_are_listed_again_come_back_at_once_though_no_query_brings_them(new, monkeypatch):
    execute = erp(new, changed="day", max_deleted=0.4)
    new.run()
    flagged, learned = queued(new), new.learned_as_normal()
    new.cli("review", "spend", "normal", new.row_id("R108"))
    set_clock(monkeypatch, days=7)
    execute(
        "CREATE TABLE trash AS FROM spend WHERE day > '2026-03-07'",
        "DELETE FROM spend WHERE day > '2026-03-07'",
    )
    new.run()
    assert not new.sql("FROM spend.scores") and "R66" not in new.learned_as_normal()
    assert take(new) == []
    execute("UPDATE trash SET state = 'paid' WHERE id = 'R109'", "INSERT INTO spend FROM trash")
    assert [scoring.rows for scoring in new.run()] == [10] and new.learned_as_normal() >= learned
    # The model has learned R108 meanwhile, so it may come as another kind of finding than the one that was cleared.
    assert {"R107", "R109"} <= queued(new) <= flagged
    assert new.sql("SELECT verdict FROM spend.verdicts") == [("normal",)]
    set_clock(monkeypatch, days=14)
    assert take(new) == []
    execute("DELETE FROM spend WHERE id = 'R109'")
    assert take(new) == []  # with no row withdrawn, the keys wait for the full read again


@pytest.mark.parametrize(
    ("day", "archived"),
    [("2016-04-20", "false"), ("2025-04-20", "day BETWEEN '2026-01-01' AND '2026-03-01'")],
)
def test_a_mistyped_old_date_does_not_tell_archived_rows_from_deleted_ones(new, archived, day):
    execute = erp(new)
    execute(f"UPDATE spend SET day = '{day}' WHERE id IN ('R90', 'R109')")
    take(new)
    execute("INSERT INTO spend SELECT * REPLACE ('R110' AS id) FROM spend WHERE id = 'R109'")
    assert take(new) == [1]
    execute(f"DELETE FROM spend WHERE {archived}")
    assert take(new) == []
    execute("DELETE FROM spend WHERE id IN ('R90', 'R109', 'R110')")
    take(new)
    assert [batch.rows_removed for batch in new.table.batches() if batch.only_withdraws] == [1, 2]


@pytest.mark.parametrize("keys", ["SELECT id FROM spend WHERE state = 'audited'", "SELECT id FROM replica"])
def test_keys_that_lack_the_rows_just_brought_withdraw_none_until_they_are_corrected(new, keys):
    execute = erp(new, keys_query=keys)
    execute("CREATE TABLE replica AS FROM spend WHERE day < '2026-04-13'")
    for _ in range(2):
        with pytest.raises(UserError, match="lacks most of the rows that the incoming_query had just"):
            take(new)
    assert [batch.rows for batch in new.table.batches()] == [100, 10]
    new.set(source={"database": "erp.db"} | QUERIES)
    assert take(new) == []
    execute("DELETE FROM spend WHERE state = 'open'")
    assert take(new) == [0] and new.table.batches()[-1].rows_removed == 10


def test_a_run_says_only_that_it_withdrew_them(new):
    execute = erp(new)
    new.run()
    known = run_summary.events(new.table)
    execute("DELETE FROM spend WHERE id IN ('R80', 'R109')")
    new.run()
    trained, withdrew = run_summary.sentences(new.table, run_summary.since(new.table, known))
    assert trained.startswith("Trained v2") and withdrew == "Withdrew 2 rows that the database no longer has."
    messages = new.column("SELECT message FROM spend.batches WHERE file = 'keys_query'")
    assert messages == ["1 rows are gone from the database."] * 2


@pytest.mark.parametrize(
    ("incoming", "drafted"),
    [
        ("select * from spend\nwhere state = 'open';", "SELECT id FROM spend"),
        ("SELECT * FROM pending", None),
        ("SELECT * FROM spend WHERE true UNION SELECT * FROM pending", None),
        ("SELECT 'X' || id AS id FROM spend", None),
    ],
)
def test_it_is_drafted_only_if_both_queries_read_one_table(new, tmp_path, incoming, drafted):
    erp(new, incoming_query=incoming)
    assert draft_keys_query(new.table, tmp_path) == drafted
