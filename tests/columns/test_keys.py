"""Roles that only the rest of the table can settle. No column's name gives anything away."""

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema

N = 3000


def roles_of(rows, **given):
    typed, text = (
        {n: c.role for n, c in Schema.draft(f, given).columns.items()} for f in (rows, rows.astype("str"))
    )
    assert typed == text
    return typed


def ledger(seed=0):
    random = np.random.default_rng(seed)
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(random.integers(0, 200, N)), "D")
    rows = {
        "p": days,
        "q": random.choice(["north", "south", "east"], N),
        "r": random.lognormal(4, 1, N).round(2),
    }
    return pd.DataFrame(rows), random


def steps(seed=0):
    """Claims of 3 to 12 steps, a few days apart, so that several claims are open at once."""
    random = np.random.default_rng(seed)
    claim = np.repeat(np.arange(150), random.integers(3, 13, 150))
    step = pd.Series(claim).groupby(claim).cumcount()
    day = pd.Timestamp("2026-01-01") + pd.to_timedelta(2 * claim + 2 * step, "D")
    action = random.choice(["sent", "approved", "paid"], len(claim))
    return pd.DataFrame({"x": claim, "step": step, "day": day, "action": action})


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_that_are_codes_are_categories(seed):
    rows, random = ledger(seed)
    town = random.integers(0, 60, N)
    codes = {
        "narrow": 125_000 + random.integers(0, 130, N),
        "uneven": random.choice(np.arange(3000, 9000), 80)[random.zipf(1.3, N) % 80],
        "few": random.choice([101, 261, 551], N, p=[0.9, 0.07, 0.03]),
        "named": town + 1,
    }
    towns = np.array([f"town {'abcdefgh'[n // 8]}{'abcdefgh'[n % 8]}" for n in range(60)])
    roles = roles_of(rows.assign(**codes, s=towns[town]))
    assert {roles[name] for name in codes} == {"category"}, roles


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_that_are_measured_stay_numbers(seed):
    rows, random = ledger(seed)
    speed = random.normal(1500, 100, N).round().astype(int)
    measures = {
        "speed": speed,
        "pascal": random.normal(101_300, 700, N).round().astype(int),
        "millibar": random.normal(1020, 6, N).round().astype(int),
        "coarse": random.normal(400, 20, N).round().astype(int) * 7,
        "lots": random.choice([100, 250, 500], N),
        "tariff": random.choice([199, 299, 499], N),
        "built": random.choice([1951, 1987, 2003, 2011], N),
        "mostly zero": random.poisson(0.2, N),
        "stars": random.integers(1, 6, N),
    }
    roles = roles_of(rows.assign(**measures, band=np.where(speed > 1500, "fast", "slow")))
    assert {roles[name] for name in measures} == {"number"}, roles


def test_a_table_of_nothing_but_numbers_is_left_alone():
    rows, random = ledger()
    assert set(roles_of(rows[["r"]].assign(x=random.choice([101, 261, 551], N))).values()) == {"number"}


@pytest.mark.parametrize("without", [[], ["day"], ["step"]])
def test_a_number_that_groups_rows_is_an_id(without):
    rows = steps().assign(x=lambda rows: rows["x"] + 70_000).drop(columns=without)
    assert roles_of(rows.sort_values("day") if "day" in rows else rows)["x"] == "id"


def test_a_given_role_is_kept():
    assert roles_of(steps(), x="category")["x"] == "category"


def test_a_file_that_is_sorted_by_party_has_no_document():
    rows, random = ledger()
    rows = rows.assign(x=[f"V{n:03}" for n in random.integers(0, 300, N)]).sort_values("x")
    born = pd.Timestamp("1960-01-01") + pd.to_timedelta(rows["x"].str[1:].astype(int) * 37, "D")
    nth = rows.sort_values("p").groupby("x").cumcount()
    for table in (
        rows,
        rows.drop(columns="p"),
        rows.assign(born=born),
        rows.assign(nth=nth).sort_values(["x", "nth"]),
    ):
        assert roles_of(table)["x"] == "category"


def test_codes_that_come_back_now_and_then_are_a_category():
    rows, random = ledger()
    buyers = np.array([f"B{n:07}" for n in random.integers(0, 6 * N, N)])
    theirs = [str(n)[: 4 + n % 5] for n in random.integers(10**8, 10**9, N // 10)]
    rows = rows.assign(
        x=buyers,
        invoice=buyers,
        split=np.where(np.arange(N) % 20 == 1, np.arange(N) - 1, np.arange(N)).astype(str).astype(object)
        + "K",
        y=[
            f"A{theirs[n]}" if n < len(theirs) else f"A{n ** (1 + n % 4)}"
            for n in random.integers(0, 6 * N, N)
        ],
    )
    roles = roles_of(rows)
    assert [roles[name] for name in ("x", "invoice", "split", "y")] == ["category", "id", "id", "id"]


def test_real_tables(shared_data):
    def roles(name):
        rows = pd.read_parquet(shared_data / f"{name}.parquet")
        return {name: column.role for name, column in Schema.draft(rows[: len(rows) // 2]).columns.items()}

    receipts, claims = roles("business/sap_receipts"), roles("business/travel_claims/history")
    assert [receipts[name] for name in ("LIFNR", "BWART", "MENGE")] == ["category", "category", "number"]
    assert roles("business/sap_orders")["LIFNR"] == roles("business/sap_inventory")["BWART"] == "category"
    assert (claims["case"], claims["BudgetNumber"]) == ("id", "category")
    assert roles("sales/history")["product"] == "category"
