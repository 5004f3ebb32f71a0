from anollm_pipeline.pipeline.train import policy
from tests.projects import spending


def test_drift_names_the_column_and_starts_no_retrain(trained):
    trained.land("incoming/new.csv", spending(200, first=1000, wrong=100))
    [scoring] = trained.run()
    assert '"amount"' in scoring.drift and "department" not in scoring.drift
    assert policy.retrain_due(trained.table) is None


def test_a_usual_batch_is_no_drift(trained):
    trained.land("incoming/new.csv", spending(1000, first=1000, wrong=3))
    assert trained.run()[0].drift is None
