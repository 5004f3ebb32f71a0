from pathlib import Path

import pyarrow.parquet as pq

from tests.projects import KNN, spending

SECRET = spending(60, first=1000).assign(department="Legal", expense="secret", amount=900)


def traces(site):
    """The files that hold the word, of any format."""

    def content(file):
        return (
            str(pq.read_table(file).to_pydict()).encode() if file.suffix == ".parquet" else file.read_bytes()
        )

    files = filter(Path.is_file, (site.root / "warehouse" / "tables").rglob("*"))
    return [file for file in files if b"secret" in content(file)]


def test_a_dropped_batch_leaves_every_table_shard_model_and_later_reason(explained):
    content = SECRET.to_csv(index=False) + "secret,short\n"
    explained.set(retrain={"tolerance": 1}).land("normal/private.csv", content)
    explained.run()
    explained.land(
        "incoming/later.csv",
        SECRET[:1].assign(id="R5000", expense=SECRET["expense"].str.replace("secret", "secrit")),
    )
    explained.run()
    explained.cli("review", "spend", "pending", explained.row_id("R5000"), "--note", "Asked.")
    explained.cli("rollback", "spend", "v2")
    assert "secret" in explained.one("SELECT seen_reason FROM spend.verdicts")
    assert {"raw", "rejects", "binned", "00000", "scores", "network"} <= {
        file.stem for file in traces(explained)
    }

    assert "learned from it: v2." in explained.set(retrain={"tolerance": 0}).cli(
        "drop", "spend", "private.csv"
    )
    assert traces(explained) == [] and explained.column("SELECT note FROM spend.verdicts") == ["Asked."]
    assert explained.column("SELECT _model FROM spend.scores") == ["v3"]
    assert "was dropped" in explained.cli("rollback", "spend", "v2", code=1)
    assert "v1 is live" in explained.cli("rollback", "spend", "--release", "v1")

    explained.land("normal/renamed.csv", content)
    explained.run()
    assert explained.states()["private.csv"] == "dropped" and "renamed.csv" not in explained.states()


def test_a_drop_whose_retrain_fails_says_so_and_is_finished_by_the_same_command(trained):
    trained.set(retrain={"tolerance": 1}).land("normal/private.csv", SECRET)
    trained.run()
    said = trained.set(model={"detector": "xgbod"}).cli("drop", "spend", "private.csv", code=1)
    assert "still quote them" in said and trained.models()["v2"] == "live"
    trained.set(model=KNN).cli("drop", "spend", said.split()[-1])
    assert traces(trained) == [] and not trained.table.layout.detector("v2").exists()


def test_with_the_last_normal_rows_goes_the_model(trained):
    trained.land("incoming/new.csv", spending(5, first=1000))
    trained.run()
    assert "has no model" in trained.cli("drop", "spend", "history.csv")
    assert trained.states()["new.csv"] == "waiting" and not trained.table.layout.detector("v1").exists()
    trained.land("normal/other.csv", spending(100, first=500))
    trained.run()
    assert trained.column("SELECT DISTINCT _model FROM spend.scores") == ["v2"]


def test_dropping_a_version_brings_back_only_the_one_before(trained):
    for version in 1, 2, 3:
        trained.land(f"incoming/{version}.csv", spending(5, first=1000).assign(amount=version))
        trained.run()
    amounts = "SELECT amount, count(*) FROM spend.scores GROUP BY ALL"
    assert "learned from it: none" in trained.cli("drop", "spend", "2.csv")
    assert trained.sql(amounts) == [(3, 5)]
    trained.cli("drop", "spend", "3.csv")
    assert trained.sql(amounts) == [(1, 5)]


def test_the_next_run_finishes_a_drop_that_was_cut_short(trained):
    trained.land("incoming/private.csv", SECRET)
    trained.run()
    table = trained.table
    batch = table.find_batch("private.csv")
    table.update(batch.but(dropped=True, in_raw=False))
    trained.run()
    assert traces(trained) == []


def test_a_held_batch_takes_its_copy_with_it(trained):
    trained.land("incoming/corrupt.xlsx", b"secret")
    trained.run()
    trained.cli("drop", "spend", "corrupt.xlsx")
    assert trained.table.held() == []
    assert list(trained.table.layout.path.rglob("*.xlsx")) == []
