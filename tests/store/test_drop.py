import pyarrow.parquet as pq

from anollm_pipeline.pipeline.train import policy
from tests.projects import spending

SECRET = spending(60, first=1000).assign(expense="secret")


def traces(site):
    files = (site.root / "warehouse" / "tables").rglob("*.parquet")
    return [file for file in files if "secret" in str(pq.read_table(file).to_pydict())]


def test_a_dropped_batch_leaves_every_table_and_shard(trained):
    trained.land("normal/secret.csv", SECRET.to_csv(index=False) + "secret,short\n")
    trained.run()
    trained.run(retrain=True)
    assert {"raw", "rejects", "binned", "00000"} <= {file.stem for file in traces(trained)}
    assert "learned from it: v2, v3." in trained.cli("drop", "spend", "secret.csv")
    assert traces(trained) == []
    assert "dropped" in policy.retrain_due(trained.table)

    trained.land("normal/renamed.csv", SECRET.to_csv(index=False) + "secret,short\n")
    trained.run()
    assert trained.states() == {"history.csv": "learned", "secret.csv": "dropped"}
    assert trained.one("SELECT training_rows FROM spend.models WHERE _model = 'v4'") == 300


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
    trained.land("incoming/secret.csv", SECRET)
    trained.run()
    table = trained.table
    batch = table.find_batch("secret.csv")
    table.update(batch.but(dropped=True, in_raw=False))
    trained.run()
    assert traces(trained) == []


def test_a_held_batch_takes_its_copy_with_it(trained):
    trained.land("incoming/corrupt.xlsx", b"secret")
    trained.run()
    trained.cli("drop", "spend", "corrupt.xlsx")
    assert trained.table.held() == []
    assert list(trained.table.layout.path.rglob("*.xlsx")) == []
