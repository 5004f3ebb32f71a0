"""The clock on which a column's times were written, so that nine o'clock is nine all year round.

An offset does not name its zone, and the next change of the clocks needs one. Training takes the first zone
that gives the offsets of nearly all its cells.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import matches, sample, spell_offset
from anollm_pipeline.columns.times import TIME, Order, read_times

# One for each common rule of daylight saving. Any other column keeps a fixed offset.
_ZONES = (
    *("UTC", "Europe/Berlin", "Europe/London", "Europe/Athens"),
    *("America/New_York", "America/Chicago", "America/Los_Angeles", "America/Denver"),
    *("America/Halifax", "America/Anchorage", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)
_OFFSET = (
    r"(?i)(:\d\d(?:[.,]\d+)? *(?:[ap]m)?) *"  # the end of the time itself
    r"(?:(?:utc|gmt)?[-+]\d\d?:?(?:\d\d)?|z|utc|gmt)(?: \(.*\))?\s*$"
)
_UNIX = r"^\s*\d{9,13}(\.\d+)?\s*$"
_NEARLY_ALL = 0.95
_FIRST, _LAST = np.datetime64("0001-01-02", "us"), np.datetime64("9999-12-31T23:59:59.999999")


def zone_of(cells: pa.Array, order: Order | None, date_format: str | None) -> str | None:
    """None for times in UTC, with no offset, or with the offsets of several zones."""
    some = sample(cells.drop_null(), 500)
    has_offset = matches(some, _OFFSET)
    if has_offset.sum() <= len(some) / 2:
        return None
    some = some.filter(has_offset)
    utc = read_times(some, order, date_format)
    clock = read_times(pc.replace_substring_regex(some, _OFFSET, r"\1"), order)
    read = ~np.isnat(utc - clock)
    # pandas cannot count on from 9999-12-31 in a zone, and such a column has no time of day to learn anyway.
    if not read.any() or utc[read].max() >= np.datetime64("9999"):
        return None
    utc, clock = utc[read], clock[read]
    fixed = spell_offset(int(np.median((clock - utc) // np.timedelta64(1, "m"))))
    for zone in (*_ZONES, fixed):
        if (in_zone(utc, zone).tz_localize(None) == clock).mean() >= _NEARLY_ALL:
            return None if zone == "UTC" else zone
    return None


def in_zone(utc: np.ndarray, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(_within_calendar(utc, zone, 1), tz="UTC").tz_convert(zone)


def in_utc(values: np.ndarray, cells: pa.Array, zone: str) -> np.ndarray:
    """The times read from these cells, where one that gives no offset was on the zone's clock."""
    on_clock = ~np.isnat(values) & ~matches(cells, _OFFSET)
    if not on_clock.any():
        return values
    on_clock &= ~matches(cells, _UNIX)
    summer = np.ones(len(values), bool)  # for the hour that comes twice
    clock = pd.DatetimeIndex(_within_calendar(values, zone, -1))
    local = clock.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
    return np.where(on_clock, local.tz_convert(None).to_numpy(TIME), values)


def _within_calendar(times: np.ndarray, zone: str, direction: int) -> np.ndarray:
    """Databases write 9999-12-31 23:59:59 for never, and a change of zone must not carry it into year 10000."""
    shift = direction * np.timedelta64(pd.Timestamp("2100-12-31", tz=zone).utcoffset())
    return np.clip(times, _FIRST, _LAST - max(shift, np.timedelta64(0, "us")))
