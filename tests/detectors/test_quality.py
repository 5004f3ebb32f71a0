import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.detectors.quality import auc, trial
from anollm_pipeline.settings import ModelSettings

ROLES = {"amount": "number", "kind": "category", "unit": "category", "at": "time", "memo": "text"}


def rows(count):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": rng.normal(50, 5, count).round(2).astype(str),
            "kind": rng.choice(["fuel", "hotel", None], count),
            "unit": "GBP",
            "at": pd.date_range("2024-01-01 09:00", periods=count, freq="7D"),
            "memo": rng.choice(["taxi home", "team lunch"], count),
        }
    )


def test_without_enough_anomalies_each_copy_has_a_wrong_cell_and_a_detector_can_tell():
    schema = Schema.draft(rows(200), ROLES)
    held_out = schema.apply(rows(200))
    mixed, y = trial(held_out, held_out.take([0, 1]), schema.features, seed=0)
    originals, copies = mixed.take(y == 0).values, mixed.take(y == 1).values
    changed = (originals != copies) & originals.notna()
    assert (changed.sum(axis=1) == 1).all()
    assert changed.any().all()
    assert copies.dtypes.equals(held_out.values.dtypes)
    assert mixed.values.equals(trial(held_out, None, schema.features, seed=0)[0].values)
    detector = make_detector(ModelSettings(detector="knn", vectors="tfidf"), ROLES).fit(rows(200))
    assert auc(detector, mixed, y) > 0.8


def test_known_anomalies_are_used_with_their_unreadable_cells():
    schema = Schema.draft(rows(30), ROLES)
    anomalies = schema.apply(rows(10).assign(amount=["900"] * 9 + ["abc"]))
    mixed, y = trial(schema.apply(rows(30)), anomalies, schema.features, seed=0)
    assert y.tolist() == [0] * 30 + [1] * 10
    assert mixed.unreadable["amount"].to_dict() == {39: "abc"}
