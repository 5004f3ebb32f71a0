"""Real card bills that are made far too large in both of their amount columns, so that the two still agree."""

import pandas as pd
import pytest

from anollm_pipeline import AnoLLM
from tests.findings.purchases import holding

AMOUNTS, MERCHANT = ["BILLING GROSS AMT", "ORIGINAL GROSS AMT"], "MERCHANT NAME"


@pytest.fixture(scope="module")
def months(shared_data):
    """July and August, and November."""
    files = (shared_data / f"cards/months/2017-{month}.xls" for month in ("07", "08", "11"))
    *history, rows = (pd.read_excel(file, engine="calamine") for file in files)
    return pd.concat(history, ignore_index=True), rows


@pytest.fixture(scope="module")
def model(months):
    return AnoLLM("small", steps=150).fit(months[0])


def place(found, row):
    """In the queue, of the first finding that has the row and is about its amount."""
    own = holding(found, row)
    return own.index[own["reason"].str.contains("GROSS AMT is")].min()


def test_fuel_bills_at_a_thousand_times_their_size_lead_the_findings(model, months):
    rows = months[1].copy()
    is_fuel = (rows["TRANS CAC DESC 1"] == "Vehicle Fuel") & rows[AMOUNTS[0]].between(40, 90)
    bills = rows[is_fuel].drop_duplicates(MERCHANT).drop_duplicates("CARD NUMBER").index[:3]
    rows.loc[bills, AMOUNTS] = 68_110.00
    found = model.findings(rows)
    assert [place(found, bill) < 5 for bill in bills] == [True] * 3


def test_one_bill_at_ten_times_its_vendors_largest_is_near_the_top(model, months):
    history, rows = months[0], months[1].copy()
    vendor = history[MERCHANT].mode()[0]  # a hotel chain, whose bills are among the largest anyway
    bill = rows.index[rows[MERCHANT] == vendor][0]
    rows.loc[bill, AMOUNTS] = 10 * history.loc[history[MERCHANT] == vendor, AMOUNTS[0]].max()
    assert place(model.findings(rows), bill) < 5
