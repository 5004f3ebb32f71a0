import uuid

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.evidence.suspects import faults_in
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import ModelSettings
from tests.evidence.tables import Checked, ledger

RNG = np.random.default_rng(2)
CODED = ledger().assign(
    mail=[
        f"{RNG.choice(['ann', 'bo.li', 'cy_x', 'di-ng'])}{n}@example.org"
        for n in RNG.integers(10**6, size=800)
    ],
    vendor=[f"V{n:05}" for n in RNG.zipf(1.3, 800) % 9000],
    token=[str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(800)],
    number=[f"INV-{n}" for n in range(9350, 10150)],
)


@pytest.fixture(scope="module")
def checked():
    return Checked(CODED)


def test_new_codes_pass_and_a_counter_may_gain_a_digit(checked):
    assert checked.passes_later_rows()


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("mail", "no address"),
        ("mail", "ann1example.org"),
        ("vendor", "V12"),
        ("vendor", "00012V"),
        ("token", "1234"),
        ("number", "9999"),
    ],
)
def test_a_cell_of_another_shape_fails(checked, column, cell):
    [sentence] = checked.says(**{column: cell})
    assert sentence.startswith(f'{column} is "{cell}" (expected one written like "')


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "1.2E+11"])
def test_a_spreadsheets_error_is_named(checked, cell):
    assert checked.says(vendor=cell) == [f'vendor is "{cell}" (expected a value, not a spreadsheet\'s error)']


@pytest.mark.parametrize("column", ["mail", "vendor", "net", "day"])
def test_a_blank_where_there_never_was_one(checked, column):
    assert checked.says(**{column: None}) == [f"{column} is missing (expected a value)"]


def test_an_ignored_column_stays_ignored_and_rows_may_lack_an_id(checked):
    assert not Checked(CODED, mail="ignore").says(mail="#REF!")
    assert checked.failures(checked.later.drop(columns="mail")).empty


def test_another_currency_sign_fails_and_none_does_not():
    checked = Checked(ledger().assign(net=lambda table: "£" + table["net"].astype(str)))
    assert checked.says(net="$45.00") == ["net is in $ (expected £)"]
    assert not checked.says(net="45.00")


def test_a_misspelt_category_is_given_the_word_that_was_meant(checked):
    assert checked.says(kind="Offic") == ['kind is "Offic" (expected "Office")']


@pytest.mark.parametrize("date", ["0026-02-03", "1926-02-03", "2062-02-03", "1970-01-01", "9999-12-31"])
def test_an_impossible_date_fails(date):
    [sentence] = Checked(ledger().astype({"day": str})).says(day=date)
    assert sentence.startswith(f"day is {date} (expected a ")


def test_a_placeholder_that_the_history_uses_is_no_fault():
    table = ledger().astype({"day": str})
    assert not Checked(table.assign(until=table["day"].where(table.index % 3 == 0, "9999-12-31"))).says(
        until="9999-12-31"
    )


PERIODS = {
    "fiscal year": lambda day: day.dt.strftime("FY%y"),
    "year": lambda day: day.dt.year,
    "split year": lambda day: day.dt.strftime("%Y/") + (day.dt.year - 1999).astype(str),
    "period": lambda day: day.dt.year * 100 + day.dt.month,
    "month": lambda day: day.dt.month_name(),
    "month as a letter": lambda day: day.dt.month.map(dict(enumerate("ABCDEFGHIJKL", start=1))),
    "quarter": lambda day: "Q" + day.dt.quarter.astype(str),
    "week": lambda day: day.dt.isocalendar().week.astype(int),
    "total so far": lambda day: pd.Series(RNG.uniform(1, 90, len(day))).cumsum().round(2),
}


@pytest.mark.parametrize("name", PERIODS)
def test_a_column_that_follows_the_calendar_or_only_grows_flags_no_later_period(name):
    table = ledger(days=240)
    table["day"] += pd.Timedelta(days=181)
    checked = Checked(table.assign(x=PERIODS[name](table["day"])))
    assert list(checked.checklist.drifting) == ["x"] or "x" not in checked.schema.features
    assert checked.passes_later_rows()


def test_a_reading_that_grows_for_each_vehicle_is_not_learned():
    table = ledger().assign(van=RNG.choice(list("abcdef"), 800))
    table["km"] = table["van"].map(ord) % 6 * 50_000 + table.groupby("van")["net"].cumsum().round()
    assert list(Checked(table).checklist.drifting) == ["km"]


