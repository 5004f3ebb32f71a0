import pandas as pd

from tests.projects import labelled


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
