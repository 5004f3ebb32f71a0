import pytest

from tests.projects import labelled, spending


def test_only_normal_files_and_cleared_rows_train_as_normal(new):
    new.set(label="fraud").land("normal/history.csv", labelled(100, 0, 2))
    new.land("incoming/new.csv", labelled(10, 1000, 2))
    new.run()
    new.cli("review", "spend", "normal", new.row_id("R1000"), new.row_id("R1009"))  # it beats R1009's label
    new.cli("review", "spend", "anomaly", new.row_id("R0"), new.row_id("R1001"))
    new.run(retrain=True)
    assert new.learned_as_normal() == {f"R{n}" for n in [*range(1, 98), 1000, 1009]}
    assert new.one("SELECT known_anomalies FROM spend.models WHERE _model = 'v2'") == 5
    assert new.one("SELECT count(*) FROM spend.binned WHERE _held_out AND _source = 'incoming'") == 0


def test_a_confirmed_anomaly_stays_one_in_a_renamed_file(new):
    new.set(key=None, columns={"id": "ignore"}).land("normal/history.csv", spending(100))
    landed = new.land("incoming/new.csv", spending(30, first=1000, wrong=1))
    new.run()
    new.cli("review", "spend", "anomaly", "--where", "id = 'R1029'")
    landed.rename(new.table.landing("normal") / "checked.csv")
    new.run()
    assert new.learned_as_normal() == {f"R{n}" for n in [*range(100), *range(1000, 1029)]}


def test_a_row_trains_once_in_its_newest_version(trained):
    trained.land("normal/corrections.csv", spending(300)[:5].assign(expense="Parking"))
    trained.run(retrain=True)
    assert trained.sql("SELECT count(*), count(*) FILTER (expense = 'parking') FROM spend.binned") == [
        (300, 5)
    ]


def test_the_window_ends_at_the_newest_believable_row(new):
    days = ["2019-01-01"] * 50 + ["2020-06-01"] * 49 + ["2999-01-01"]
    new.land("normal/history.csv", spending(100).assign(day=days))
    new.set(time="day", columns={"day": "ignore"}, retrain={"window_days": 30}).run()
    assert new.learned_as_normal() == {f"R{n}" for n in range(50, 100)}
    assert new.table.typing().features == ["department", "expense", "amount"]


def test_the_cap_on_rows_keeps_cleared_ones_and_most_of_the_last_sample(trained):
    trained.land("incoming/new.csv", spending(10, first=1000))
    trained.set(retrain={"max_rows": 100}).run()
    sample = trained.learned_as_normal()
    trained.cli("review", "spend", "normal", trained.row_id("R1000"))
    trained.run(retrain=True)
    assert len(sample) == len(trained.learned_as_normal()) == 100
    assert trained.learned_as_normal() - sample == {"R1000"}


@pytest.mark.parametrize("key", [["id"], None])
def test_an_anomaly_stays_one_when_its_file_is_saved_again(new, key):
    new.set(key=key, label="fraud", columns={"id": "ignore"}).land("normal/history.csv", labelled(100, 0, 0))
    rows = spending(4, first=1000, wrong=4)
    new.land("incoming/new.csv", rows.assign(fraud=["", "1", "1", ""]))
    new.run()
    new.cli("review", "spend", "anomaly", new.row_id("R1000"), new.row_id("R1003"))
    rows.loc[3, "amount"] = 60
    again = rows.assign(fraud=["0", "", "0", ""])
    new.land("normal/checked.csv", again.to_csv(index=False, sep=";", decimal=",", float_format="%.2f"))
    new.run(retrain=True)
    corrected = {"R1002", "R1003"}  # the one's label, and the other's amount
    assert new.learned_as_normal() == {f"R{n}" for n in range(100)} | corrected


@pytest.mark.parametrize("key", [["id"], None])
@pytest.mark.parametrize("name", ["new.csv", "checked.csv"])
def test_open_flags_that_move_to_normal_wait_for_their_verdict(new, key, name):
    new.set(key=key, columns={"id": "ignore"}).land("normal/history.csv", spending(100))
    landed = new.land("incoming/new.csv", spending(30, first=1000, wrong=2))
    new.run()
    flagged = set(new.column("SELECT id FROM spend.review_queue"))
    landed.rename(new.table.landing("normal") / name)
    new.run()
    assert flagged >= {"R1028", "R1029"}
    assert new.learned_as_normal() == {f"R{n}" for n in [*range(100), *range(1000, 1030)]} - flagged
    new.cli("review", "spend", "normal", "--where", "id = 'R1028'")
    new.run(retrain=True)
    assert new.learned_as_normal() & flagged == {"R1028"}


@pytest.mark.parametrize("place", ["in the history", "new", "moved", "renamed"])
def test_one_of_fifty_identical_rows_is_confirmed_alone(new, place):
    rows = spending(100).drop(columns="id")
    fifty = rows.loc[[0] * 50].assign(amount=rows["amount"][0] + 0.005)
    new.set(key=None, context=False).land("normal/history.csv", rows)  # or the fifty would be a change
    landed = new.land(f"{'incoming' if place in ('moved', 'renamed') else 'normal'}/fifty.csv", fifty)
    if place == "new":
        new.land("incoming/one.csv", fifty[:1])
    new.run()
    row = new.one("SELECT _row_id FROM spend.raw ORDER BY _source, _batch, _line DESC LIMIT 1")
    new.cli("review", "spend", "anomaly", row)
    landed.rename(new.table.landing("normal") / ("other.csv" if place == "renamed" else "fifty.csv"))
    new.run(retrain=True)
    counts = "SELECT training_rows, known_anomalies FROM spend.models WHERE _model = 'v2'"
    assert new.sql(counts) == [(150 if place == "new" else 149, 1)]
