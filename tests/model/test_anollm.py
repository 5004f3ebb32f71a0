"""What users can count on from the `fast` and `small` presets."""

import copy
import re
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from anollm_pipeline import AnoLLM
from anollm_pipeline.detectors.anollm import detector as anollm
from anollm_pipeline.detectors.anollm import network_scorer as scorer
from anollm_pipeline.errors import UserError
from tests.model.expenses import NORMAL, expenses, fuel, quick


def test_with_no_context_a_score_is_the_same_alone_and_in_a_batch():
    model, rows = (
        quick(NORMAL[:500], context=False),
        pd.concat([expenses(20, seed=1), fuel(9, merchant="Esso")]),
    )
    alone = [model.decision_function(rows.iloc[[row]])[0] for row in range(len(rows))]
    np.testing.assert_allclose(alone, model.decision_function(rows), rtol=1e-5, atol=1e-5)


def test_it_has_the_habits_of_scikit_learn(tmp_path):
    rows = NORMAL[:400].reset_index(drop=True)
    rows.loc[[7, 200], "amount"] *= 1000
    model = AnoLLM("small", steps=20)
    assert not hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")
    flags = make_pipeline(model).fit_predict(X=rows)
    assert flags[[7, 200]].all() and flags.sum() <= 10
    assert flags.tolist() == model.predict(X=rows).tolist() == model.predict(rows=rows).tolist()
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (rows.shape[1], list(rows))
    with pytest.raises(TypeError, match="X"):
        model.decision_function(X=rows, rows=rows)

    model.fit(rows=np.random.default_rng(0).normal(size=(60, 3))).save(tmp_path)
    for unnamed in model, AnoLLM.load(tmp_path):
        assert unnamed.n_features_in_ == 3 and not hasattr(unnamed, "feature_names_in_")
    with pytest.raises(NotFittedError):
        check_is_fitted(model.set_params(steps=5))


def test_the_order_of_rows_changes_no_score_and_the_index_is_kept(model):
    rows = pd.concat([expenses(200, seed=1), fuel(amount=1e6)], ignore_index=True)
    shuffled = rows.sample(frac=1, random_state=0)
    joined = shuffled.join(model.assess(shuffled).scores).sort_index()
    np.testing.assert_allclose(joined["anomaly_score"], model.decision_function(rows), rtol=1e-5, atol=1e-5)
    assert joined["anomaly_flag"][200]


def test_another_alert_rate_needs_no_retrain_and_changes_no_score(model):
    rows = pd.concat([expenses(1000, seed=1), fuel(amount="abc"), fuel(currency="USD")])
    eager = copy.copy(model).set_params(alert_rate=0.1)
    np.testing.assert_array_equal(eager.decision_function(rows), model.decision_function(rows))
    assert model.predict(rows).mean() < 0.03 < 0.06 < eager.predict(rows).mean() < 0.15


def test_a_score_is_the_same_twice_and_after_loading(model, tmp_path):
    rows = pd.concat([expenses(200, seed=1), fuel(merchant="Esso"), fuel(amount=1e9)], ignore_index=True)
    scores = model.decision_function(rows)
    model.save(tmp_path)
    np.testing.assert_array_equal(model.decision_function(rows), scores)
    np.testing.assert_array_equal(AnoLLM.load(tmp_path).decision_function(rows), scores)
    assert AnoLLM.load(tmp_path).reasons(rows).equals(model.reasons(rows))
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".parquet", ".safetensors"}


