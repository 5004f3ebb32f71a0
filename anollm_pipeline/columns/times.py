"""Dates and times as exports write them: ISO 8601, 31/01/2026, 1/31/26 2:30 PM, 31-Jan-26, 31JAN2026, 20260131."""

import re
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import matches, to_pandas, without_missing_marks

Order = Literal["dmy", "mdy", "ymd"]
TIME = np.dtype("datetime64[us]")
# 31012026, of which a number type drops a leading zero. 20260131 is never so, since no month is 19 or 20.
_COMPACT_YEAR_LAST = r"^([0-3]?\d)([0-3]\d)((?:19|20)\d\d)($|[ t])"
# A date that needs an order.
IN_NUMBERS = rf"^\D*\d{{1,2}}[-/. ]+\d{{1,2}}[-/. ]+(?:\d\d|\d{{4}})(?:\D|$)|{_COMPACT_YEAR_LAST}"
COUNTED = r"^\s*\d{5,13}(?:[.,]\d+)?\s*$"  # days or seconds since some first day

_NO_TIME, _EPOCH = np.datetime64("NaT", "us"), np.datetime64(0, "us")
_MONTH_NAMES = [  # English, French, German, Spanish, Italian, Portuguese and Dutch
    "january janvier januar enero gennaio janeiro januari jänner",
    "february février fevrier februar febrero febbraio fevereiro februari",
    "march mars märz mrz marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december décembre decembre dezember diciembre dicembre dezembro",
]
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_WRITTEN = (
    rf"^'?(?:{_WEEKDAY})?"
    r"(?P<a>\d{1,4}|[a-zà-ÿ]{3,10})(?:st|nd|rd|th|er)?(?: de |[-/. 年년]+)"
    r"(?P<b>\d{1,2}|[a-zà-ÿ]{3,10})(?:st|nd|rd|th)?(?: de |[-/., 月월]+)(?P<c>\d{4}|\d{1,2})[日일.]?"
    r"(?:(?:t|,? +(?:at |à |um |- )?|:)(?P<hour>\d{1,2})[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r" *(?:(?P<half>[ap])\.? ?m\.?)?"
    # A zone's short name may mean several, as CST and IST do, so the time stays as it is written.
    r"(?: *[a-z]{1,3}t| *uhr| \(.*\))?)?$"
)
_YEAR_LAST = rf"^{_WEEKDAY}([a-z]{{3}} +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{{4}})$"  # as Unix's date
_OFFSET = (
    r"(?i)(?P<time>(?::\d\d|[ t]\d\d?[.h]\d\d(?:\.\d\d)?|\d{6})(?:[.,]\d+)?(?: *[ap]\.? ?m\.?)?) *"
    r"(?:(?:utc|gmt)?(?P<hours>[-+][01]?\d):?(?P<minutes>[0-5]\d)?|z|utc|gmt)"
    r"(?: *[a-z]{1,3}t| \(.*\))?(?P<year> \d{4})?\s*$"
)
_TO_MINUTES = len("2026-01-31 14:30")
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)"
_RUN_TOGETHER = r"^(\d{1,2}|\d{4})([a-zà-ÿ]{3,10})(\d{4}|\d\d)($|[t :])"  # 01MAR2026, as SAS writes it
_NAME = r"[a-zà-ÿ]{3,10}\.?"
_NO_YEAR = (
    rf"^(?:{_WEEKDAY})?(\d\d?(?:st|nd|rd|th)?|{_NAME})[-/. 月]*(\d\d?(?:st|nd|rd|th)?|{_NAME})[.日]?"
    r"(?:,? +\d\d?:\d\d.*)?$"
)
_YEAR_FIRST = r"^\s*\d{4}-\d\d-\d\d"


def read_times(cells: pa.Array, order: Order | None = None, date_format: str | None = None) -> np.ndarray:
    """The time in each text cell, on the cell's own clock, with NaT where it is missing or no time.

    With no `order`, a date such as 01/02/2026 is read only if its day and month cannot be swapped.
    """
    if zoned := _read_zoned_iso(cells):
        return zoned[0]
    if (values := _read_iso(cells)) is None and matches(cells, _OFFSET).any():
        cells = pc.replace_substring_regex(cells, _OFFSET, r"\1\4")
        values = _read_iso(cells)
    if values is not None:
        return values
    if not date_format and (values := _read_halves(cells, order)) is not None:
        return values
    return _read_distinct(cells, order, date_format)


