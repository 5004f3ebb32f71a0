"""The threshold falls as the money at stake rises, with as many alerts in all."""

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline import AnoLLM
from anollm_pipeline.findings.calibration import Calibration
from tests.findings.purchases import history, holding, month, purchases


def normal_rows(count, seed, shape="exponential", width=1.5):
    """Scores and amounts. Large amounts score a little higher, as real ones do."""
    random = np.random.default_rng(seed)
    logs = random.normal(size=count)
    return getattr(random, shape)(size=count) + 0.1 * logs, 40 * np.exp(width * logs)


def flags(calibration, scores, amounts, alert_rate=0.005):
    return scores + calibration.lifts(np.asarray(amounts, float)) > calibration.lifted.threshold(alert_rate)


@pytest.mark.parametrize("shape", ["exponential", "normal", "lognormal"])
@pytest.mark.parametrize("width", [0.3, 1.5, 4])
@pytest.mark.parametrize(("held_out", "alert_rate"), [(250, 0.005), (4000, 0.005), (1000, 0.05)])
def test_the_alert_rate_holds_over_all_amounts(shape, width, held_out, alert_rate):
    fresh = normal_rows(50_000, 99, shape, width)
    fitted = (Calibration.fit(*normal_rows(held_out, seed, shape, width)) for seed in range(20))
    assert 0.4 < np.median([flags(each, *fresh, alert_rate).mean() for each in fitted]) / alert_rate < 2


def test_alerts_are_shared_out_by_the_money_at_stake_up_to_a_limit():
    calibration = Calibration.fit(*normal_rows(4000, 0))
    scores = np.random.default_rng(1).exponential(size=2_000_000)
    tiny, typical, fourfold, refund, huge = (
        flags(calibration, scores, [amount]).mean() for amount in (0.03, 40, 160, -160, 1e15)
    )
    assert typical / tiny == pytest.approx(4, rel=0.3) and fourfold / tiny == pytest.approx(25, rel=0.3)
    assert refund == fourfold < huge < 0.1


def test_a_table_with_no_amounts_has_one_threshold():
    scores, amounts = normal_rows(1000, 0)
    stored_without_stakes = Calibration.model_validate({"scores": sorted(scores)})
    for calibration in (Calibration.fit(scores, np.full(1000, np.nan)), stored_without_stakes):
        assert (flags(calibration, scores, amounts) == (scores > calibration.threshold(0.005))).all()


def test_a_model_flags_its_alert_rate_and_those_rows_have_more_money(knn):
    model, rows = knn(context=False, alert_rate=0.02).fit(history()), purchases(10_000, "2026-01-01", 181, 1)
    flagged, by_score = model.predict(rows) == 1, model.decision_function(rows) > model.threshold_
    assert 0.01 < flagged.mean() < 0.03
    assert rows["amount"][flagged].mean() > 1.15 * rows["amount"][by_score].mean()


@pytest.mark.parametrize("rows", [400, 2400])
def test_each_calibrating_score_has_its_own_rows_stake(rows):
    """With few rows, the training rows calibrate too. Here the large amounts are the rare ones, and score highest."""
    random = np.random.default_rng(0)
    amounts = (50 * (1 + random.pareto(1.5, rows))).round(2)
    table = pd.DataFrame({"kind": random.choice(["a", "b"], rows), "amount": amounts})
    stakes = np.array(AnoLLM("small", steps=20, amount="amount").fit(table).calibration_.log_stakes)
    assert stakes[-len(stakes) // 20 :].mean() > 2 * stakes[: len(stakes) // 2].mean()


def test_a_plainly_wrong_small_row_is_still_a_finding(network):
    rows = month()
    cheapest = rows["amount"].idxmin()
    rows.loc[cheapest, ["expense", "amount"]] = "Software", 0.03
    assert len(holding(network.findings(rows), cheapest))


def test_the_rent_is_no_finding_for_being_large_and_ten_times_the_rent_is(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["Fuel", "Meals", "Office", "Rent"], 5000, p=[0.33, 0.33, 0.33, 0.01])
    amounts = pd.Series(kinds).map({"Fuel": 60, "Meals": 15, "Office": 30, "Rent": 2000}) * rng.lognormal(
        0, 0.2, 5000
    )
    table = pd.DataFrame({"kind": kinds, "amount": amounts.round(2)})
    AnoLLM("small", steps=60).fit(table[:3500]).save(tmp_path)
    model, rows = AnoLLM.load(tmp_path), table[3500:]
    is_rent = (rows["kind"] == "Rent").to_numpy()
    assert model.predict(rows)[is_rent].mean() < 0.25
    assert model.predict(rows[is_rent][:3].assign(amount=20_000.0)).all()
