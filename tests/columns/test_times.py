from datetime import UTC, date, datetime, timedelta, timezone

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.columns.times import read_offsets, read_times
from anollm_pipeline.errors import UserError

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
moments = st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1))


def typed(cells, training=("2026-01-31",), **options):
    schema = Schema.draft(pd.DataFrame({"x": list(training)}), {"x": "time"}, **options)
    return schema.apply(pd.DataFrame({"x": cells}))


def read(cells, *training, **options):
    return typed(cells, *training, **options).values["x"].tolist()


def test_spellings_of_one_day():
    cells = [
        "2026-02-03",
        "2026/2/3",
        "3 Feb 2026",
        "03-FEB-26",
        "Tuesday, February 3rd, 2026",
        "3 févr. 2026",
    ]
    cells += ["3. Februar 2026", "2026年2月3日", "20260203", " 2026-02-03T00:00:00Z ", "46056", "1770076800"]
    cells += ["03FEB2026", "3feb26", "2026FEB03", "03FEB2026:00:00:00"]
    assert read(cells) == [datetime(2026, 2, 3)] * len(cells)


@pytest.mark.parametrize("spelling", ["%d%b%Y", "%d%b%y", "%d%m%Y", "%m%d%Y", "%Y%m%d"])
def test_dates_that_run_together_are_times(spelling):
    days = pd.Series(pd.date_range("2026-01-05", periods=70))
    written = days.dt.strftime(spelling).str.upper()
    for cells in [written, written.astype(int)] if written.str.isdigit().all() else [written]:
        rows = pd.DataFrame({"x": cells, "y": 1.5})
        assert Schema.draft(rows[:45]).apply(rows[45:]).values["x"].tolist() == days[45:].tolist()


@pytest.mark.parametrize("spelling", ["%m/%d", "%d/%m", "%d.%m.", "%d %b", "%d%b", "%B %d", "%a %d %b %H:%M"])
def test_dates_with_no_year_are_left_out_and_cannot_be_the_time(spelling):
    rows = pd.DataFrame({"x": pd.date_range("2025-12-10", periods=45).strftime(spelling), "y": 1.5})
    column = Schema.draft(rows).columns["x"]
    assert column.role == "ignore" and "no year" in column.why
    with pytest.raises(UserError, match=r'"x" has dates with no year'):
        Schema.draft(rows, {"x": "time"})


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n}/{of}" for of in (2, 4, 8, 16) for n in range(1, of, 2)],
        [f"{month:02}/{year}" for month in range(1, 13) for year in range(26, 32)],
        [f"{home}-{away}" for home in range(6) for away in range(6)],
        [f"{n}.{m:02}" for n in range(1, 29) for m in (1, 2)],
        [str(1_012_001 + n) for n in range(60)],
    ],
)
def test_sizes_expiries_scores_and_codes_are_no_dates(cells):
    assert Schema.draft(pd.DataFrame({"x": cells * 5})).columns["x"].role in ("category", "number")


def test_spellings_of_one_time():
    cells = ["2026-02-03 14:30:00 CET", "Feb 3, 2026 2:30:00 PM PST", "Tue Feb  3 14:30:00 2026"]
    cells += ["03.02.2026. 14:30", "2026. 02. 03. 14:30", "2026년 2월 3일 14:30", "03/02/2026 2:30 p. m."]
    cells += ["03.02.2026 14:30 Uhr", "Tue Feb 03 2026 14:30:00 GMT+0100 (Central European Standard Time)"]
    assert read(cells, ["31/01/2026"]) == [datetime(2026, 2, 3, 14, 30)] * len(cells)


def test_what_is_no_time_is_kept_as_text():
    bad = ["2026-02-30", "31/04/2026", "2026-13-01", "2026-01-01 25:00", "soon", "12"]
    result = typed([*bad, "", "NULL", "0000-00-00", "2026-01-01"])
    assert result.unreadable["x"].to_dict() == dict(enumerate(bad))
    assert result.values["x"].notna().sum() == 1


@quick
@given(
    st.lists(moments, min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%Y-%m-%d", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.%f"]),
)
def test_times_read_back_in_the_order_that_training_settled(times, day, clock):
    times = times if "%f" in clock else [time.replace(microsecond=0) for time in times]
    assert read([time.strftime(day + clock) for time in times], [date(2026, 1, 31).strftime(day)]) == times


@quick
@given(moments, st.integers(-12 * 4, 14 * 4), st.booleans())
def test_a_time_is_on_its_own_clock_and_its_offset_gives_utc(moment, quarters, among_others):
    local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=15 * quarters)))
    for rows in typed([local.isoformat(), *["soon"] * among_others]), typed(pd.Series([local])):
        assert (rows.values["x"][0], rows.in_utc()["x"][0]) == (local.replace(tzinfo=None), moment)


def test_nine_o_clock_is_nine_whatever_the_offsets_of_the_history():
    june = pd.date_range("2026-06-01 09:00", periods=30, tz="Africa/Johannesburg").astype("str")
    cells = [
        "2026-11-02T09:00+02:00",
        "2026-11-02 09:00:00-0530",
        "2 Nov 2026 9:00 AM GMT+1",
        "2026-11-02 09:00",
    ]
    cells += ["Mon Nov 02 09:00:00 +0100 2026", "20261102T090000Z", "2026-11-02 09:00:00 +01:00 CET"]
    rows = typed(cells, june)
    assert rows.values["x"].tolist() == [datetime(2026, 11, 2, 9)] * len(cells)
    assert rows.offsets["x"].to_dict() == {0: 120, 1: -330, 2: 60, 4: 60, 5: 0, 6: 60}
    assert rows.take([3, 1]).in_utc()["x"].tolist() == [
        datetime(2026, 11, 2, 9),
        datetime(2026, 11, 2, 14, 30),
    ]


