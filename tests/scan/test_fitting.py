import numpy as np

from anollm_pipeline.scan.fitting import on_one_scale


def test_two_folds_come_to_one_scale():
    scores = np.random.default_rng(0).exponential(size=500)
    joined = on_one_scale(np.concatenate([scores, 1.3 * scores + 5]), np.repeat([0, 1], 500))
    np.testing.assert_allclose(joined[:500], joined[500:])