def read_days_of_year(cells: pa.Array) -> np.ndarray:
    """Dates such as 02/19 and 01 MAR, as days of a leap year, in the order that reads more of them."""
    cells = pc.utf8_lower(cells)
    is_such = matches(cells, _NO_YEAR) & ~matches(cells, r"^\d+$|^\d+\.\d+$")
    if not is_such.any():
        return np.full(len(cells), _NO_TIME)
    dated = pc.replace_substring_regex(cells, _NO_YEAR, r"\1 \2 2000")
    readings = (np.where(is_such, _read_distinct(dated, order), _NO_TIME) for order in ("dmy", "mdy"))
    return min(readings, key=lambda days: np.isnat(days).sum())


def read_offsets(cells: pa.Array, values: np.ndarray) -> pd.Series:
    """By position, the minutes ahead of UTC of each cell that says so and was read as a time."""
    if _read_iso(cells) is not None:
        return pd.Series(dtype=float)
    if zoned := _read_zoned_iso(cells):
        return pd.Series(zoned[1]).dropna()
    positions = np.flatnonzero(matches(cells, _OFFSET) & ~np.isnat(values))
    _, hours, minutes, _ = pc.extract_regex(cells.take(positions), _OFFSET).flatten()
    size = 60 * np.abs(np.nan_to_num(read_numbers(hours))) + np.nan_to_num(read_numbers(minutes))
    return pd.Series(np.where(matches(hours, "-"), -size, size), index=positions)


def order_votes(cells: pa.Array, settled: Order | None = None) -> Counter[Order | None]:
    """How many dates speak for each order, and (None) for none."""
    dates = cells.filter(matches(cells, IN_NUMBERS))
    if not len(dates):
        return Counter()
    days, months, years = (read_times(dates, order) for order in ("dmy", "mdy", "ymd"))
    by_day, by_month, by_year = ~np.isnat(days), ~np.isnat(months), ~np.isnat(years)
    usual = days[by_day] if by_day.sum() >= by_month.sum() else months[by_month]
    if by_year.any() and by_year.sum() >= 0.95 * len(usual):
        # 26-01-31 is also a day of 2031, but read that way a month's dates lie decades apart.
        close = len(np.unique(usual)) > 2 and 10 * _spread(years[by_year]) < _spread(usual)
        if close or settled == "ymd" or len(usual) < by_year.sum() / 2:
            return Counter({"ymd": by_year.sum()})
    only_day, only_month = (by_day & ~by_month).sum(), (by_month & ~by_day).sum()
    return Counter({"dmy": only_day, "mdy": only_month, None: (by_day & by_month).sum()})


def order_of(date_format: str) -> Order:
    """The order of a strptime format."""
    day, month, year = (date_format.find(code) for code in ("%d", "%m", "%y"))
    return "ymd" if 0 <= year < month else "mdy" if 0 <= month < day else "dmy"


def read_counted(numbers: np.ndarray) -> np.ndarray:
    """Numbers that stand for times: a spreadsheet's days since 1900, or Unix seconds or milliseconds."""
    seconds = np.select(
        [(numbers > low) & (numbers < high) for low, high in ((2e4, 8e4), (3e8, 5e9), (3e11, 5e12))],
        [np.round((numbers - 25569) * 86400), numbers, numbers / 1000],
        np.nan,
    )
    return _from_seconds(seconds)


def _read_iso(cells: pa.Array) -> np.ndarray | None:
    """The common case, in which a program wrote every cell, needs one cast."""
    try:
        cells[:100].cast(pa.timestamp("us"))  # a cast that fails is slow, so find out early
        return cells.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None


def _read_zoned_iso(cells: pa.Array) -> tuple[np.ndarray, np.ndarray] | None:
    """The times and their offsets in minutes, if every cell is as a database writes it: with +02:00, or with Z."""
    for size, zone in ((6, r"^[-+][01]\d:[0-5]\d$"), (1, "^Z$")):
        first = pc.utf8_slice_codeunits(cells.drop_null()[:1], -size)
        if matches(first, zone).any() and pc.min(pc.binary_length(cells)).as_py() >= _TO_MINUTES + size:
            try:
                in_utc = cells.cast(pa.timestamp("us", "UTC")).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                return None
            zones, clocks = pc.utf8_slice_codeunits(cells, -size), pc.utf8_replace_slice(cells, -size, 99, "")
            if matches(zones.unique().drop_null(), zone).all() and (values := _read_iso(clocks)) is not None:
                return values, (values - in_utc) / np.timedelta64(1, "m")
    return None


def _spread(values: np.ndarray) -> float:
    """The range of the times, but for a few strays."""
    return float(np.ptp(np.quantile(values.astype(np.int64), [0.05, 0.95])))


