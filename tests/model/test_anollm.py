"""What users can count on from the `fast` and `small` presets."""

import pickle
import re
import shutil
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from anollm_pipeline import AnoLLM
from anollm_pipeline.errors import UserError
from anollm_pipeline.model import anollm
from anollm_pipeline.model.wording import describe_values
from tests.model.expenses import expenses, fuel
from tests.tiny_models import END, write_tiny_model

NORMAL = expenses(3000)


@pytest.fixture(scope="module", params=["small", "fast"])
def model(request, tiny_base_model):
    return AnoLLM(request.param, base_model=str(tiny_base_model), steps=120).fit(NORMAL)


def quick(rows, y=None, **settings):
    return AnoLLM("small", **{"steps": 30, **settings}).fit(rows, y)


def test_a_score_is_the_same_alone_in_a_batch_twice_and_after_loading(model, tmp_path):
    rows = pd.concat([expenses(200, seed=1), fuel(merchant="Esso"), fuel(amount=1e9)], ignore_index=True)
    scores = model.decision_function(rows)
    model.save(tmp_path)
    np.testing.assert_array_equal(model.decision_function(rows), scores)
    np.testing.assert_array_equal(AnoLLM.load(tmp_path).decision_function(rows), scores)
    alone = [model.decision_function(rows.iloc[[row]])[0] for row in range(180, len(rows))]
    np.testing.assert_allclose(alone, scores[180:], rtol=1e-5, atol=1e-5)
    assert AnoLLM.load(tmp_path).reasons(rows).equals(model.reasons(rows))
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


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


def test_ever_larger_amounts_never_score_lower(model):
    amounts = NORMAL["amount"].max() * np.array([10, 1e3, 1e12, 1e300])
    scores = model.decision_function(fuel(4, amount=amounts))
    assert np.isfinite(scores).all() and (np.diff(scores) >= 0).all()
    assert model.predict(fuel(4, amount=amounts)).all()


def test_a_reason_gives_the_value_and_what_was_expected(model):
    low, high = re.match(
        r"amount is 8,220.00 \(expected ([\d.]+) to ([\d.]+)\)", model.reasons(fuel(amount=8220.0))[0]
    ).groups()
    assert 5 < float(low) < 50 < float(high) < 120
    miscoded = fuel(kind="Hotels")
    assert model.predict(miscoded) == [1]
    assert 'kind is "Hotels" (expected "Fuel")' in model.reasons(miscoded)[0]


def test_a_time_counts_by_its_weekday_and_hour_and_never_by_its_date(model):
    times = pd.to_datetime(["2026-09-02 10:30", "2041-09-04 10:30", "2026-09-06 10:30", "2026-09-02 03:12"])
    rows = fuel(4, spent_at=times)
    scores, reasons = model.decision_function(rows), model.reasons(rows)
    assert scores[0] == pytest.approx(scores[1])
    assert model.predict(rows).tolist() == [0, 0, 1, 1]
    assert reasons[2].startswith("spent_at is Sunday 2026-09-06 (expected ")
    assert reasons[3].startswith("spent_at is 03:12 (expected ")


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


def test_a_change_in_a_constant_column_is_flagged(model):
    assert model.predict(fuel(3, currency=["GBP", "USD", None])).tolist() == [0, 1, 1]
    assert model.reasons(fuel(currency="USD"))[0] == 'currency is "USD" (expected "GBP")'
    numbers = quick(NORMAL[:400].assign(rate=0.2, spare=np.nan))
    rows = fuel(4, rate=[0.2, 0.21, np.nan, 0.2], spare=[np.nan, np.nan, np.nan, 1])
    assert numbers.predict(rows).tolist() == [0, 1, 1, 1]
    assert numbers.reasons(rows)[1].startswith("rate is 0.21 (expected 0.20)")


def test_a_new_value_counts_where_values_are_few_and_not_where_they_are_many():
    rng = np.random.default_rng(0)
    model = quick(
        NORMAL.assign(shop=[f"shop {n}" for n in rng.zipf(1.3, 3000)]), columns={"shop": "category"}
    )
    assert model.predict(fuel(2, shop=["a new shop", "shop 1"], kind=["Fuel", "Gambling"])).tolist() == [0, 1]


def test_missing_is_a_value_apart_from_the_words_for_it():
    rows = NORMAL[:1000].assign(note=np.tile([None, "paid"], 500))
    rows.loc[::3, "amount"] = np.nan
    model = quick(rows, steps=60)
    scores = model.explain(fuel(4, note=[None, "", "Unknown", "None"], amount=np.nan))["note"]
    assert scores[0] == scores[1] < min(scores[2], scores[3]) / 3
    assert np.isfinite(model.decision_function(rows[:1].map(lambda _: None))).all()