def test_a_month_that_disagrees_with_its_date_fails():
    checked = Checked(ledger().assign(month=lambda table: table["day"].dt.month_name()))
    assert checked.says(day=pd.Timestamp("2026-01-09"), month="May") == [
        'month is "May" (expected January, the month of day)'
    ]


@pytest.mark.parametrize("name", ["iforest", "knn"])
def test_every_detector_has_the_same_checks(name):
    table = CODED.assign(year=CODED["day"].dt.strftime("FY%y"))
    detector = make_detector(ModelSettings(detector=name)).fit(table[:600])
    scores = detector.assess(table[-2:].assign(vendor=["V00001", "#REF!"])).scores
    assert scores["anomaly_flag"].tolist() == [False, True]
    assert scores["anomaly_reason"].iloc[1].startswith('vendor is "#REF!"')


def test_slipped_points_in_the_history_are_reported_and_hide_none_like_them():
    table = ledger(1200).drop(columns="day")
    history, rows = table[:1000].copy(), table[1000:].copy()
    history.loc[::20, "net"] *= 100
    rows.loc[::10, "net"] *= 100
    detector = make_detector(ModelSettings(detector="knn")).fit(history)
    assert detector.suspects_["row"].tolist() == list(range(0, 1000, 20))
    assert detector.suspects_["reason"].str.endswith("(about 100 times too large)").all()
    assert detector.predict(rows)[::10].all()


def test_a_dear_kind_of_row_is_no_slipped_point():
    table = ledger()
    table.loc[::20, ["kind", "net"]] = table[::20].assign(kind="Rent", net=lambda rows: rows["net"] * 100)
    assert make_detector(ModelSettings(detector="knn")).fit(table).suspects_.empty


def readings(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        rng.normal([20, 50, 7], [2, 5, 1], (count, 3)).round(2), columns=["heat", "damp", "wind"]
    )


def test_a_group_far_from_the_rest_of_the_history_is_reported_and_hides_none_like_it():
    history, rows = readings(1000), readings(200, seed=1)
    for table in history, rows:
        table.loc[::20, "heat"] = (table["heat"] * 1.8 + 32).round(2)
    detector = make_detector(ModelSettings(detector="knn")).fit(history)
    assert detector.suspects_["row"].tolist() == list(range(0, 1000, 20))
    assert detector.suspects_["reason"].str.fullmatch(r"heat is [\d.]+ \(far above most rows\)").all()
    assert detector.predict(rows)[::20].all()


@pytest.mark.parametrize("seed", range(5))
def test_long_tails_refunds_and_unused_columns_are_no_faults_in_the_history(seed):
    rng = np.random.default_rng(seed)
    net = rng.lognormal(4, 1.5, 2000) * rng.choice([1, -1], 2000, p=[0.96, 0.04])
    table = pd.DataFrame({"net": net, "discount": rng.uniform(5, 20, 2000) * (rng.random(2000) < 0.05)})
    assert make_detector(ModelSettings(detector="knn")).fit(table.round(2)).suspects_.empty


@pytest.mark.parametrize("seed", range(8))
def test_the_smallest_size_of_order_is_no_outlying_group(seed):
    rng = np.random.default_rng(seed)
    items = rng.integers(1, 9, 250)
    table = pd.DataFrame(items[:, None] * [1, 20, 0.5] + rng.normal(0, [0, 8, 0.2], (250, 3))).round(2)
    assert make_detector(ModelSettings(detector="knn")).fit(table).suspects_.empty


@pytest.mark.parametrize(("opens", "odd", "said"), [(8, 2, "08:00 to 17:59"), (20, 13, "20:00 to 05:59")])
def test_an_hour_that_a_long_history_never_had_fails(opens, odd, said):
    table = ledger(1600)
    minutes = 60 * opens + np.random.default_rng(0).integers(600, size=1600)
    checked = Checked(table.assign(day=table["day"] + pd.to_timedelta(minutes, "min")))
    day = checked.later["day"][0].normalize()
    assert checked.passes_later_rows()
    assert checked.says(day=day + pd.Timedelta(hours=odd, minutes=5)) == [
        f"day is {odd:02}:05 (expected {said})"
    ]
    assert checked.says(day=day + pd.Timedelta(hours=opens - 0.5)) == checked.says(day=day) == []


