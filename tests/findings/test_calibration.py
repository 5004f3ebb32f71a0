import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.detectors.split import hold_out
from anollm_pipeline.findings.calibration import Calibration


@pytest.mark.parametrize("shape", ["exponential", "normal", "lognormal"])
@pytest.mark.parametrize("held_out", [100, 1000, 4000])
def test_fresh_scores_are_flagged_at_about_the_alert_rate(shape, held_out):
    draw = getattr(np.random.default_rng(0), shape)
    fresh = draw(size=100_000)
    shares = [np.mean(fresh > Calibration.fit(draw(size=held_out)).threshold(0.005)) for _ in range(30)]
    assert 0.4 < np.median(shares) / 0.005 < 2


def test_one_wild_score_does_not_lift_the_threshold_over_real_faults():
    scores = np.random.default_rng(0).exponential(size=300)
    clean, dirty = (Calibration.fit(s).threshold(0.005) for s in (scores, np.append(scores, 1e9)))
    assert dirty < 1.5 * clean


def test_bounded_scores_can_be_flagged():
    assert Calibration.fit(np.random.default_rng(0).uniform(size=1000)).threshold(0.005) < 1.001


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 2.5, -3, 1e9]), min_size=5, max_size=60), st.floats(0.001, 0.4))
def test_tied_scores_give_a_finite_threshold_above_the_median(scores, alert_rate):
    scores = np.sort(np.array(scores, dtype=float))
    calibration = Calibration.fit(scores)
    assert np.median(scores) < calibration.threshold(alert_rate) < np.inf
    assert 0 < calibration.spread < np.inf
    percentiles = calibration.percentile(np.append(scores, 1e12))
    assert (percentiles[0], percentiles[-1]) == (0, 100) and (np.diff(percentiles) >= 0).all()


def test_an_eighth_of_the_eligible_rows_is_held_out_and_mostly_stays_so():
    hashes = np.random.default_rng(0).integers(0, 2**63, 9000)
    eligible = np.arange(9000) % 9 > 0
    now, before = hold_out(hashes, eligible), hold_out(hashes[:4500], eligible[:4500])
    assert now.sum() == 1000 and not now[~eligible].any()
    assert now[:4500][before].mean() > 0.9