def test_the_same_seed_gives_the_same_model_and_leaves_the_callers_seed_alone():
    state = torch.get_rng_state()
    first, again, other = (
        quick(NORMAL[:300], random_state=s).decision_function(NORMAL[-50:]) for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("count", [0, 1, 11])
def test_any_size_of_batch(model, monkeypatch, count):
    rows = expenses(count, seed=2)
    whole = model.assess(rows)
    monkeypatch.setattr(anollm, "_BLOCK_CELLS", 10 * len(model.binner_.fields))
    in_blocks = model.assess(rows)
    pd.testing.assert_frame_equal(in_blocks.scores, whole.scores, rtol=1e-4)
    pd.testing.assert_frame_equal(in_blocks.reasons, whole.reasons, rtol=1e-4)
    assert len(model.predict(rows)) == len(model.reasons(rows)) == len(model.embed(rows)) == count
    assert model.explain(rows).shape == (count, 6)


@pytest.mark.parametrize("block_rows", [70, 1000])
def test_two_threads_score_as_one_does(model, monkeypatch, two_cores, block_rows):
    rows = expenses(300, seed=2)
    whole = model.assess(rows)
    monkeypatch.setattr(anollm, "_BLOCK_CELLS", block_rows * len(model.binner_.fields))
    monkeypatch.setattr(scorer, "_FEW_CELLS", 0)
    monkeypatch.setattr(scorer.NetworkScorer, "uses_all_cores", False)
    in_threads = model.assess(rows)
    pd.testing.assert_frame_equal(in_threads.scores, whole.scores, rtol=1e-4)
    pd.testing.assert_frame_equal(in_threads.reasons, whole.reasons, rtol=1e-4)


def test_explanations_add_up_and_keep_the_rows_index(model):
    rows = pd.concat([expenses(50, seed=3), fuel(amount="abc")]).set_axis([f"r{n}" for n in range(51)])
    parts = model.explain(rows)
    assert list(parts) == list(NORMAL)
    assert parts.index.equals(rows.index) and model.reasons(rows).index.equals(rows.index)
    np.testing.assert_allclose(parts.sum(axis=1), model.decision_function(rows))


def test_a_batch_of_bad_rows_is_all_flagged(model):
    assert model.predict(fuel(500, amount=5000.0)).all()


def test_normal_rows_are_flagged_at_about_the_alert_rate(model):
    assert 0.001 < model.predict(expenses(10_000, seed=4)).mean() < 0.0125


def test_the_alert_rate_sets_the_flagged_share():
    assert 0.025 < quick(NORMAL, alert_rate=0.05).predict(expenses(4000, seed=4)).mean() < 0.08


def test_a_time_counts_by_its_weekday_and_hour_and_never_by_its_date(model):
    times = pd.to_datetime(["2026-09-02 10:30", "2029-09-05 10:30", "2026-09-06 10:30", "2026-09-02 03:12"])
    rows = fuel(4, spent_at=times)
    scores, reasons = model.decision_function(rows), model.reasons(rows)
    assert scores[0] == pytest.approx(scores[1])
    assert model.predict(rows).tolist() == [0, 0, 1, 1]
    assert reasons[2].startswith("spent_at is Sunday 2026-09-06 (expected Monday to Friday)")
    assert reasons[3].startswith("spent_at is 03:12 (expected 09:00 to 17:59)")


def test_the_gap_between_two_times_counts():
    rng = np.random.default_rng(0)
    rows = NORMAL[["spent_at"]].assign(
        paid_at=NORMAL["spent_at"] + pd.to_timedelta(rng.integers(9, 40, 3000), "D")
    )
    model, odd = quick(rows), rows[:1].assign(paid_at=rows["spent_at"][:1] + pd.Timedelta(minutes=3))
    assert model.predict(odd) == [1]
    assert re.match(
        r"paid_at is 3 minutes after spent_at \(expected \d+ days to \d+ days\)", model.reasons(odd)[0]
    )


def test_case_and_outer_spaces_do_not_matter_and_are_shown_as_typed(model):
    scores = model.decision_function(fuel(3, kind=["Hotels", "HOTELS", " hotels "]))
    np.testing.assert_allclose(scores, scores[0], rtol=1e-6)
    assert 'kind is "HOTELS"' in model.reasons(fuel(kind="HOTELS"))[0]


def test_missing_is_a_value_apart_from_the_words_for_it():
    rows = NORMAL[:1000].assign(note=np.tile([None, "paid"], 500))
    rows.loc[::3, "amount"] = np.nan
    model = quick(rows, steps=60)
    scores = model.explain(fuel(4, note=[None, "", "Unknown", "None"], amount=np.nan))["note"]
    assert scores[0] == scores[1] < min(scores[2], scores[3]) / 3
    assert np.isfinite(model.decision_function(rows[:1].map(lambda _: None))).all()


def test_sixty_rows_are_enough_and_five_are_refused(tiny_base_model):
    for preset in ("small", "fast"):
        model = AnoLLM(preset, base_model=str(tiny_base_model)).fit(NORMAL[:60])
        assert model.predict(fuel(2, amount=[50.0, 2000.0])).tolist() == [0, 1]
    with pytest.raises(UserError, match="at least 20 normal rows, and there are 5"):
        quick(NORMAL[:5])


def test_ids_and_load_times_are_left_out_with_a_word(caplog):
    rows = NORMAL[:300].assign(
        number=range(1000, 1300),
        token=[str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))) for n in range(300)],
        loaded_at=pd.Timestamp("2026-06-01 02:00:07"),
    )
    assert {field.column for field in quick(rows).binner_.fields} == set(NORMAL)
    assert all(f'"{name}" is left out' in caplog.text for name in ("number", "token", "loaded_at"))


