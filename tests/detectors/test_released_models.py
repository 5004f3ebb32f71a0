"""Models that earlier releases saved score through today's code."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from anollm_pipeline.detectors import load_detector
from tests.model.expenses import expenses, fuel
from tests.released import run_python

TRAIN = """
import sys
import numpy as np
import pandas as pd
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.settings import ModelSettings
from tests.model.expenses import expenses, fuel

folder, base = sys.argv[1:]
history = pd.concat([expenses(800), fuel(10, amount=900.0)])
rows = pd.read_parquet(f"{folder}/rows.parquet")
for name, settings in {
    "small": dict(preset="small", steps=40),
    "fast": dict(base_model=base, steps=20),
    "paper": dict(preset="paper", base_model=base, steps=1, orders=1),
    "ecod": dict(detector="ecod"),
    "deepsad": dict(detector="deepsad", options={"steps": 5}),
}.items():
    model = make_detector(ModelSettings(**settings)).fit(history, np.arange(810) >= 800)
    model.save(f"{folder}/{name}")
    model.assess(rows).scores.assign(threshold=model.threshold_).to_parquet(f"{folder}/{name}.parquet")
"""


@pytest.fixture(scope="module", params=["first_release", "second_release"])
def saved(request, tiny_base_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released_models")
    pd.concat([expenses(200, seed=1), fuel(amount=1e6), fuel(currency="USD")]).to_parquet(
        folder / "rows.parquet"
    )
    run_python(request.getfixturevalue(request.param), TRAIN, folder, tiny_base_model)
    return folder


@pytest.mark.parametrize("name", ["small", "fast", "paper", "ecod", "deepsad"])
def test_a_released_model_keeps_its_ranking_its_threshold_and_its_flags(saved, name, tmp_path):
    rows, before = pd.read_parquet(saved / "rows.parquet"), pd.read_parquet(saved / f"{name}.parquet")
    model = load_detector(saved / name)
    scores = model.decision_function(rows)
    assert spearmanr(scores[:200], before["anomaly_score"][:200]).statistic > 0.99
    assert model.threshold_ == pytest.approx(before["threshold"][0], rel=0.03)
    assert np.sum(model.predict(rows) != before["anomaly_flag"]) <= 1

    model.save(tmp_path)
    np.testing.assert_array_equal(load_detector(tmp_path).decision_function(rows), scores)
    np.testing.assert_array_equal(load_detector(tmp_path).predict(rows), model.predict(rows))