def _read_halves(cells: pa.Array, order: Order | None) -> np.ndarray | None:
    """Times such as 31/01/2026 14:30 seldom repeat, but their dates do, so each half is read by itself."""
    if len(cells) < 1000 or matches(cells, r"^[\d/.-]{6,10} \d").sum() < len(cells) - cells.null_count:
        return None
    halves = pc.split_pattern(cells, " ", max_splits=1)
    dates, clocks = (pc.list_element(halves, side) for side in (0, 1))
    clocks = pc.utf8_replace_slice(clocks, 0, 0, "1970-01-01 ")
    since = _read_iso(clocks)
    since = _read_distinct(clocks, "ymd") if since is None else since
    return _read_distinct(dates, order) + (since - _EPOCH)


def _read_distinct(cells: pa.Array, order: Order | None, date_format: str | None = None) -> np.ndarray:
    encoded = cells.dictionary_encode(null_encoding="encode")
    distinct = without_missing_marks(encoded.dictionary)
    values = _read_written(distinct, order)
    if date_format:
        on_the_clock = re.sub(r" ?(%[zZ]|Z$|UTC$|GMT$)", "", date_format)
        given = pd.to_datetime(to_pandas(distinct), format=on_the_clock, errors="coerce")
        values = np.where(given.isna() | matches(distinct, _YEAR_FIRST), values, given.to_numpy(TIME))
    return values[encoded.indices.to_numpy()]


def _read_written(cells: pa.Array, order: Order | None) -> np.ndarray:
    cells = pc.replace_substring_regex(pc.utf8_lower(cells), r"\p{Zs}", " ")
    cells = pc.replace_substring_regex(cells, _COMPACT_YEAR_LAST, r"\1/\2/\3\4")
    cells = pc.replace_substring_regex(cells, _RUN_TOGETHER, r"\1 \2 \3\4")
    cells = pc.replace_substring_regex(cells, _COMPACT + r"[t _]?(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5:\6")
    cells = pc.replace_substring_regex(cells, _COMPACT + "($|[t ])", r"\1-\2-\3\4")
    cells = pc.replace_substring_regex(cells, _YEAR_LAST, r"\1 \3 \2")
    found = pc.extract_regex(cells, _WRITTEN)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    if order:
        dates = _dates(parts, order)
    else:
        days, months = _dates(parts, "dmy"), _dates(parts, "mdy")
        either = np.where(np.isnat(days), months, days)
        dates = np.where(np.isnat(months) | (either == months), either, _NO_TIME)
    return dates + (_from_seconds(_seconds(parts)) - _EPOCH)


def _dates(parts: dict[str, pa.Array], order: Order) -> np.ndarray:
    a, b, c = (_number_or_month(parts[name]) for name in "abc")
    named_a, named_b = matches(parts["a"], "[a-z]"), matches(parts["b"], "[a-z]")
    long_a, long_c = matches(parts["a"], r"\d{4}"), matches(parts["c"], r"\d{4}")
    year_first = long_a | ((order == "ymd") & ~named_a & ~named_b & ~long_c)
    month_first = named_a | ((order == "mdy") & ~named_b & ~year_first)
    year = np.where(year_first, a, c)
    year = np.where(long_a | long_c, year, year + np.where(year < 69, 2000, 1900))
    month = np.where(month_first, a, b)
    day = np.where(year_first, c, np.where(month_first, b, a))
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & ~(named_a & named_b)
    valid &= np.where(year_first, matches(parts["a"], r"^\d\d$") | long_a, matches(parts["c"], r"\d\d"))
    if order == "ymd":
        valid &= year_first | named_a | named_b
    starts = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("datetime64[M]")
    dates = starts.astype("datetime64[D]") + np.where(valid, day - 1, 0).astype(int).astype("timedelta64[D]")
    return np.where(valid & (dates.astype("datetime64[M]") == starts), dates.astype(TIME), _NO_TIME)


def _seconds(parts: dict[str, pa.Array]) -> np.ndarray:
    """From midnight. NaN for a time that no clock shows."""
    parts = parts | {"second": pc.replace_substring(parts["second"], ",", ".")}
    hour, minute, second = (np.nan_to_num(read_numbers(parts[name])) for name in ("hour", "minute", "second"))
    on_half = matches(parts["half"], ".") & (hour <= 12)
    hour = np.where(on_half, hour % 12 + 12 * matches(parts["half"], "p"), hour)
    seconds = hour * 3600 + minute * 60 + second
    return np.where((seconds <= 86400) & (minute < 60) & (second < 61), seconds, np.nan)


def _number_or_month(cells: pa.Array) -> np.ndarray:
    encoded = cells.dictionary_encode(null_encoding="encode")
    words = encoded.dictionary.fill_null("").to_pylist()
    values = [int(word) if word.isdecimal() else _MONTHS.get(word, np.nan) for word in words]
    return np.array(values, dtype=float)[encoded.indices.to_numpy()]


def _from_seconds(seconds: np.ndarray) -> np.ndarray:
    counts = np.round(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return np.where(np.isnan(seconds), _NO_TIME, counts.astype(TIME))
