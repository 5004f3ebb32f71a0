import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from anollm_pipeline.detectors import load_detector, make_detector
from anollm_pipeline.settings import ModelSettings


def detector(name, **settings):
    return make_detector(ModelSettings(detector=name, **settings))


@pytest.mark.parametrize("name", ["iforest", "knn"])
@pytest.mark.parametrize(
    "change", [{"price": "abc"}, {"price": "inf"}, {"price": None}, {"currency": "USD"}, {"tax": 0.21}]
)
def test_a_cell_unlike_any_in_training_is_flagged(name, change, orders):
    normal = orders(800, seed=0).assign(currency="GBP", tax=0.2)
    fitted = detector(name).fit(normal)
    plainest = normal.iloc[[fitted.decision_function(normal).argmin()]]
    assert fitted.predict(pd.concat([plainest, plainest.assign(**change)])).tolist() == [0, 1]


def test_a_constant_may_change_case_and_constants_in_a_sparse_table_prove_nothing(orders):
    normal = orders(800, seed=0).assign(currency="GBP")
    fitted = detector("iforest").fit(normal)
    assert np.array_equal(fitted.predict(normal.assign(currency=" gbp")), fitted.predict(normal))
    wide = orders(100, seed=0).assign(**dict.fromkeys("abcdefgh", 0))
    wide = wide.assign(**{f"once {row}": 1.0 * (wide.index == row) for row in range(5)})
    assert detector("iforest").set_params(context=False).fit(wide).predict(wide.assign(a=1)).mean() < 0.1


def test_few_normal_rows_are_flagged_and_a_batch_of_bad_rows_is(orders):
    fitted = detector("knn", alert_rate=0.02).fit(orders(4000, seed=0))
    assert 0.01 < fitted.predict(orders(4000, seed=1)).mean() < 0.04
    assert fitted.predict(orders(500, seed=2, wrong=500)).all()


def test_known_anomalies_never_train_as_normal(orders):
    rows, labels = orders(300, seed=0, wrong=60), np.arange(300) < 60
    fitted = detector("knn").fit(rows, labels)
    assert fitted.predict(rows[:60]).all()
    assert (fitted.report_.known_anomalies, fitted.report_.training_rows) == (60, 190)


def test_it_follows_scikit_learn_and_has_no_reason_for_a_row_that_passes_its_checks(orders):
    assessment = clone(detector("pca")).fit(orders(100, seed=0)).assess(orders(5, seed=1))
    assert assessment.scores["anomaly_reason"].isna().all()
    assert assessment.reasons.empty


def test_the_language_models_row_vectors_can_feed_a_detector(orders, tmp_path):
    fitted = detector("knn", vectors="anollm", preset="small", steps=30).fit(orders(300, seed=0))
    fitted.save(tmp_path)
    rows = orders(100, seed=1, wrong=10)
    scores = load_detector(tmp_path).decision_function(rows)
    assert scores == pytest.approx(fitted.decision_function(rows), rel=1e-4)
    assert np.median(scores[:10]) > np.quantile(scores[10:], 0.9)
