import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from anollm_pipeline.detectors import check_table_detector, load_detector, make_detector
from anollm_pipeline.detectors.vector.catalogue import CATALOGUE
from anollm_pipeline.errors import UserError
from anollm_pipeline.settings import ModelSettings

# Shorter trainings for the slowest, to keep the suite quick.
SHORT = {
    "anogan": {"epochs": 5, "epochs_query": 1},
    "dte": {"steps": 400},
    "goad": {"steps": 60},
    "icl": {"steps": 100},
    "lunar": {"n_epochs": 30},
    "neutral": {"steps": 150},
    "slad": {"steps": 100},
}


def fit(name, rows, labels=None, **settings):
    settings = ModelSettings(**{"detector": name, "options": SHORT.get(name, {}), **settings})
    return make_detector(settings).fit(rows, labels)


def test_there_are_thirty():
    assert len(CATALOGUE) == 30


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CATALOGUE)
def test_finds_outliers_with_scores_that_depend_on_the_row_alone(name, orders, tmp_path, capsys):
    detector = fit(name, orders(260, seed=0, wrong=10), np.arange(260) < 10)
    rows = orders(80, seed=1, wrong=10)
    scores = detector.decision_function(rows)
    assert roc_auc_score(np.arange(80) < 10, scores) > 0.9

    same = pytest.approx(scores, rel=1e-4, abs=1e-4 * scores[10:].std())
    assert detector.decision_function(rows) == same
    alone = [detector.decision_function(rows[row : row + 1])[0] for row in (0, 30, 79)]
    assert np.concatenate([alone[:1], scores[1:30], alone[1:2], scores[31:79], alone[2:]]) == same
    flood = pd.concat([orders(433, seed=2, wrong=433), rows])  # 513 rows: one more than a full batch
    assert detector.decision_function(flood)[-80:] == same
    assert detector.decision_function(rows[:0]).shape == (0,)
    assert np.isfinite(detector.decision_function(rows[:2].assign(price=[1e300, -1e300]))).all()

    detector.save(tmp_path)
    loaded = load_detector(tmp_path)
    pd.testing.assert_frame_equal(loaded.assess(rows).scores, detector.assess(rows).scores)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".parquet", ".skops"}
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["alad", "anogan", "cblof", "devnet", "iforest", "lunar", "rca", "vae"])
def test_the_seed_decides_the_scores_and_other_code_keeps_its_random_state(name, orders):
    rows, labels = orders(60, seed=0, wrong=3), np.arange(60) < 3
    np.random.seed(5)
    first, second, other = (fit(name, rows, labels, random_state=seed) for seed in (1, 1, 2))
    assert np.random.random() == np.random.RandomState(5).random()
    assert np.array_equal(first.decision_function(rows), second.decision_function(rows))
    assert not np.array_equal(first.decision_function(rows), other.decision_function(rows))


@pytest.mark.parametrize("name", sorted(set(CATALOGUE) - {"anogan"}))
def test_the_smallest_table_with_one_column_and_repeats(name):
    rows = pd.DataFrame({"amount": [90.5, 95.5] + [1.5, 2.5, 3.5, 4.5, 2.5] * 4})
    brief = {"options": {"steps": 5}} if ".networks." in CATALOGUE[name].path else {}
    detector = fit(name, rows, np.arange(22) < 2, **brief)
    assert np.isfinite(detector.decision_function(rows)).all()
    assert np.isfinite(detector.threshold_)


@pytest.mark.parametrize("name", ["deepsad", "prenet"])
def test_labels_teach_a_kind_of_anomaly_that_is_not_far_out(name):
    def rows(seed):
        values = np.random.default_rng(seed).normal(size=(400, 8))
        values[:40] *= 0.5
        values[:40, :3] += [1.2, -1.2, 1.2]
        return values

    truth = np.arange(400) < 40
    with_labels = roc_auc_score(truth, fit(name, rows(0), truth).decision_function(rows(1)))
    without = roc_auc_score(truth, fit("deepsad", rows(0)[40:]).decision_function(rows(1)))
    assert with_labels > without + 0.2


@pytest.mark.parametrize("name", ["devnet", "prenet", "xgbod"])
def test_a_detector_that_needs_labels_says_so(name, orders):
    with pytest.raises(UserError, match="learns from known anomalies"):
        fit(name, orders(50, seed=0))


def test_mistakes_name_the_nearest_fix(orders):
    with pytest.raises(UserError, match='Did you mean "iforest"'):
        check_table_detector("IForest")
    with pytest.raises(UserError, match='Did you mean "n_neighbors"'):
        fit("knn", orders(50, seed=0), options={"neighbours": 3})
    with pytest.raises(UserError, match="Check its options"):
        fit("knn", orders(50, seed=0), options={"n_neighbors": "many"})
