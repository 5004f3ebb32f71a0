import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema


def read(cells, zone="America/New_York"):
    frame = pd.DataFrame({"paid": cells})
    rows = Schema.draft(frame, {"paid": "time"}, zone=zone).apply(frame)
    return [[str(time) for time in times["paid"]] for times in (rows.values, rows.in_utc())]


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-01-15 17:00:00+00:00", "2026-07-15 16:00:00+00:00", None],
        ["2026-01-15T17:00:00Z", "15 July 2026 16:00 UTC", "none"],
        ["1768496400", "1784131200000", None],
        pd.to_datetime(["2026-01-15 17:00", "2026-07-15 16:00", None], utc=True),
    ],
)
def test_an_instant_is_read_on_the_tables_clock_and_stored_in_utc(cells):
    assert read(cells) == [
        ["2026-01-15 12:00:00", "2026-07-15 12:00:00", "NaT"],
        ["2026-01-15 17:00:00", "2026-07-15 16:00:00", "NaT"],
    ]


@pytest.mark.parametrize(
    "cells",
    [["2026-01-15 12:00:00+00:00", "2026-07-15 12:00:00+01:00"], ["2026-01-15 12:00", "2026-07-15 12:00"]],
)
def test_a_time_on_a_clock_of_its_own_stays(cells):
    assert read(cells)[0] == ["2026-01-15 12:00:00", "2026-07-15 12:00:00"]


def test_the_end_of_time_is_not_moved():
    assert read(["9999-12-31 23:59:59+00:00"], "Asia/Tokyo") == [["9999-12-31 23:59:59"]] * 2