def test_an_offset_under_a_format_and_at_the_end_of_the_calendar():
    rows = typed(["02112026 09:00+0200", "31129999 23:59-0500"], date_format="%d%m%Y %H:%M%z")
    assert rows.values["x"][0] == datetime(2026, 11, 2, 9)
    assert [time.year for time in rows.in_utc()["x"]] == [2026, 9999]


@pytest.mark.parametrize("amount", ["52,000.00", "52000", "£52000", "1770076800"])
def test_an_amount_among_dates_is_unreadable(amount):
    assert typed(["2026-01-05"] * 30 + [amount]).unreadable["x"].to_dict() == {30: amount}


@quick
@given(st.lists(st.text("0123456789/-.: TZ+janpm") | st.text(), min_size=1, max_size=5))
def test_any_text_is_a_time_or_missing_or_reported(cells):
    result = typed(cells, ["31/01/2026"])
    assert result.values["x"].dtype == "datetime64[us]"
    for position, text in result.unreadable.get("x", {}).items():
        assert text == cells[position] and pd.isna(result.values["x"][position])


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p"])
def test_many_times_read_as_a_few_do(spelling):
    times = pd.date_range("2026-01-01", periods=1500, freq="4001s")
    cells = [*times.strftime(spelling), None]
    assert read(cells, cells)[:-1] == list(times)


def test_swappable_dates_take_the_order_that_training_settled():
    assert read(["01/02/2026"], ["25/01/2026", "03/04/2026"]) == [datetime(2026, 2, 1)]
    assert read(["01/02/26"], ["01/25/26", "03/04/26"]) == [datetime(2026, 1, 2)]
    assert read(["26-03-04"], ["26-01-02", "26-01-15", "26-02-27"]) == [datetime(2026, 3, 4)]


def test_swappable_dates_that_nothing_settles_name_the_column_and_the_setting():
    swappable = ["01/02/2026", "03/04/2026"]
    with pytest.raises(UserError, match=r'"x".*date_format'):
        read([], swappable)
    with pytest.raises(UserError, match=r'"x".*date_format'):
        read(swappable, ["2026-01-31"])
    assert read(swappable, swappable, date_format="%m/%d/%Y") == [datetime(2026, 1, 2), datetime(2026, 3, 4)]


def test_a_column_follows_the_other_columns_order():
    rows = pd.DataFrame({"sent": ["01/02/2026"], "paid": ["02/25/2026"]})
    assert Schema.draft(rows).apply(rows).values["sent"][0] == datetime(2026, 1, 2)


def test_a_file_in_the_other_order_is_read_its_own_way():
    assert read(["02/01/2026", "02/25/2026"], ["25/01/2026"])[0] == datetime(2026, 2, 1)


def test_one_slip_does_not_turn_a_file_around():
    result = typed(["02/01/2026"] * 30 + ["01/25/2026"], ["25/01/2026"])
    assert result.values["x"][0] == datetime(2026, 1, 2)
    assert result.unreadable["x"].to_dict() == {30: "01/25/2026"}


@pytest.mark.parametrize("strays", [1, 4])
def test_strays_in_a_sparse_column_turn_no_other_column(strays):
    history = pd.DataFrame({"sent": ["25/01/2026"] * 20, "paid": "26/01/2026"})
    rows = pd.DataFrame({"sent": "05/03/2026", "paid": ["03/25/2026"] * strays + [None] * 60})
    result = Schema.draft(history).apply(rows)
    assert set(result.values["sent"]) == {datetime(2026, 3, 5)}
    assert result.unreadable["paid"].tolist() == ["03/25/2026"] * strays
    with pytest.raises(UserError, match=r'"sent".*date_format'):
        Schema.draft(rows, {"paid": "time"})


def test_a_format_holds_against_a_whole_file():
    result = typed(["03/25/2026"] * 30 + ["05/03/2026"], date_format="%d/%m/%Y")
    assert len(result.unreadable["x"]) == 30 and result.values["x"][30] == datetime(2026, 3, 5)


def test_a_format_reads_odd_spellings_and_leaves_iso_dates_alone():
    assert read(["01022026", "2026-01-02"], date_format="%d%m%Y") == [
        datetime(2026, 2, 1),
        datetime(2026, 1, 2),
    ]


@pytest.mark.parametrize(
    ("cells", "offsets"),
    [
        (["2026-06-01 07:00:00+02:00", None, "2026-06-01T07:00:00.000-03:30"], {0: 120, 2: -210}),
        (["2026-06-01T07:00Z", None, "2026-06-01 07:00:00Z"], {0: 0, 2: 0}),
        (["2026-06-01 07:00:00+02:00", None, "2026-06-01 07:00:00Z"], {0: 120, 2: 0}),
        (["2026-06-01 07:00:00+02:00", None, "2026-06-01 07:00:00"], {0: 120}),
    ],
)
def test_times_from_a_database_keep_their_own_clocks_and_offsets(cells, offsets):
    values = read_times(cells := pa.array(cells, pa.large_string()))
    assert values.astype("datetime64[m]").astype(str).tolist() == [
        "2026-06-01T07:00",
        "NaT",
        "2026-06-01T07:00",
    ]
    assert read_offsets(cells, values).to_dict() == offsets
