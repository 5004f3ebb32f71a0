import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.profile.cells import Cells
from tests.evidence.tables import Checked, ledger

DAY = pd.Timedelta(days=1)


@pytest.fixture(scope="module")
def checked():
    return Checked(ledger(days=115))  # learned up to the end of March 2025


def april(days=15):
    return ledger(300, days, seed=1).assign(day=lambda rows: rows["day"] + 90 * DAY)


def strays(checked, rows):
    return checked.failures(rows).query("check == 'stray_date'")


def swapped(days):
    return pd.to_datetime(days.dt.strftime("%Y-%d-%m"))


@pytest.mark.parametrize("day", [1, 2, 7, 12])
def test_a_swapped_day_and_month_is_given_the_date_that_was_meant(checked, day):
    rows = april()
    at = rows.index[rows["day"].dt.day == day][:2]
    rows.loc[at, "day"] = swapped(rows["day"][at])
    found = strays(checked, rows)
    assert found["row"].tolist() == at.tolist() and set(found["expected"]) == {f"2025-04-{day:02}"}
    assert found["clause"].str.endswith("swapped: its batch is of 2025-04-01 to 2025-04-15)").all()
    assert checked.checklist.failures(Cells(checked.schema.apply(rows)), context=False).empty


def test_a_month_that_a_spreadsheet_read_in_the_other_order(checked):
    rows = april(30)
    day = rows["day"].dt.day
    rows.loc[day <= 12, "day"] = swapped(rows["day"][day <= 12])
    assert set(day[strays(checked, rows)["row"]]) == set(range(1, 13)) - {4, 5}  # 4 May follows on from April


def test_a_wrong_month_or_year_fails_and_late_rows_pass(checked):
    rows = april()
    rows.loc[:3, "day"] = pd.to_datetime(["2026-04-02", "2025-09-20", "2025-01-17", "2024-11-28"])
    assert strays(checked, rows)["row"].tolist() == [0, 1]


def test_a_later_batch_two_periods_and_a_backfill_pass(checked):
    rows = april()
    for moved in 700, np.where(rows.index < 40, 100, 0), np.where(rows.index < 5, 0, -300):
        assert strays(checked, rows.assign(day=rows["day"] + moved * DAY)).empty


def test_due_dates_that_often_lie_far_ahead_pass():
    table = ledger(days=115)
    checked = Checked(table.assign(due=table["day"] + np.where(table.index % 50, 30, 365) * DAY))
    assert strays(checked, checked.later).empty


def test_next_months_payday_among_this_months_passes():
    table = ledger(days=700)
    checked = Checked(table.assign(day=table["day"].dt.to_period("M").dt.start_time))
    rows = checked.later.assign(day=pd.to_datetime(["2027-03-01"] * 195 + ["2027-04-01"] * 5))
    assert strays(checked, rows).empty
