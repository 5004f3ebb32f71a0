import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def frame(cells, **others):
    return pd.DataFrame({"x": cells, **others})


def read(cells, training=("1.5",), **options):
    schema = Schema.draft(frame(list(training)), {"x": "number"}, **options)
    return schema.apply(frame(cells)).values["x"].tolist()


SPELLINGS = {
    "1,234.50": 1234.5,
    "£1,234.50": 1234.5,
    "(12.00)": -12,
    "12.00-": -12,
    " 12 ": 12,
    "12%": 0.12,
    "7 %": 0.07,
    "-$5": -5,
    "$(5.25)": -5.25,
    "−3": -3,
    "+4": 4,
    "1.234,50 €": 1234.5,
    "1\u202f234,5": 1234.5,
    "CHF 1'234.50": 1234.5,
    "1,23,456.00": 123456,
    "1,234,567": 1234567,
    "1.234.567": 1234567,
    "0,125": 0.125,
    "1E5": 1e5,
    "1,5E-3": 0.0015,
    ".5": 0.5,
    "12,-": 12,
    "Fr. 1'200.–": 1200,
    " $-   ": 0,
    "784 750 Ft": 784750,
    "9 812,50 руб.": 9812.5,
    "３２.５": 32.5,
}


@pytest.mark.parametrize("mark", ".,")
def test_spellings_that_have_one_reading_need_no_mark(mark):
    assert read(list(SPELLINGS), decimal=mark) == list(SPELLINGS.values())


def test_what_is_no_finite_number_is_kept_as_text():
    bad = [
        "abc",
        "inf",
        "-Infinity",
        "1e999",
        "0x1F",
        "1,2,3",
        "12 34",
        "--5",
        "(5",
        "None",
        "#DIV/0!",
        "5 kg",
    ]
    missing = [None, "", "  ", "NA", "n/a", "NULL", "NaN"]
    typed = Schema.draft(frame([1.5])).apply(frame([*missing, *bad, "2"]))
    assert typed.values["x"].isna().tolist() == [True] * (len(missing) + len(bad)) + [False]
    assert typed.unreadable["x"].to_dict() == dict(enumerate(bad, len(missing)))


@quick
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " "), (",", "\xa0")]),
    st.sampled_from(["{}", "£{}", "{} €", "USD {}", " {} "]),
    st.sampled_from(["-{}", "({})", "{}-"]),
    st.sampled_from(".,"),
)
def test_money_reads_back_in_any_notation_under_either_mark(cents, marks, currency, negative, settled):
    def write(amount):
        digits = f"{abs(amount) // 100:,}".replace(",", marks[1]) + f"{marks[0]}{abs(amount) % 100:02}"
        return (negative if amount < 0 else "{}").format(currency.format(digits))

    assert read([write(amount) for amount in cents], decimal=settled) == [amount / 100 for amount in cents]


@quick
@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers(1, 999_999).map(lambda n: n / 1000))
def test_a_number_among_strings_is_not_misread_under_a_decimal_comma(number):
    assert read(pd.Series([number, "abc"], dtype=object), decimal=",")[0] == number


@quick
@given(st.lists(st.text("0123456789.,-+()%$eE '−٣²") | st.text(), min_size=1, max_size=6))
def test_any_text_is_a_finite_number_or_missing_or_reported(cells):
    typed = Schema.draft(frame([1.5])).apply(frame(cells))
    assert not np.isinf(typed.values["x"]).any()
    for position, text in typed.unreadable.get("x", {}).items():
        assert text == cells[position] and np.isnan(typed.values["x"][position])


def test_training_settles_the_mark():
    assert read(["12.500"], training=["1,5", "2.000"]) == [12500]
    assert read(["12.500"], training=["1.5", "2.000"]) == [12.5]
    assert read(["1,234"], training=["1,5"]) == [1.234]
    assert read(["12.500"], training=["12.500", "850", "1.200"]) == [12500]


def test_one_cell_among_the_training_rows_settles_nothing():
    training = ["1.459"] * 3000 + ["1,5"]
    assert read(["1.459"], training) == [1.459]
    with pytest.raises(UserError, match="Set decimal"):
        read([], training, usual_decimal=None)
    rows = frame(training[:-1], qty=["2"] * 2999 + ["2,5"])
    assert set(Schema.draft(rows).apply(rows).values["x"]) == {1.459}


def test_a_column_follows_the_other_columns_mark():
    rows = frame(["12.500", "1.250"], other=["1,5", "2,25"])
    assert Schema.draft(rows, usual_decimal=None).apply(rows).values["x"].tolist() == [12500, 1250]


def test_a_mark_that_nothing_shows_is_asked_for():
    with pytest.raises(UserError, match=r'"x".*Set decimal'):
        read([], training=["12.500", "1.250"], usual_decimal=None)
    assert read(["12.500"], training=["12.500", "1.250"], usual_decimal=None, decimal=",") == [12500]


def test_a_file_in_the_other_notation_is_read_its_own_way():
    assert read(["12.500", "13,50", "7,25"]) == [12500, 13.5, 7.25]
    assert read(["1.459", "13.50"], training=["1,5"]) == [1.459, 13.5]


def test_a_setting_holds_against_a_whole_file():
    assert read(["1.459"] + ["13,50"] * 50, decimal=".")[:2] == [1.459, 13.5]
    assert read(["1.459"] + ["13.50"] * 50, decimal=",")[:2] == [1459, 13.5]


@pytest.mark.parametrize("decimal", [None, "."])
@pytest.mark.parametrize("others", ["2", None])
def test_a_stray_comma_in_another_column_is_one_unreadable_cell(decimal, others):
    schema = Schema.draft(frame(["1.459"] * 20, qty="2"), decimal=decimal)
    typed = schema.apply(frame(["1.459"] * 3000, qty=[others] * 2999 + ["2,5"]))
    assert set(typed.values["x"]) == {1.459}
    assert {name: cells.to_dict() for name, cells in typed.unreadable.items()} == {"qty": {2999: "2,5"}}


def test_a_part_of_a_file_is_read_in_the_whole_files_notation():
    schema, rows = Schema.draft(frame([1.5])), frame(["13,50"] * 50 + ["1.200"] * 50)
    assert set(schema.apply(rows[50:], schema.notation(rows)).values["x"]) == {1200}


def test_one_slip_does_not_turn_a_file_around():
    assert read(["1.450"] * 20 + ["1,5"])[0] == 1.45
    assert read(["1.450"] * 20 + ["2"])[0] == 1.45
    assert read(["1.459"] * 80 + ["2"] * 20 + ["1.450"])[0] == 1.459


def test_times_of_day_are_hours_and_show_as_typed():
    rows = frame(["14:30", "2:15 AM", "12:00 am", "09:00:36"])
    schema = Schema.draft(rows)
    assert schema.apply(rows).values["x"].tolist() == [14.5, 2.25, 0, 9.01]
    assert schema.columns["x"].sql_type == "VARCHAR"


def test_the_columns_unit_is_read_past_and_another_is_reported():
    typed = Schema.draft(frame(["1,5 kg", "2 kg"]), {"x": "number"}).apply(frame(["1.250kg", "3", "3 lb"]))
    assert typed.values["x"][:2].tolist() == [1250, 3]
    assert typed.unreadable["x"].to_dict() == {2: "3 lb"}
