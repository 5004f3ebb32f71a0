from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.pipeline.write_lock import writing
from tests.projects import KNN, spending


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
    assert due(trained.set(alert_rate=0.02)) == "the columns or the model's settings changed"
