import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.evidence.checks.balances import Balance, find_balances
from anollm_pipeline.profile.cells import Cells
from tests.evidence.tables import Checked, ledger

RNG = np.random.default_rng(1)
BASE = ledger().assign(
    qty=RNG.integers(1, 13, 800),
    off=RNG.choice([0, 0.05, 0.1, 0.25], 800),
    post=RNG.uniform(2, 30, 800).round(2),
    tip=RNG.uniform(0, 9, 800).round(2),
    toll=np.where(RNG.random(800) < 0.2, 5.76, 0),
)
FORMULAS = {
    "net + post": lambda t: t.net + t.post,
    "net × qty": lambda t: t.net * t.qty,
    "net × (1 - off)": lambda t: t.net * (1 - t.off),
    "net × qty × (1 - off)": lambda t: t.net * t.qty * (1 - t.off),
    "net × qty + post": lambda t: t.net * t.qty + t.post,
    "net + post + tip + toll": lambda t: t.net + t.post + t.tip + t.toll,
    "0.175 × net": lambda t: 0.175 * t.net,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_is_found_in_a_history_that_breaks_it_now_and_then(formula):
    table = BASE.assign(total=FORMULAS[formula](BASE).round(2))
    table.loc[5:590:70, "total"] += 40
    checked = Checked(table)
    assert checked.passes_later_rows()
    [sentence] = checked.says(total=checked.later["total"][0] + 0.75)
    assert sentence.startswith("total is ") and f"(expected {formula} = " in sentence


def test_the_reason_shows_the_arithmetic_and_blames_the_cell_in_the_broken_formulas():
    tax = (BASE["net"] * 0.2).round(2)
    checked = Checked(ledger().assign(tax=tax, gross=BASE["net"] + tax))
    assert checked.says(net=100.0, tax=20.0, gross=140.0) == [
        "gross is 140.00 (expected net + tax = 100.00 + 20.00 = 120.00)"
    ]
    assert checked.says(net=100.0, tax=2.0, gross=120.0) == [
        "tax is 2.00 (expected 0.2 × net = 0.2 × 100.00 = 20.00)"
    ]


def test_an_operand_is_blamed_if_it_is_the_odd_one():
    checked = Checked(BASE[["net", "qty"]].assign(total=(BASE["net"] * BASE["qty"]).round(2)))
    assert checked.says(net=0.0, qty=2, total=80.0) == [
        "net is 0.00 (total is 80.00, but net × qty = 0.00 × 2 = 0.00)"
    ]


def test_a_formula_leaves_out_the_few_rows_of_a_kind_that_never_keeps_it():
    table = ledger(3000).assign(currency="GBP", billed=lambda rows: rows["net"])
    table.loc[::300, ["currency", "billed"]] = table[::300].assign(
        currency="USD", billed=lambda t: t.net * 0.77
    )
    checked = Checked(table)
    assert checked.says(currency="USD", net=100.0, billed=77.0) == []
    assert len(checked.says(currency="GBP", net=100.0, billed=77.0)) == 1


def test_each_category_may_have_its_own_rate():
    rates = BASE["kind"].map({"Travel": 0, "Meals": 0.05, "Office": 0.2, "Fuel": 0.2})
    checked = Checked(ledger().assign(tax=(BASE["net"] * rates).round(2)))
    assert checked.passes_later_rows()
    assert checked.says(kind="Meals", net=100.0, tax=20.0) == [
        'tax is 20.00 (expected 0.05 × net = 0.05 × 100.00 = 5.00 where kind is "Meals")'
    ]


def test_a_price_that_was_rounded_after_the_total_was_worked_out_is_no_fault():
    exact = BASE["net"] + RNG.uniform(-0.005, 0.005, 800)
    checked = Checked(BASE[["net", "qty"]].assign(total=(exact * BASE["qty"]).round(2)))
    assert checked.passes_later_rows() and checked.says(net=10.0, qty=10, total=101.0)


@pytest.mark.parametrize("seed", range(4))
def test_no_formula_is_found_among_unrelated_numbers(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.lognormal(1, 1, (400, 8)).round(seed % 3) * (rng.random((400, 8)) > 0.3 * (seed % 2))
    checklist = Checked(pd.DataFrame(numbers, columns=list("abcdefgh"))).checklist
    assert "arithmetic" not in {check.kind for check in checklist.checks}


def test_a_sum_is_found_in_a_wide_table():
    table = pd.DataFrame(RNG.lognormal(3, 1, (400, 120)).round(2)).add_prefix("n")
    assert (
        Checked(table.assign(n7=table["n30"] + table["n99"]))
        .says(n7=1.0)[0]
        .startswith("n7 is 1.00 (expected n")
    )


def test_a_category_fixes_a_value_or_a_sign():
    fee = BASE["kind"].map({"Travel": 9.5, "Meals": 0, "Office": 2.5, "Fuel": 2.5})
    checked = Checked(ledger().assign(fee=fee, net=BASE["net"] * np.where(BASE["kind"] == "Meals", -1, 1)))
    assert checked.passes_later_rows()
    assert checked.says(kind="Fuel", net=-40.0, fee=9.5) == [
        'net is -40.00 (expected a positive number where kind is "Fuel")',
        'fee is 9.50 (expected 2.50 where kind is "Fuel")',
    ]


@pytest.mark.parametrize("empty", [0, np.nan])
def test_one_of_two_columns_is_filled(empty):
    out = RNG.random(800) < 0.7
    checked = Checked(
        pd.DataFrame({"debit": BASE["net"].where(out, empty), "credit": BASE["net"].mask(out, empty)})
    )
    assert checked.passes_later_rows()
    assert checked.says(debit=5.5, credit=5.5) == ["credit is 5.50 (expected none, as debit is filled)"]
    assert len(checked.says(debit=empty, credit=empty)) == 1


@pytest.mark.parametrize("accounts", [["one"], ["north", "south", "east"]])
def test_a_wrong_balance_is_one_failure_in_any_order_of_rows(accounts):
    table = ledger(days=3000).assign(account=RNG.choice(accounts, 800))
    table["net"] *= RNG.choice([-1, 1], 800)
    table["balance"] = (9000 + table.groupby("account")["net"].cumsum()).round(2)
    checked = Checked(table)
    assert checked.passes_later_rows() and "balance" in checked.checklist.drifting
    rows = checked.later.copy()
    rows.loc[50, "balance"] += 900
    [sentence] = checked.failures(rows)["clause"]
    assert sentence.endswith(f" = {checked.later['balance'][50]:,.2f})")
    shuffled = rows.sample(frac=1, random_state=0)
    assert shuffled.index[checked.failures(shuffled)["row"]].tolist() == [50]


def test_a_total_may_start_again_each_month_and_an_opening_balance_is_not_tested_backwards():
    table = ledger()
    so_far = table.groupby(table["day"].dt.to_period("M"))["net"].cumsum().round(2)
    assert Checked(table.assign(so_far=so_far)).passes_later_rows()
    closing = (9000 + table["net"].cumsum()).round(2)
    checked = Checked(table.assign(opening=(closing - table["net"]).round(2), closing=closing))
    rows = checked.later.copy()
    rows.loc[50, "opening"] += 900
    assert set(checked.failures(rows)["row"]) == {50}


def test_a_wide_table_tries_few_balances_on_every_row_and_finds_its_one(monkeypatch):
    random = np.random.default_rng(0)
    amounts = {f"a{n}": random.lognormal(3, 0.5, 1000).round(2) for n in range(30)}
    table = pd.DataFrame(amounts | {f"c{n}": random.choice(list("abcde"), 1000) for n in range(30)})
    table["balance"] = (900 + table.groupby("c17")["a11"].cumsum()).round(2)
    schema, tried, holds = Schema.draft(table), [], Balance._holds
    monkeypatch.setattr(Balance, "_holds", lambda check, rows: tried.append(check) or holds(check, rows))
    [found] = find_balances(Cells(schema.apply(table)), schema.features)
    assert (found.column, found.moves, found.account) == ("balance", {"a11": 1}, "c17")
    assert len(tried) < 30
