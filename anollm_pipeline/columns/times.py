"""Dates and times as exports write them: ISO 8601, 31/01/2026, 1/31/26 2:30 PM, 31-Jan-26, 20260131."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import matches, to_pandas, without_missing_marks

Order = Literal["dmy", "mdy", "ymd"]
TIME = np.dtype("datetime64[us]")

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
    r" *(?:(?P<half>[ap])\.? ?m\.?)? *(?:z|utc|gmt)?(?:(?P<east>[-+]\d\d?):?(?P<east_minutes>\d\d)?)?"
    # A zone's short name may mean several, as CST and IST do, so the time stays as it is written.
    r"(?: *[a-z]{1,3}t| *uhr| \(.*\))?)?$"
)
_YEAR_LAST = (
    rf"^{_WEEKDAY}([a-z]{{3}} +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{{4}})$"  # as Unix's date writes it
)
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)"
_YEAR_FIRST = r"^\s*\d{4}-\d\d-\d\d"


def read_times(cells: pa.Array, order: Order | None = None, date_format: str | None = None) -> np.ndarray:
    """The time in each text cell, in UTC if it has an offset, with NaT where it is missing or no time.

    With no `order`, a date such as 01/02/2026 is read only if its day and month cannot be swapped.
    """
    if (values := _read_iso(cells)) is not None:
        return values
    if not date_format and (values := _read_halves(cells, order)) is not None:
        return values
    return _read_distinct(cells, order, date_format)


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
    for zone in (None, "UTC"):
        try:
            cells[:100].cast(pa.timestamp("us", zone))  # a cast that fails is slow, so find out early
            return cells.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False, writable=True)
        except pa.ArrowInvalid:
            continue
    return None


def _read_halves(cells: pa.Array, order: Order | None) -> np.ndarray | None:
    """Times such as 31/01/2026 14:30 seldom repeat, but their dates do, so each half is read by itself."""
    if len(cells) < 1000 or matches(cells, r"^[\d/.-]{6,10} \d").sum() < len(cells) - cells.null_count:
        return None
    halves = pc.split_pattern(cells, " ", max_splits=1)
    dates, clocks = (pc.list_element(halves, side) for side in (0, 1))
    clocks = pc.utf8_replace_slice(clocks, 0, 0, "1970-01-01 ")
    since = _read_iso(clocks)
    return _read_distinct(dates, order) + (
        (_read_distinct(clocks, "ymd") if since is None else since) - _EPOCH
    )


def _read_distinct(cells: pa.Array, order: Order | None, date_format: str | None = None) -> np.ndarray:
    encoded = cells.dictionary_encode(null_encoding="encode")
    distinct = without_missing_marks(encoded.dictionary)
    values = _read_written(distinct, order)
    if date_format:
        text = to_pandas(distinct)
        given = pd.to_datetime(text, format=date_format, errors="coerce", utc=True).tz_localize(None)
        values = np.where(given.isna() | matches(distinct, _YEAR_FIRST), values, given.to_numpy(TIME))
    return values[encoded.indices.to_numpy()]


def _read_written(cells: pa.Array, order: Order | None) -> np.ndarray:
    cells = pc.replace_substring_regex(pc.utf8_lower(cells), r"\p{Zs}", " ")
    cells = pc.replace_substring_regex(
        cells, _COMPACT + r"[t _]?(\d\d)(\d\d)(\d\d)(z?)$", r"\1-\2-\3 \4:\5:\6"
    )
    cells = pc.replace_substring_regex(cells, _COMPACT + "($|[t ])", r"\1-\2-\3\4")
    cells = pc.replace_substring_regex(cells, _YEAR_LAST, r"\1 \3 \2")
    found = pc.extract_regex(cells, _WRITTEN)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    if order:
        dates = _dates(parts, order)
    else:
        days, months = _dates(parts, "dmy"), _dates(parts, "mdy")
        dates = np.where(
            np.isnat(days), months, np.where(np.isnat(months) | (days == months), days, _NO_TIME)
        )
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
    """From midnight UTC of the date as written. NaN for a time that no clock shows."""
    parts = parts | {"second": pc.replace_substring(parts["second"], ",", ".")}
    hour, minute, second, east, east_minutes = (
        np.nan_to_num(read_numbers(parts[name]))
        for name in ("hour", "minute", "second", "east", "east_minutes")
    )
    hour = np.where(
        matches(parts["half"], ".") & (hour <= 12), hour % 12 + 12 * matches(parts["half"], "p"), hour
    )
    offset = east * 3600 + np.where(matches(parts["east"], "-"), -60, 60) * east_minutes
    seconds = hour * 3600 + minute * 60 + second
    return np.where((seconds <= 86400) & (minute < 60) & (second < 61), seconds - offset, np.nan)


def _number_or_month(cells: pa.Array) -> np.ndarray:
    encoded = cells.dictionary_encode(null_encoding="encode")
    words = encoded.dictionary.fill_null("").to_pylist()
    values = [int(word) if word.isdecimal() else _MONTHS.get(word, np.nan) for word in words]
    return np.array(values, dtype=float)[encoded.indices.to_numpy()]


def _from_seconds(seconds: np.ndarray) -> np.ndarray:
    counts = np.round(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return np.where(np.isnan(seconds), _NO_TIME, counts.astype(TIME))
