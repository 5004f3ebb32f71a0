import pandas as pd
import pytest

from anollm_pipeline.detectors import quality
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.train import candidate, policy, shards
from anollm_pipeline.store.write_lock import writing
from tests.projects import SMALL, Site, labelled, spending


def test_the_language_model_learns_from_the_shards(explained):
    with writing(explained.table) as table:
        shards.write_shards(table, plan := shards.bin_rows(table))
        [shard] = table.layout.shards(plan.model).iterdir()
        pd.read_parquet(shard).assign(expense=None).to_parquet(shard)
        losses = [card.loss_curve[-1][2] for card in (candidate.train(table, plan), table.card("v1"))]
    assert losses[0] != pytest.approx(losses[1], rel=0.02)  # the typed rows and the seed are the same


@pytest.mark.parametrize(("detector", "baseline"), [("knn", "iforest"), ("xgbod", "knn")])
def test_another_detector_runs_a_table(tmp_path, detector, baseline):
    site = Site.new(tmp_path, label="fraud", model={"detector": detector})
    site.land("normal/history.csv", labelled(400, 0, 48))
    site.land("incoming/new.csv", spending(50, first=1000, wrong=3))
    assert "Scored 50 rows" in site.cli("run")
    top = "SELECT id, anomaly_flag, anomaly_reason[:9] FROM spend.scores ORDER BY anomaly_score DESC LIMIT 3"
    assert sorted(site.sql(top)) == [(f"R{n}", True, "amount is") for n in (1047, 1048, 1049)]
    [found] = site.sql(
        "SELECT detector, baseline, auc_against, auc > 0.95, baseline_auc > 0.6 FROM spend.models"
    )
    assert found == (detector, baseline, "known anomalies", True, True)


def test_a_rare_kind_of_row_in_the_history_costs_one_finding_and_one_verdict(new):
    def with_bulk_orders(count, first):
        rows = spending(count, first).assign(department="Sales", expense="Hotels")
        bulk = rows.index % 20 == 0
        return rows.assign(amount=(100 + rows["amount"] % 20 + 1000 * bulk).round(2))

    new.land("normal/history.csv", with_bulk_orders(400, 0))
    new.land("incoming/first.csv", with_bulk_orders(200, 1000))
    assert "look wrong themselves: 20." in new.cli("run")
    [(finding,)] = new.sql("SELECT _finding FROM spend.findings WHERE amount > 1000")
    new.cli("review", "spend", "normal", finding)
    new.land("incoming/second.csv", with_bulk_orders(200, 2000))
    new.cli("run")
    assert new.sql("FROM spend.findings WHERE amount > 1000 AND state = 'open'") == []
    assert "It is live." in (summary := new.cli("run", "--retrain")) and "look wrong" not in summary


def test_training_names_the_normal_rows_that_look_wrong(new):
    new.land("normal/history.csv", spending(300))
    new.land("normal/dirty.csv", spending(2, first=518).assign(amount=["#REF!", "60"]))
    assert "See spend.suspects" in new.cli("run")
    named = (
        "SELECT id FROM spend.suspects JOIN spend.raw USING (_row_id, _batch) WHERE reason LIKE 'amount is%'"
    )
    assert set(new.column(named)) == {"R518"}
    new.cli("drop", "spend", "dirty.csv")
    assert new.sql("FROM spend.suspects WHERE _batch LIKE 'dirty%'") == []


def test_too_few_rows_are_refused_with_the_number_needed(new):
    new.land("normal/history.csv", spending(5))
    assert "at least 20 normal rows" in new.cli("run", code=1)
    assert new.models() == {}


def test_an_unfinished_training_is_taken_up_where_it_stopped(trained):
    with writing(trained.table) as table:
        shards.write_shards(table, plan := shards.bin_rows(table))
    assert policy.retrain_due(trained.table) == "a training was left unfinished"
    trained.run()
    assert trained.table.card("v2").plan == plan


def test_a_base_model_that_cannot_be_had_leaves_the_live_one_scoring(explained):
    explained.land("incoming/new.csv", spending(10, first=1000))
    said = explained.set(model={"base_model": "./no/such/folder"}).cli("run", code=1)
    assert "small" in said and "base_model" in said and "Traceback" not in said
    assert explained.column("SELECT DISTINCT _model FROM spend.scores") == ["v1"]
    assert "Nothing new" in explained.set(model=SMALL).cli("run")


def test_a_pretrained_model_in_the_project_is_tuned_and_then_not_needed(new, tiny_base_model, tmp_path):
    (new.root / "base").symlink_to(tiny_base_model)
    new.set(model={"base_model": "base", "steps": 20}).land("normal/history.csv", spending(100))
    new.run()
    (new.root / "base").unlink()
    moved = new.copy(tmp_path / "moved")
    moved.land("incoming/new.csv", spending(10, first=1000, wrong=1))
    moved.run()
    assert moved.one("SELECT arg_max(id, anomaly_score) FROM spend.scores") == "R1009"


def test_the_live_model_is_tried_on_no_row_that_it_learned_from(trained, monkeypatch):
    learned = trained.column("SELECT _row_id FROM spend.binned WHERE NOT _held_out")
    trained.land("normal/history.csv", spending(300).drop(range(10, 150)))  # so other rows are held out
    tried, trial = [], quality.trial
    monkeypatch.setattr(quality, "trial", lambda rows, *rest: tried.append(rows) or trial(rows, *rest))
    trained.run()
    assert set(trained.column("SELECT _row_id FROM spend.binned WHERE _held_out")) & set(learned)
    assert not set(map(trained.row_id, tried[0].ids["id"])) & set(learned)
    assert trained.table.card("v2").quality.live_model == "v1"
    said = trained.cli("models", "spend")
    assert "held-out AUC" in said and "corrupted copies" in said and "does not say how many flags" in said


def test_a_model_that_cannot_be_loaded_never_goes_live(trained, monkeypatch):
    def refuse(folder):
        raise UserError("It cannot be loaded.")

    monkeypatch.setattr(candidate, "load_detector", refuse)
    with pytest.raises(UserError):
        trained.run(retrain=True)
    assert trained.models() == {"v1": "live"}


def test_a_live_model_that_cannot_be_loaded_blocks_no_retrain(trained):
    for file in trained.table.layout.detector("v1").iterdir():
        if file.is_file() and file.name != "model.json":
            file.write_bytes(b"damaged")
    trained.land("incoming/new.csv", spending(10, first=1000))
    assert "--retrain" in trained.cli("run", code=1)
    assert [scoring.model for scoring in trained.run(retrain=True)] == ["v2"]
