"""A small, seeded part of `benchmarks/score`, which the score may not fall under. It uses the preset `small`."""

import numpy as np
import pytest

from anollm_pipeline import AnoLLM
from anollm_pipeline.evidence.weighing import learned_weights
from benchmarks.score import learning, peers
from benchmarks.score.evidence import measured
from benchmarks.score.measures import MEASURES
from benchmarks.score.tables import Table, Trial, tables
from tests.model.expenses import expenses


def fit(history):
    return AnoLLM("small", steps=150, random_state=0).fit(history)


def trials(data, suite, step=1, name=None):
    chosen = [each for each in tables(data) if each.suite == suite and not each.is_aside]
    return [trial for each in chosen[::step] if name in (None, each.name) for trial in each.trials()]


def test_numeric_tables_rank_better_than_by_nearest_neighbours(shared_data):
    gains = []
    for trial in trials(shared_data, "oddbench", step=13):
        both = fit(trial.history).decision_function(trial.rows), peers.on_numbers(trial)["KNN"]
        gains.append(np.subtract(*(MEASURES["auc"](trial.truth, scores) for scores in both)))
    assert len(gains) >= 6 and np.mean(gains) > 0.015


def test_wrong_cells_of_government_tables_are_found(shared_data):
    found = []
    for trial in trials(shared_data, "open_data", step=4):
        cells = fit(trial.history).explain(trial.rows).reindex(columns=trial.rows.columns, fill_value=0)
        found.append(MEASURES["f1"](trial.truth.ravel(), cells.to_numpy().ravel()))
    assert len(found) >= 4 and np.mean(found) > 0.72


def test_payments_with_stolen_cards_lead(shared_data):
    [trial] = trials(shared_data, "business", name="stolen_cards")
    assert MEASURES["ap"](trial.truth, fit(trial.history).decision_function(trial.rows)) > 0.68


@pytest.fixture(scope="module")
def too_small():
    """Synthetic expenses whose only faults are amounts that are a third of what they should be."""
    rows, is_wrong = expenses(400, seed=1), np.arange(400) < 20
    trial = Trial(expenses(600), rows.assign(amount=rows["amount"] / np.where(is_wrong, 3, 1)), is_wrong)
    models = []
    return trial, measured(trial, lambda history: models.append(fit(history)) or models[0]), models[0]


def test_the_benchmarks_kept_evidence_gives_the_models_own_scores(too_small):
    trial, evidence, model = too_small
    expected = model.decision_function(trial.rows)
    np.testing.assert_allclose(learning.scores(evidence, learned_weights()), expected, rtol=1e-3)


def test_learning_gives_weight_to_the_evidence_that_finds_the_faults(too_small):
    trial, evidence, _ = too_small
    before, table = learning.starting_weights(), Table("business", "any", "ap", list, is_aside=False)
    after = learning.learn([learning.problem_of(table, evidence, before)])
    precisions = [MEASURES["ap"](trial.truth, learning.scores(evidence, each)) for each in (before, after)]
    assert precisions[1] > precisions[0]
    assert after.kinds["low_amount"].shape[5] > 2 * after.kinds["high_amount"].shape[5]
