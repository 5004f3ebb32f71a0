import numpy as np
import pytest
from pyod.models import cof, copod, ecod

from anollm_pipeline.detectors.vector import pyod_fixes


@pytest.mark.parametrize(("ours", "theirs"), [(pyod_fixes.ECOD, ecod.ECOD), (pyod_fixes.COPOD, copod.COPOD)])
def test_tails_equal_pyods_for_a_batch_of_one_row(ours, theirs):
    rng = np.random.default_rng(0)
    train, test = np.split((rng.exponential(size=(220, 3)) * [1, -1, 3]).round(1), [200])
    reference = theirs().fit(train)
    expected = [reference.decision_function(row[None])[0] for row in test]
    assert ours().fit(train).decision_function(test) == pytest.approx(expected)


def test_cof_chains_the_training_rows_as_pyod_does():
    train = np.random.default_rng(0).normal(size=(60, 3))
    fitted = pyod_fixes.COF().fit(train)
    neighbours = fitted.index_.kneighbors(return_distance=False)
    ratios = fitted.chains_ / fitted.chains_[neighbours].mean(axis=1)
    assert ratios == pytest.approx(cof.COF().fit(train).decision_scores_)
