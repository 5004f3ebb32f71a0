import duckdb
import pytest

from anollm_pipeline.errors import UserError
from tests.projects import Site, spending
from tests.released import run_python

SOURCE = {"database": "erp.duckdb", "normal_query": "FROM past", "incoming_query": "FROM present;"}
ODD_TYPES = """
    SELECT *, TIMESTAMPTZ '2026-06-01 09:00+02' AS paid, 12::HUGEINT AS total, INTERVAL 90 MINUTE AS took FROM present
"""
FORMAT_1 = """
import sys
from pathlib import Path
from tests.projects import Site
site = Site(Path(sys.argv[1]))
[scoring] = site.run()
site.cli("drop", "spend", scoring.batch)
"""


@pytest.fixture
def site(new):
    with duckdb.connect(new.root / "erp.duckdb") as db:
        db.from_df(spending(100)).create("past")
        db.from_df(spending(10, first=1000)).create("present")
    return new.set(source=SOURCE)


def change(site, statement):
    with duckdb.connect(site.root / "erp.duckdb") as db:
        db.execute(statement)
    return [scoring.rows for scoring in site.run()]


def test_each_run_takes_only_new_or_changed_rows(site):
    assert [scoring.rows for scoring in site.run()] == [10]
    assert site.run() == []
    assert change(site, "INSERT INTO present VALUES ('R2000', 'Fleet', 'Fuel', 60), (NULL, 'x', 'y', 1)") == [
        1
    ]
    for amount in 61, 60:
        assert change(site, f"UPDATE present SET amount = {amount} WHERE id = 'R2000'") == [1]
    assert change(site, "DELETE FROM present WHERE id = 'R1000'") == []
    assert site.sql("SELECT count(*), max(amount) FILTER (id = 'R2000') FROM spend.scores") == [(11, 60)]
    assert site.one("SELECT count(*) FROM spend.rejects") == 1


def test_dropped_rows_are_not_taken_again(site):
    [scoring] = site.run()
    site.cli("drop", "spend", scoring.batch)
    assert site.run() == []


def test_another_time_zone_makes_no_row_new(site, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    [scoring] = site.set(source=SOURCE | {"incoming_query": ODD_TYPES}).run()
    site.cli("drop", "spend", scoring.batch)
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert duckdb.connect().sql("SELECT current_setting('TimeZone')").fetchall() == [("Asia/Tokyo",)]
    assert site.run() == []


def test_the_keys_that_format_1_stored_still_hold(site, first_release, monkeypatch, tmp_path):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    old = Site.new(
        tmp_path / "old",
        source=SOURCE | {"database": str(site.root / "erp.duckdb"), "incoming_query": ODD_TYPES},
    )
    run_python(first_release, FORMAT_1, old.root)
    assert old.run() == []
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert old.run() == []


def test_long_keys_and_intervals_are_as_in_the_database(site):
    query = "SELECT * REPLACE (1e30::HUGEINT + id[2:]::INT AS id), INTERVAL 90 MINUTE AS took FROM {}"
    site.set(
        source=SOURCE | {"normal_query": query.format("past"), "incoming_query": query.format("present")}
    ).run()
    with duckdb.connect(site.root / "erp.duckdb") as db:
        expected = db.sql(
            f"SELECT id::VARCHAR, took::VARCHAR FROM ({query.format('present')}) ORDER BY 1"
        ).fetchall()
    assert site.sql("SELECT id, took FROM spend.scores ORDER BY 1") == expected and len(set(expected)) == 10


def test_an_ignored_column_that_changes_makes_no_batch(site):
    query = "SELECT *, uuid() AS load FROM present"
    site.set(
        source=SOURCE | {"incoming_query": query}, columns=site.table.settings.columns | {"load": "ignore"}
    ).run()
    batches = len(site.table.batches())
    assert site.run() == [] and len(site.table.batches()) == batches
    assert change(site, "UPDATE present SET amount = 1 WHERE id = 'R1000'") == [1]


def test_a_file_in_a_query_is_found_from_the_project(site):
    spending(5, first=3000).to_csv(site.root / "late.csv", index=False)
    assert [
        scoring.rows for scoring in site.set(source=SOURCE | {"incoming_query": "FROM 'late.csv'"}).run()
    ] == [5]


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"database": "absent.duckdb"}, "cannot be opened"),
        ({"incoming_query": "FROM absent"}, 'relation "absent" does not exist'),
        ({"incoming_query": "SELECT id, error(id) FROM present"}, "could not be read"),
        ({"incoming_query": "SET VARIABLE x = (SELECT min(id)::INT FROM present)"}, "failed on a row"),
        ({"incoming_query": "SELECT amount FROM present"}, 'does not select the key "id"'),
        ({"incoming_query": "SELECT id::INTEGER AS id FROM present"}, "failed on a row"),
    ],
)
def test_a_mistake_is_named_without_a_cell(site, wrong, said):
    with pytest.raises(UserError, match=said) as raised:
        site.set(source=SOURCE | wrong).run()
    assert "R1000" not in str(raised.value)