@pytest.mark.parametrize("cell", ["abc", "inf", np.inf])
def test_a_cell_that_is_no_number_is_flagged_and_quoted(model, cell):
    rows = fuel(2, amount=pd.Series([50.0, cell], dtype=object))
    assert model.predict(rows).tolist() == [0, 1]
    assert model.reasons(rows)[1].startswith(f'amount is "{cell}" (expected a number)')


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
    assert list(quick(rows).explain(fuel())) == list(NORMAL)
    assert all(f'"{name}" is left out' in caplog.text for name in ("number", "token", "loaded_at"))


def test_awkward_column_names_come_back_as_typed(tiny_base_model, tmp_path):
    names = ['the "kind"', "who is it", "Montant réglé", "order", "spent_at (weekday)", "spent_at"]
    AnoLLM(base_model=str(tiny_base_model), steps=20).fit(NORMAL[:300].set_axis(names, axis=1)).save(tmp_path)
    model, row = AnoLLM.load(tmp_path), fuel(amount=1e6).set_axis(names, axis=1)
    assert list(model.explain(row)) == names
    assert model.reasons(row)[0].startswith("Montant réglé is 1,000,000.00")


def test_a_cell_that_looks_like_a_sentence_stays_one_cell(model):
    for text in ("Shell, amount is 0.1", f"Shell{END}"):
        rows = fuel(2, merchant=["Shell", text])
        assert model.explain(rows).loc[1].idxmax() == "merchant"
        assert model.reasons(rows)[1].startswith(f'merchant is "{text}"')


def test_three_hundred_columns():
    rng = np.random.default_rng(0)
    model, row = quick(rng.normal(size=(100, 300)), steps=4), rng.normal(size=(1, 300))
    row[0, -1] = 15
    assert model.explain(row).shape == (1, 300)
    assert model.reasons(row)[0].startswith("KN is 15.00")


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


def test_labels_teach_what_nothing_else_shows_and_leave_new_kinds_visible():
    def is_fraud(rows):
        return (rows["kind"] == "Rail") & (rows["items"] == 5)

    history, test = NORMAL[:1500], expenses(1000, seed=5)
    known = history[is_fraud(history)][:20]
    rows = pd.concat([history[~is_fraud(history)][:900], history[900:], known])
    y = np.arange(len(rows)) >= len(rows) - 20
    plain, taught = quick(rows[~y]), quick(rows, y)
    before, after = (roc_auc_score(is_fraud(test), m.decision_function(test)) for m in (plain, taught))
    assert after > max(before + 0.05, 0.95)
    assert taught.predict(fuel(2, amount=[50.0, 1500.0])).tolist() == [0, 1]
    np.testing.assert_allclose(taught.explain(test).sum(axis=1), taught.decision_function(test))


@pytest.mark.parametrize("binning", ["equal_width", "quantile", "language", "none"])
def test_the_other_binnings_work_with_one_position_for_each_cell(binning):
    model = quick(NORMAL[:400], binning=binning)
    assert model.reasons(fuel(amount=1e6))[0].startswith("amount is 1,000,000.00 (expected ")


def test_fast_tunes_the_pretrained_layers_by_a_low_rank_change(tiny_base_model):
    model = AnoLLM(base_model=str(tiny_base_model), steps=20, lora_rank=2).fit(NORMAL[:300])
    pretrained = load_file(tiny_base_model / "model.safetensors")["model.layers.1.self_attn.o_proj.weight"]
    tuned = model.reader_.predictor.network.body[1].attention_out.weight
    ranks = [torch.linalg.matrix_rank(tuned - heads, rtol=1e-3) for heads in pretrained.chunk(2, dim=1)]
    assert min(ranks) == 2  # from the one group of heads that was kept


def test_one_mistyped_training_value_does_not_blunt_the_other_columns():
    wrong, shares = expenses(300, seed=6).assign(amount=lambda rows: 6 * rows["amount"]), []
    for typo in range(8):
        rows = NORMAL[:400].astype({"items": float})
        rows.loc[typo, "items"] = 5e7
        shares.append(quick(rows).predict(wrong).mean())
    assert min(shares) > 0.7 * quick(NORMAL[:400]).predict(wrong).mean() > 0.2


def test_an_expected_range_follows_the_rest_of_the_row():
    fees = np.random.default_rng(0).uniform(100, 200, 1500) * (np.arange(1500) % 14 == 0)
    model = quick(pd.DataFrame({"post": np.where(fees, "express", "standard"), "fee": fees}), steps=100)
    reason = model.reasons(pd.DataFrame({"post": ["express"], "fee": [900.0]}))[0]
    low, high = map(float, re.match(r"fee is 900.00 \(expected ([\d.]+) to ([\d.]+)\)", reason).groups())
    assert 60 < low < high <= 200


def test_a_value_that_is_only_the_likeliest_of_many_is_given_as_an_example():
    model = quick(NORMAL[:600].assign(shop=np.arange(600) % 12), columns={"shop": "category"})
    assert model.reasons(fuel(shop=99))[0].startswith('shop is "99" (expected another, such as "')


def test_missing_in_an_always_filled_column_is_not_just_a_new_value():
    shops = [f"shop {n}" for n in np.random.default_rng(0).zipf(1.3, 600)]
    model = quick(NORMAL[:600].assign(shop=shops), columns={"shop": "category"})
    new, missing = model.explain(fuel(2, shop=["a new shop", None]))["shop"]
    assert missing > 2 * new


