from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.store.write_lock import writing
from tests.projects import KNN, set_clock, spending


def due(site):
    with writing(site.table) as table:
        ingest(table)
        return policy.retrain_due(table)


def test_a_tenth_of_the_training_rows_is_enough(trained):
    trained.land("normal/a.csv", spending(29, first=500))
    assert due(trained) is None
    assert trained.states()["a.csv"] == "waiting"
    trained.land("normal/b.csv", spending(1, first=600))
    assert due(trained) == "there are 30 new normal rows"


def test_cleared_rows_count_as_new(trained):
    trained.land("incoming/new.csv", spending(5, first=1000))
    trained.set(retrain={"min_new_rows": 5}).run()
    trained.cli("review", "spend", "normal", "--all", "--where", "_source = 'incoming'")
    assert due(trained) == "there are 5 new normal rows"
    trained.run()
    assert due(trained) is None


def test_only_settings_that_shape_a_model_make_one_due(trained):
    assert due(trained.set(schedule="0 5 * * *", model=KNN | {"device": "cpu"})) is None
    assert due(trained.set(model=KNN | {"random_state": 1})) == "the columns or the model's settings changed"


def test_another_alert_rate_moves_the_threshold_with_no_retrain(trained):
    trained.land("incoming/a.csv", spending(300, first=1000))
    [before] = trained.run()
    trained.set(alert_rate=0.2).cli("rescore", "spend", "a.csv")
    assert trained.run() == [] and trained.models() == {"v1": "live"}
    assert before.flagged < 15 < 30 < trained.one("SELECT count(*) FROM spend.review_queue") < 110


def test_a_verdict_counts_as_new_though_the_clock_was_set_back(trained, monkeypatch):
    trained.land("incoming/new.csv", spending(5, first=1000))
    trained.set(retrain={"min_new_rows": 5}).run()
    set_clock(monkeypatch, hours=-1)
    trained.cli("review", "spend", "normal", "--all", "--where", "_source = 'incoming'")
    assert due(trained) == "there are 5 new normal rows"
