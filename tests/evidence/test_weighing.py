"""What a whole model makes of faults that need the right signal to lead."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from anollm_pipeline import AnoLLM
from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.profile.cells import Cells
from tests.evidence.tables import ledger
from tests.model.expenses import quick

RNG = np.random.default_rng(3)


def test_tiny_measurements_are_not_taken_for_whole_numbers():
    table = pd.DataFrame({"tiny": np.random.default_rng(0).uniform(1e-8, 9e-7, 100), "count": range(100)})
    cells = Cells(Schema.draft(table, {"count": "number"}).apply(table))
    assert (cells.step("tiny"), cells.step("count")) == (0, 1)


def test_a_unit_price_is_judged_within_its_product_and_a_large_order_is_not_wrong():
    product, quantity = RNG.integers(200, size=3000), np.ceil(RNG.lognormal(3, 1.2, 3000))
    prices = RNG.lognormal(2, 1.5, 200)
    value = (quantity * prices[product] * RNG.lognormal(0, 0.1, 3000)).round(2)
    model = quick(
        pd.DataFrame({"product": [f"P{n:03}" for n in product], "quantity": quantity, "value": value})
    )
    rows = pd.DataFrame(
        {"product": "P007", "quantity": [400, 20, 20], "value": prices[7] * np.array([400, 4, 100])}
    )
    assert model.predict(rows).tolist() == [0, 1, 1]
    assert model.reasons(rows)[1].startswith("value is ") and "given its quantity" in model.reasons(rows)[1]


def test_a_months_end_is_learned_where_the_history_shows_it():
    table = ledger(1200)
    at_end = table["day"].dt.days_in_month - table["day"].dt.day < 3
    model = quick(table.assign(net=table["net"] * np.where(at_end, 20, 1)))
    rows = pd.DataFrame({"day": pd.to_datetime(["2026-03-31", "2026-03-17"]), "kind": "Fuel", "net": 1000.0})
    assert model.predict(rows).tolist() == [0, 1]
    assert "time of month" in model.reasons(rows)[1]


def test_a_wild_column_does_not_use_up_the_others_flags():
    table = ledger(3000).drop(columns="day").assign(repeats=RNG.zipf(2.2, 3000).clip(max=400))
    rows = table[2500:].assign(net=lambda later: later["net"] * np.where(later.index % 25, 1, 100))
    assert quick(table[:2500]).predict(rows)[::25].mean() > 0.9


def test_a_slip_of_a_known_name_is_flagged_and_a_new_name_is_not():
    names = ["".join(RNG.choice(list("abdefgilmnoprstu"), 9)).title() + " Ltd" for _ in range(300)]
    model = quick(ledger(1500).drop(columns="day").assign(firm=[names[n % 300] for n in RNG.zipf(1.4, 1500)]))
    rows = pd.DataFrame({"kind": "Fuel", "net": 50.0, "firm": ["Quixotic Ltd", names[5][:3] + names[5][4:]]})
    assert model.predict(rows).tolist() == [0, 1]
    assert model.reasons(rows)[1].endswith(f'(expected "{names[5]}")')


def test_a_new_card_number_is_no_slip_where_known_ones_lie_as_near():
    cards = [f"****{n:04}" for n in RNG.permutation(10_000)[:300]]
    model = quick(ledger(3000).drop(columns="day").assign(card=RNG.choice(cards, 3000)), steps=5)
    new = sorted({card[:-1] + "7" for card in cards[:20]} - set(cards))
    scores = model.decision_function(pd.DataFrame({"kind": "Fuel", "net": 50.0, "card": new}))
    assert scores.max() < model.threshold_


def test_a_new_name_is_read_for_its_meaning_by_the_sentence_model(tiny_base_model, tmp_path):
    trades = {"Travel": "Hotel", "Meals": "Restaurant", "Office": "Stationery", "Fuel": "Petrol Station"}
    table = ledger(900).drop(columns="day")
    owners = ["".join(RNG.choice(list("abdelmnors"), 5)).title() for _ in range(60)]
    table["firm"] = [
        f"{owners[n % 60]} {trades[kind]}" for kind, n in zip(table["kind"], RNG.zipf(1.4, 900), strict=True)
    ]
    text_model = "sentence-transformers/all-MiniLM-L6-v2"
    AnoLLM(base_model=str(tiny_base_model), text_model=text_model, steps=20).fit(table).save(tmp_path)
    model = AnoLLM.load(tmp_path)
    suits, jars = model.explain(
        pd.DataFrame({"kind": "Fuel", "net": 50.0, "firm": ["Diesel Garage", "Pizzeria"]})
    )["firm"]
    assert jars > 1.1 * suits


@pytest.fixture(scope="module")
def habits():
    """Each card mostly buys one kind of thing. Amounts tell nothing."""
    cards = RNG.integers(40, size=2600)
    kinds = np.where(RNG.random(2600) < 0.97, cards % 8, RNG.integers(8, size=2600))
    table = pd.DataFrame(RNG.normal(size=(2600, 4))).add_prefix("n")
    return table.assign(card=[f"card {n}" for n in cards], kind=[f"kind {n}" for n in kinds])


def test_labels_teach_a_mismatch(habits):
    miscoded = habits.assign(kind=habits["kind"].shift(1, fill_value="kind 0"))
    history, rows = habits[:2000], pd.concat([habits[2000:2500], miscoded[2500:]])
    taught = quick(pd.concat([history, miscoded[2000:2020]]), np.arange(2020) >= 2000)
    shares = [
        model.explain(rows[500:])[["card", "kind"]].sum().sum()
        / model.explain(rows[:500]).filter(like="n").drop(columns="kind").sum().sum()
        for model in (quick(history), taught)
    ]
    assert shares[1] > 2 * shares[0]


@pytest.mark.parametrize("seed", range(2))
def test_twenty_meaningless_labels_cost_next_to_nothing(habits, seed):
    rows = habits[2000:].assign(n0=habits["n0"][2000:] + 3 * (np.arange(600) < 100))
    labels = np.random.default_rng(seed).permutation(2000) < 20
    plain, misled = (quick(habits[:2000], y, steps=10).decision_function(rows) for y in (None, labels))
    assert roc_auc_score(np.arange(600) < 100, misled) > roc_auc_score(np.arange(600) < 100, plain) - 0.02


def test_a_code_and_its_name_are_said_once_and_a_year_has_no_comma():
    table = ledger().drop(columns="day").assign(built=RNG.integers(1990, 2020, 800))
    model = quick(table.assign(copy=table["net"]))
    assert ["net", "copy"] in model.scorer_.combiner.twins
    reasons = model.reasons(
        pd.DataFrame({"kind": "Meals", "net": [600.0, 30], "copy": [600.0, 30], "built": [2000, 2099]})
    )
    assert reasons[0].count(" is 600.00") == 1
    assert re.match(r"built is 2099 \(expected \d{4} to \d{4}\)", reasons[1])


def test_on_real_cards_no_reason_puts_a_value_inside_its_own_range(shared_data):
    year = pd.read_parquet(shared_data / "cards" / "year.parquet")
    months = year.pop("statement")
    model = quick(year[months == "2017-10"], steps=60)
    reasons = model.reasons(year[months == "2017-11"][:2000])
    said = reasons.str.extract(r"amount is ([-\d,.]+) \(expected ([-\d,.]+) to ([-\d,.]+)\)").dropna()
    value, low, high = said.apply(lambda texts: texts.str.replace(",", "").astype(float)).to_numpy().T
    assert len(said) > 50 and not np.any((low <= value) & (value <= high))
    assert said.groupby([1, 2]).size().max() < len(said) / 4


@pytest.mark.parametrize("is_a_season", [True, False])
def test_a_season_is_learned_and_a_price_rise_is_not_taken_for_one(is_a_season):
    table = ledger(1000, days=370)
    year = (table["day"] - table["day"][0]).dt.days / 365
    level = 2 + np.cos(2 * np.pi * year) if is_a_season else np.where(year > 0.5, 1.4, 1)
    model = quick(table.assign(net=100 * level * RNG.normal(1, 0.05, 1000)), steps=5)
    amounts = [signal.model for signal in model.scorer_.combiner.signals if isinstance(signal, Amounts)]
    assert any(g.part == "time of year" for each in amounts for g in each.groupings) == is_a_season


def test_numbers_too_small_to_square_are_learned():
    table = ledger(300).assign(p_value=10 ** np.random.default_rng(0).uniform(-250, -200, 300))
    scores = quick(table, steps=5).decision_function(table[:20].assign(net=[1e-310, *table["net"][1:20]]))
    assert np.isfinite(scores).all() and scores.argmax() == 0
