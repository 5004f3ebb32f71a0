import pandas as pd

from anollm_pipeline.detectors import load_detector
from tests.projects import SMALL, labelled, spending


def test_shards_hold_cells_and_a_sentence_and_neither_key_nor_label(new):
    new.set(label="fraud", columns={"id": "category", "fraud": "category"})
    new.land("normal/history.csv", labelled(100, 0, 2))
    new.run()
    [shard] = new.table.layout.shards("v1").iterdir()
    rows = pd.read_parquet(shard)
    assert [name for name in rows if not name.startswith("_")] == ["department", "expense", "amount"]
    first = rows.iloc[0]
    assert first[
        "_sentence"
    ] == "department is {department}, expense is {expense}, amount is {amount}".format(**first)


def test_faults_that_are_left_out_of_training_do_not_shape_the_bins(new):
    rows = spending(600).astype({"amount": float})
    largest = rows["amount"][5:].max()
    rows.loc[:4, "amount"] *= 1000
    new.set(model=SMALL | {"steps": 2})
    new.land("normal/history.csv", rows)
    new.run()
    suspects = new.column("SELECT id FROM spend.suspects JOIN spend.raw USING (_row_id) ORDER BY id")
    assert suspects == rows["id"][:5].tolist()
    fields = load_detector(new.table.layout.detector("v1")).binner_.fields
    assert [field.bins.high for field in fields if field.bins] == [largest]
