"""A column is renamed at the source."""

import pytest

from anollm_pipeline.pipeline.train import policy
from tests.projects import spending

RENAMED = spending(40, first=1000).rename(columns={"expense": "kind"}).assign(**{"expense tax": "0.20"})
WRONG, RIGHT = {"aliases": {"expense tax": "expense"}}, {"aliases": {"kind": "expense"}}
EXPENSES = "SELECT DISTINCT expense FROM spend.scores ORDER BY ALL"


@pytest.mark.parametrize("command", [["run"], ["rescore", "spend", "new.csv"]])
def test_the_advice_goes_by_the_cells_and_a_corrected_alias_reads_the_batch_again(trained, command):
    file = trained.land("incoming/new.csv", RENAMED.to_csv(index=False) + "R9,Fleet,Fuel,1,2,3\n")
    trained.run()
    assert 'add the alias "kind" = "expense" under' in trained.table.held()[0].held
    trained.set(files=WRONG).run()
    assert trained.column(EXPENSES) == ["0.20"]

    file.unlink()
    trained.set(files=RIGHT).cli(*command)
    assert trained.column(EXPENSES) == ["Fuel", "Hotels", "Paper"]
    assert trained.column("SELECT DISTINCT \"expense tax\" FROM spend.raw WHERE _source = 'incoming'") == [
        "0.20"
    ]
    counts = "SELECT rows_read, rows_rejected, rows_scored FROM spend.batches WHERE _source = 'incoming'"
    assert trained.sql(counts) == [(41, 1, 40)] and trained.one("SELECT count(*) FROM spend.rejects") == 1
    trained.land("incoming/again.csv", RENAMED)
    trained.run()
    assert trained.table.find_batch("again.csv").rows_unchanged == 40


def test_an_alias_that_is_only_deleted_still_holds_for_its_batches(trained):
    trained.set(files=RIGHT).land("incoming/new.csv", RENAMED)
    trained.run()
    before = trained.table.batches()
    trained.set(files=None).run()
    assert trained.table.batches() == before


def test_a_model_that_learned_under_a_wrong_alias_is_trained_again(trained):
    trained.set(files=WRONG, retrain={"tolerance": 1}).land("normal/more.csv", RENAMED)
    trained.run()
    assert "0.20" in trained.column("SELECT expense FROM spend.binned")
    trained.set(files=RIGHT).run()
    assert "0.20" not in trained.column("SELECT expense FROM spend.binned")
    assert trained.models()["v3"] == "live" and policy.retrain_due(trained.table) is None
