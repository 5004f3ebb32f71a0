import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema


def nine_o_clock(zone, start, days):
    return pd.DataFrame({"at": pd.date_range(f"{start} 09:00", periods=days, tz=zone)})


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Toronto", "Australia/Sydney", "Asia/Kolkata"])
@pytest.mark.parametrize("kind", [None, "str"])
def test_nine_o_clock_stays_nine_when_the_clocks_change(zone, kind):
    winter, summer = nine_o_clock(zone, "2026-01-01", 40), nine_o_clock(zone, "2026-07-01", 3)
    schema = Schema.draft(winter.astype(kind) if kind else winter)
    in_utc = summer["at"].dt.tz_convert("UTC")
    for cells in (summer["at"], summer["at"].astype("str"), in_utc.astype("str"), in_utc.dt.tz_convert(None)):
        values = schema.apply(cells.to_frame()).values["at"]
        assert values.dt.hour.tolist() == [9] * 3 and values.tolist() == in_utc.tolist()


def test_a_whole_year_shows_that_a_zone_has_no_daylight_saving():
    rows = nine_o_clock("Africa/Lagos", "2026-01-01", 365)
    assert set(Schema.draft(rows).apply(rows).values["at"].dt.hour) == {9}


def test_the_offsets_of_several_zones_leave_the_times_in_utc():
    rows = pd.DataFrame({"at": ["2026-01-05T09:00+01:00", "2026-01-06T09:00-05:00"]})
    assert Schema.draft(rows).apply(rows).values["at"].dt.hour.tolist() == [8, 14]


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Toronto"])
def test_cells_with_no_offset_and_the_ends_of_the_calendar(zone):
    schema = Schema.draft(nine_o_clock(zone, "2026-01-01", 40).assign(due="2026-08-01"))
    cells = ["2026-07-01 09:00", "9999-12-31 23:59:59", "9999-12-31T23:59:59Z", "0001-01-01T00:00Z", None]
    values = schema.apply(pd.DataFrame({"at": cells, "due": "2026-08-01"})).values
    assert [time.year for time in values["at"][:4]] == [2026, 9999, 9999, 1]
    assert values["at"].dt.hour[0] == 9 and (values["due"] - values["at"])[0].days == 30
    assert pd.isna(values["at"][4])


def test_a_column_that_says_never_stays_in_utc():
    rows = pd.DataFrame({"until": ["2026-01-05T09:00+01:00", "9999-12-31T23:59+01:00"]})
    assert Schema.draft(rows, {"until": "time"}).columns["until"].zone is None
