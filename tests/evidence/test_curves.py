"""Evidence on one scale, and the learned weights that turn it into score."""

import numpy as np
import pytest

from anollm_pipeline.evidence.curve import TAILS, Curve, Scale
from anollm_pipeline.evidence.weighing import SCALES, learned_weights
from tests.evidence.tables import ledger
from tests.model.expenses import quick


def tail_curve(scale, held_out):
    knots = scale.knots(held_out)
    return Curve("any", knots, np.broadcast_to(TAILS, knots.shape))


@pytest.mark.parametrize("unit", [0.1, 1, 5000])
def test_a_tail_is_minus_the_log_of_the_share_with_as_much_in_any_unit(unit):
    held_out = unit * np.random.default_rng(0).exponential(size=(20_000, 1))
    chances = np.array([0.3, 0.05, 0.001, 1e-6])
    tails = tail_curve(Scale(0.01), held_out).of(-unit * np.log(chances)[:, None])
    np.testing.assert_allclose(tails[:, 0], -np.log(chances), rtol=0.05)


def test_evidence_that_no_normal_row_has_is_bounded_by_its_least_unit():
    tails = tail_curve(Scale(2), np.zeros((500, 1))).of(np.array([[0.0], [10]]))
    np.testing.assert_allclose(tails[:, 0], [0, 5])


def test_a_few_wild_held_out_rows_do_not_flatten_a_curve():
    held_out = np.random.default_rng(0).exponential(size=(2000, 1))
    dirty = np.where(np.arange(2000)[:, None] < 20, 1e9, held_out)
    clean, tainted = (
        tail_curve(Scale(0.01), rows).of(np.array([[20.0]])).item() for rows in (held_out, dirty)
    )
    assert tainted > 0.85 * clean


def test_a_rows_cells_share_its_score_by_their_evidence():
    curve = Curve("any", np.array([[0.0, 8]]), np.array([[0.0, 2]]))
    np.testing.assert_allclose(curve.of(np.array([[1.0, 3], [0, 0]])), [[0.25, 0.75], [0, 0]])


def test_every_kind_of_evidence_has_a_learned_shape_that_rises():
    weights = learned_weights().kinds
    assert weights.keys() == SCALES.keys()
    assert all(weight.shape[0] == 0 and (np.diff(weight.shape) >= 0).all() for weight in weights.values())


@pytest.mark.parametrize("rows", [25, 300, 2500])
def test_every_curve_of_a_model_rises_from_nothing(rows):
    curves = [curve for own in quick(ledger(rows), steps=5).scorer_.combiner.curves for curve in own]
    assert len(curves) > 3
    for curve in curves:
        assert (np.diff(curve.evidence) > 0).all() and (np.diff(curve.score) >= 0).all()
        assert np.isfinite(curve.score).all() and not curve.score[:, 0].any()
