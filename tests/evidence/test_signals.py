import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.model.expenses import NORMAL, expenses, fuel, quick


def test_a_new_value_counts_where_values_are_few_and_not_where_they_are_many():
    rng = np.random.default_rng(0)
    model = quick(
        NORMAL.assign(shop=[f"shop {n}" for n in rng.zipf(1.3, 3000)]), columns={"shop": "category"}
    )
    assert model.predict(fuel(2, shop=["shop 98765", "shop 1"], kind=["Fuel", "Gambling"])).tolist() == [0, 1]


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


def test_missing_in_an_always_filled_column_is_not_just_a_new_value():
    shops = [f"shop {n}" for n in np.random.default_rng(0).zipf(1.3, 600)]
    model = quick(NORMAL[:600].assign(shop=shops), columns={"shop": "category"})
    new, missing = model.explain(fuel(2, shop=["shop 98765", None]))["shop"]
    assert missing > 2 * new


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