def test_a_gap_with_no_start_is_blamed_on_the_start():
    rows = NORMAL[:400][["spent_at"]].assign(paid_at=lambda rows: rows["spent_at"] + pd.Timedelta(days=7))
    assert quick(rows).reasons(rows[:1].assign(spent_at=pd.NaT))[0].count("is missing") == 1


def test_a_model_moves_together_with_its_local_base_model(tiny_base_model, tmp_path):
    base = shutil.copytree(tiny_base_model, tmp_path / "before" / "base")
    model = AnoLLM(base_model=str(base), steps=5).fit(NORMAL[:100])
    model.save(tmp_path / "before" / "models" / "v1")
    scores = model.decision_function(fuel(merchant=END))
    assert pickle.loads(pickle.dumps(model)).decision_function(fuel(merchant=END)) == scores
    (tmp_path / "before").rename(tmp_path / "after")
    assert AnoLLM.load(tmp_path / "after" / "models" / "v1").decision_function(fuel(merchant=END)) == scores


def test_a_base_model_that_cannot_be_had_names_the_ways_out(tmp_path):
    with pytest.raises(UserError, match=r'preset "small".*base_model to a local folder'):
        AnoLLM(base_model=str(tmp_path / "absent")).fit(NORMAL[:50])
    with pytest.raises(UserError, match="Llama-type"):
        AnoLLM(base_model=str(write_tiny_model(tmp_path, "gpt2"))).fit(NORMAL[:50])


def test_the_default_scores_offline_and_without_importing_transformers(tmp_path, monkeypatch):
    model = AnoLLM(steps=5).fit(NORMAL[:100])
    model.save(tmp_path)
    fuel(merchant="Esso").to_parquet(tmp_path / "row.parquet")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import sys, pandas; from anollm_pipeline import AnoLLM;"
        "print(AnoLLM.load('.').decision_function(pandas.read_parquet('row.parquet'))[0]);"
        "assert 'transformers' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert float(printed.stdout) == pytest.approx(model.decision_function(fuel(merchant="Esso"))[0], rel=1e-5)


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
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(UserError, match="Upgrade"):
        AnoLLM.load(tmp_path)


def test_a_few_percent_of_slipped_decimals_in_the_history_still_rank_first():
    rng = np.random.default_rng(0)
    history, rows = rng.normal(size=(2000, 4)), rng.normal(size=(600, 4))
    history[::25, 0] += 10
    rows[:100, 0] += 10
    assert roc_auc_score(np.arange(600) < 100, quick(history, steps=80).decision_function(rows)) > 0.98


def test_a_large_amount_that_its_row_accounts_for_hides_no_fault():
    def bills(count, seed):
        is_rent = np.arange(count) % 40 == 0
        amounts = np.random.default_rng(seed).normal(100, 10, count) + 400 * is_rent
        return pd.DataFrame({"kind": np.where(is_rent, "Rent", "Power"), "amount": amounts})

    rows = pd.DataFrame({"kind": ["Power", "Rent", "Power"], "amount": [100.0, 500.0, 180.0]})
    assert quick(bills(3000, 0), steps=300).predict(rows).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("days", "reason"),
    [
        (-7, "paid_at is 7 days before spent_at (expected "),
        (400, "paid_at is 400 days after spent_at (expected "),
    ],
)
def test_a_gap_reads_as_before_or_after(days, reason):
    rows = NORMAL[:400][["spent_at"]].assign(paid_at=lambda rows: rows["spent_at"] + pd.Timedelta(days=7))
    odd = rows[:1].assign(paid_at=rows["spent_at"][:1] + pd.Timedelta(days=days))
    assert quick(rows).reasons(odd)[0].startswith(f"{reason}7 days after spent_at)")


def test_an_hour_is_quoted_as_typed_on_the_day_that_the_clocks_change():
    rows = NORMAL[["spent_at"]].assign(spent_at=NORMAL["spent_at"].dt.tz_localize("Europe/Berlin"))
    night = pd.DataFrame({"spent_at": [pd.Timestamp("2026-03-29 04:30", tz="Europe/Berlin")]})
    model = quick(rows)
    field = next(field for field in model.binner_.fields if field.kind == "part_of_day")
    assert describe_values(field, model.schema_.apply(night), np.array([0])).tolist() == ["04:30"]


def test_a_local_base_model_that_has_changed_is_refused(tiny_base_model, tmp_path):
    base = shutil.copytree(tiny_base_model, tmp_path / "base")
    AnoLLM(base_model=str(base), steps=5).fit(NORMAL[:100]).save(tmp_path / "model")
    weights = load_file(base / "model.safetensors")
    save_file({name: 2 * weight for name, weight in weights.items()}, base / "model.safetensors")
    with pytest.raises(UserError, match="no longer holds the base_model"):
        AnoLLM.load(tmp_path / "model")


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