def test_column_order_and_types_do_not_matter():
    rows = NORMAL[:400].assign(urgent=np.arange(400) % 7 == 0)
    model, test = quick(rows), rows[:40]
    variants = [
        test[test.columns[::-1]],
        test.astype({"items": "int32", "amount": "float32", "kind": "category"}),
        test.astype({"items": "Int64", "amount": "Float64", "urgent": "boolean", "merchant": object}),
        test.assign(amount=[Decimal(f"{amount:.2f}") for amount in test["amount"]]),
    ]
    for variant in variants:
        np.testing.assert_allclose(model.decision_function(variant), model.decision_function(test), rtol=1e-5)


def test_known_anomalies_never_train_as_normal():
    rows = pd.concat([NORMAL[:1000], fuel(100, amount=4000.0)])
    y = np.repeat([0, -1, 1], [500, 500, 100])
    model = quick(rows, y)
    assert model.report_.training_rows + model.report_.held_out_rows == 1000
    assert model.predict(fuel(amount=4000.0)) == [1]


def test_scikit_learns_conventions():
    model = AnoLLM(preset="small", steps=7, columns={"items": "category"})
    assert clone(model).get_params() == model.get_params()
    assert model.set_params(preset="paper", steps=None).settings.orders == 21
    assert "preset='paper'" in repr(model)
    with pytest.raises(NotFittedError):
        model.decision_function(fuel())
    with pytest.raises(UserError, match='Did you mean "steps"'):
        AnoLLM(stepz=3)
    with pytest.raises(UserError, match="one label for each"):
        quick(NORMAL, [0, 1])


def test_a_model_from_a_later_release_is_refused(model, tmp_path):
    model.save(tmp_path)
    manifest = tmp_path / "model.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 3', '"format_version": 99'))
    with pytest.raises(UserError, match="Upgrade"):
        AnoLLM.load(tmp_path)


@pytest.mark.parametrize(("name", "message"), [("model.json", "is damaged"), ("bins.json", "is incomplete")])
def test_a_broken_folder_is_named(model, tmp_path, name, message):
    model.save(tmp_path)
    (tmp_path / name).unlink()
    (tmp_path / "model.json").open("x" if name == "model.json" else "a").close()
    with pytest.raises(UserError, match=message):
        AnoLLM.load(tmp_path)


@pytest.mark.parametrize("settings", [{"preset": "small", "pretrained": True}, {"options": {"steps": 5}}])
def test_a_setting_that_would_do_nothing_is_refused(settings):
    with pytest.raises(UserError, match=r"no pretrained weights|for the other detectors"):
        AnoLLM(**settings)
