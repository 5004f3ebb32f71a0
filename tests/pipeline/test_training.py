import pandas as pd
import pytest

from anollm_pipeline.pipeline.train import candidate, policy, shards
from anollm_pipeline.pipeline.write_lock import writing
from tests.projects import SMALL, Site, labelled, spending


def test_the_language_model_learns_from_the_shards(explained):
    with writing(explained.table) as table:
        plan = shards.write_shards(table)
        [shard] = table.layout.shards(plan.model).iterdir()
        pd.read_parquet(shard).assign(expense=None).to_parquet(shard)
        quality = candidate.train(table).quality
    assert quality.auc < quality.live_auc - 0.02  # it never saw which expense goes with which department


@pytest.mark.parametrize(("detector", "baseline"), [("knn", "iforest"), ("xgbod", "knn")])
def test_another_detector_runs_a_table(tmp_path, detector, baseline):
    site = Site.new(tmp_path, label="fraud", model={"detector": detector})
    site.land("normal/history.csv", labelled(400, 0, 48))
    site.land("incoming/new.csv", spending(50, first=1000, wrong=3))
    assert "Scored 50 rows" in site.cli("run")
    top = "SELECT id, anomaly_flag, anomaly_reason FROM spend.scores ORDER BY anomaly_score DESC LIMIT 3"
    assert sorted(site.sql(top)) == [(f"R{n}", True, None) for n in (1047, 1048, 1049)]
    [quality] = site.sql(
        "SELECT detector, baseline, auc_against, auc > 0.95, baseline_auc > 0.6 FROM spend.models"
    )
    assert quality == (detector, baseline, "known anomalies", True, True)


def test_too_few_rows_are_refused_with_the_number_needed(new):
    new.land("normal/history.csv", spending(5))
    assert "at least 20 normal rows" in new.cli("run", code=1)
    assert new.models() == {}


def test_an_unfinished_training_is_taken_up_where_it_stopped(trained):
    with writing(trained.table) as table:
        plan = shards.write_shards(table)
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