COUNTERS = {
    "before its year": [f"{n}/2025" for n in range(301, 1101)],
    "in steps": [f"INV{70_000 + 45 * n}" for n in range(800)],
    "after its month": [f"2025-{1 + n // 70}-{n:04}" for n in range(800)],
}


@pytest.mark.parametrize("name", COUNTERS)
def test_any_counter_may_gain_a_digit_but_not_many(name):
    checked = Checked(ledger().assign(number=COUNTERS[name]), number="id")
    assert checked.passes_later_rows() and checked.says(number=COUNTERS[name][0] + "12345")


def test_a_salary_or_a_fee_that_rises_now_and_then_is_still_learned():
    table = ledger(days=900).assign(person=RNG.integers(40, size=800))
    table["salary"] = (2000 + 50 * table["person"]) * 1.03 ** (table["day"].dt.year - 2025)
    table = table.assign(person="P" + table["person"].astype(str), fee=np.where(table.index < 300, 20, 25))
    assert not Checked(table).checklist.drifting


def test_a_rare_habit_a_new_supplier_and_another_way_to_number_weeks_pass():
    table = ledger(2000, days=480).assign(
        mail=[f"u{n}@x.{'co.uk' if n % 50 == 0 else 'org'}" for n in range(2000)],
        firm=RNG.choice([f"{letter * 5} Ltd" for letter in "abcdefghijklmnopqrstuvwx"], 2000),
    )
    table["day"] -= pd.Timedelta(days=366)
    checked = Checked(table.assign(week=table["day"].dt.strftime("%W").astype(int)))
    assert checked.passes_later_rows() and not checked.says(firm="Northgate Ltd")


def test_a_sign_on_a_few_numbers_fails_where_the_history_had_none(checked):
    rows = checked.later.astype({"net": str})
    assert checked.failures(rows.assign(net="$" + rows["net"])).empty
    rows.loc[3, "net"] = "$45.00"
    assert checked.failures(rows)["clause"].tolist() == ["net is in $ (expected no sign)"]


def test_a_months_end_or_a_bulk_order_is_no_slipped_point():
    table = ledger(1500).assign(qty=RNG.choice([1, 2, 100], 1500, p=[0.5, 0.45, 0.05]))
    at_end = table["day"].dt.days_in_month - table["day"].dt.day < 3
    for net in (table["net"] * table["qty"], table["net"] * np.where(at_end, 100, 1)):
        assert make_detector(ModelSettings(detector="knn")).fit(table.assign(net=net)).suspects_.empty


def test_the_only_feature_beside_an_id_is_learned_even_if_it_names_months():
    table = pd.DataFrame({"id": [f"E{n:04}" for n in range(60)], "month": ["May", "June"] * 30})
    detector = make_detector(ModelSettings(detector="knn"), {"id": "id"}).fit(table)
    assert detector.learned_roles == {"month": "category"}


def test_a_category_after_many_numbers_still_accounts_for_large_amounts():
    table = ledger(600).drop(columns="day")
    is_rent = table.index % 20 == 0
    flags = pd.DataFrame(np.random.default_rng(0).integers(2, size=(600, 30))).add_prefix("flag_")
    table = flags.assign(
        net=table["net"] * np.where(is_rent, 1000, 1), kind=table["kind"].mask(is_rent, "Rent")
    )
    schema = Schema.draft(table)
    cells, uncleared = Cells(schema.apply(table)), np.zeros(600, dtype=bool)
    assert faults_in(cells, schema.features, uncleared).empty
    without_kind = {name: role for name, role in schema.features.items() if name != "kind"}
    assert len(faults_in(cells, without_kind, uncleared)) >= is_rent.sum() / 2


@pytest.mark.parametrize(
    ("known", "new", "slip"),
    [
        ([f"card {n}" for n in range(40)], "card 40", "crad 7"),
        ([f"T-{n}-north" for n in range(18)], "T-118-north", "T-7-norht"),
        ([f"team {letter}" for letter in "ABCDEFGHIJKLMNOPQR"], "team S", "taem H"),
    ],
)
def test_the_next_of_a_series_is_new_and_not_misspelt(known, new, slip):
    checked = Checked(ledger(2000).assign(x=np.random.default_rng(0).choice(known, 2000)))
    assert checked.says(x=new) == []
    assert checked.says(x=slip) == [f'x is "{slip}" (expected "{known[7]}")']
