import pandas as pd
import pytest

from anollm_pipeline.detectors import load_detector
from tests.model.parties import CLAIM_ROLES, claims, payments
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


@pytest.mark.parametrize(
    ("history", "later", "roles", "cell"),
    [
        (payments(600), payments(90, 1, "2026-03-02"), None, "card (usual amount)"),
        (claims(80), claims(12, 1, 5000), CLAIM_ROLES, "step (step before)"),
    ],
    ids=["parties", "steps with no time"],
)
def test_the_past_is_in_the_shards_and_reaches_from_one_night_to_the_next(new, history, later, roles, cell):
    new.set(key=None, columns=roles, model=SMALL | {"steps": 20})
    new.land("normal/history.csv", history)
    cut = len(later) // 2 + 1
    for number, rows in enumerate([later[:cut], later[cut:]]):
        new.land(f"incoming/{number}.csv", rows)
        new.run()
    [shard] = new.table.layout.shards("v1").iterdir()
    cells, model = pd.read_parquet(shard), load_detector(new.table.layout.detector("v1"))
    assert f"{cell} is {cells[cell].iloc[-1]}" in cells["_sentence"].iloc[-1]
    assert cells[cell].equals(model.binner_.transform(model.schema_.apply(history))[cell].astype("str"))
    scores = new.column("SELECT anomaly_score FROM spend.scores ORDER BY _scored_at, _line")
    assert scores[cut:] == pytest.approx(model.decision_function(later[cut:], later[:cut]), abs=1e-3)
