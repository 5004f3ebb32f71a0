import duckdb
import pytest

from anollm_pipeline.errors import UserError
from tests.projects import spending

SOURCE = {"database": "erp.duckdb", "normal_query": "FROM past", "incoming_query": "FROM present;"}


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


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"database": "absent.duckdb"}, "cannot be opened"),
        ({"incoming_query": "FROM absent"}, "incoming_query of spend is wrong"),
        ({"incoming_query": "SELECT amount FROM present"}, 'does not select the key "id"'),
        ({"incoming_query": "SELECT id::INTEGER AS id FROM present"}, "failed on a row"),
    ],
)
def test_a_mistake_is_named_without_a_cell(site, wrong, said):
    with pytest.raises(UserError, match=said) as raised:
        site.set(source=SOURCE | wrong).run()
    assert "R1000" not in str(raised.value)
