"""Cells as text. A value has one spelling, whichever type or file format it arrived in."""

import datetime
import json
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
_STR = pd.StringDtype("pyarrow", na_value=np.nan)
NO_CELLS = pd.Series(dtype=_STR)
_NOTHING = pa.scalar(None, TEXT)
MISSING_MARKS = (
    *("", "na", "n/a", "#n/a", "#nv", "nan", "nat", "<na>", "null", "(null)", "[null]", "\\n", "-", "–", "—"),
    *("0000-00-00", "0000-00-00 00:00:00", "00.00.0000"),  # no date, to MySQL and SAP
)
_MISSING_MARKS = pa.array(MISSING_MARKS, TEXT)
# A number that would be read as thousands under a decimal comma.
_LIKE_THOUSANDS = r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$"
_FOLDS = (
    (r"[\x00\x{200b}\x{200e}\x{200f}\x{feff}]", ""),
    (r"\s+", " "),
    ("[‘’]", "'"),
    ("[“”]", '"'),
    ("[‐–—]", "-"),
    ("ß", "ss"),
    (r"^ ?(?:(-?\d+)[.,]0{1,2}|(-?\d{1,3}\.\d{3})0) ?$", r"\1\2"),
)


def as_text(cells: pd.Series | pa.Array | pa.ChunkedArray, *, exact: bool = False) -> pa.Array:
    """Cells of any type as text, with null for missing. 1, 1.0 and Decimal("1") are all "1".

    Times are spelled in ISO 8601. With `exact`, the number 1.234 is spelled 1.2340. So no decimal mark or
    date format can misread a cell that had a type of its own.
    """
    if isinstance(cells, pd.Series):
        if cells.dtype == object or isinstance(cells.dtype, pd.CategoricalDtype | pd.SparseDtype):
            return _spell_objects(cells, exact)
        if isinstance(cells.dtype, pd.PeriodDtype | pd.IntervalDtype) or cells.dtype.kind == "c":
            cells = cells.astype("str")
        cells = pa.array(cells.array, from_pandas=True)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    kind = cells.type
    if getattr(kind, "extension_name", None) in ("pandas.period", "pandas.interval"):
        return as_text(cells.to_pandas())
    if pa.types.is_dictionary(kind):
        return as_text(cells.dictionary, exact=exact).take(cells.indices)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        text = _spell_fractions(cells)
        return unlike_thousands(text) if exact else text
    if pa.types.is_timestamp(kind):
        return _spell_times(cells)
    if kind in (TEXT, pa.string(), pa.string_view(), pa.bool_(), pa.date32()) or pa.types.is_integer(kind):
        return cells.cast(TEXT)
    return pa.array([spell(cell, exact=exact) for cell in cells.to_pylist()], TEXT)


def unlike_thousands(numbers: pa.Array) -> pa.Array:
    """Numbers as text, with 1.2340 for 1.234."""
    decimals = pc.subtract(pc.binary_length(numbers), pc.find_substring(numbers, "."))
    if not pc.any(pc.and_(pc.equal(decimals, 4), pc.greater(pc.binary_length(numbers), 4))).as_py():
        return numbers
    return pc.replace_substring_regex(numbers, _LIKE_THOUSANDS, r"\10")


def spell(cell: Any, *, exact: bool = False) -> str | None:
    """One Python value as `as_text` spells it."""
    if cell is None or isinstance(cell, str):
        return cell
    if type(cell) is int:
        return str(cell)
    if isinstance(cell, list | tuple | dict | np.ndarray):
        nested = cell.tolist() if isinstance(cell, np.ndarray) else cell
        return json.dumps(nested, ensure_ascii=False, default=str)
    if pd.isna(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating | Decimal):
        if abs(float(cell)) < 1e19 and cell == int(cell):
            return str(int(cell))
        text = f"{cell:f}".rstrip("0").rstrip(".") if isinstance(cell, Decimal) and cell % 1 else str(cell)
        return text + "0" if exact and re.match(_LIKE_THOUSANDS, text) else text
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, datetime.timedelta):
        return spell(cell.total_seconds(), exact=exact)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell)


def without_blanks(cells: pa.Array) -> pa.Array:
    """The cells as typed, with null for those that are empty or only spaces."""
    blank = pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))
    return pc.if_else(blank, _NOTHING, cells) if blank.true_count else cells


def without_missing_marks(cells: pa.Array) -> pa.Array:
    """Trimmed cells, with null for NA, NULL and the like. Only for numbers and times: NA is also Namibia."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING_MARKS), _NOTHING, cells)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """A mask of the cells in which the RE2 pattern is found."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def lie_between(cells: pa.Array, first: str, last: str) -> bool:
    """Whether all characters are in this range of ASCII. It is far quicker than a pattern."""
    whole = pa.LargeListArray.from_arrays([0, len(cells) - cells.null_count], cells.drop_null())
    codes = np.frombuffer(pc.binary_join(whole, pa.scalar("", cells.type))[0].as_buffer(), np.uint8)
    return bool(codes.min(initial=255) >= ord(first) and codes.max(initial=0) <= ord(last))


def sample(cells: pa.Array, count: int) -> pa.Array:
    """Up to `count` cells, the same ones each time."""
    if len(cells) <= count:
        return cells
    return cells.take(np.random.default_rng(0).choice(len(cells), count, replace=False))


def to_pandas(cells: pa.Array) -> pd.api.extensions.ExtensionArray:
    """Text cells in pandas' `str` type, without a copy."""
    return pd.arrays.ArrowStringArray(cells, dtype=_STR)


def fold(series: pd.Series) -> pd.Series:
    """Categories as models compare them.

    Case, spacing, curly quotes and full-width letters do not count, and the code 7.0 is 7.
    """
    encoded = as_text(series).dictionary_encode()
    values = encoded.dictionary
    if (is_odd := matches(values, r"[^ -~]|  |\d[.,]\d*0 *$")).any():
        folded = pc.utf8_normalize(values.filter(is_odd), "NFKC")
        for odd, plain in _FOLDS:
            folded = pc.replace_substring_regex(folded, odd, plain)
        values = pc.replace_with_mask(values, is_odd, folded)
    values = pc.utf8_lower(pc.utf8_trim_whitespace(values))
    return pd.Series(to_pandas(values.take(encoded.indices)), index=series.index, name=series.name)


def _spell_objects(cells: pd.Series, exact: bool) -> pa.Array:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy()
        return as_text(pd.Series(cells.cat.categories), exact=exact).take(pa.array(codes, mask=codes < 0))
    values = cells.to_numpy()
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        return pa.array(values, TEXT, mask=pd.isna(values))
    return pa.array([spell(cell, exact=exact) for cell in values], TEXT)


def _spell_fractions(cells: pa.Array) -> pa.Array:
    if pa.types.is_decimal(cells.type):
        return pc.replace_substring_regex(cells.cast(TEXT), r"^(0)E[-+]\d+$|\.0+$|(\.\d*[1-9])0+$", r"\1\2")
    values = cells.to_numpy(zero_copy_only=False)
    # Arrow would spell a long whole number with an exponent, and zero with a sign.
    whole = (values == np.floor(values)) & (np.abs(values.astype(float)) < 2.0**63)
    text = pa.array(values, mask=whole | np.isnan(values)).cast(TEXT)
    return pc.coalesce(text, pa.array(np.where(whole, values, 0).astype(np.int64), mask=~whole).cast(TEXT))


def _spell_times(cells: pa.Array) -> pa.Array:
    """A time that has a zone is spelled on that zone's clock, with its offset."""
    zone = cells.type.tz
    utc = clock = cells.cast(pa.timestamp("us"), safe=False)
    if zone not in (None, "UTC"):
        clock = pc.local_timestamp(utc.cast(pa.timestamp("us", zone)))
    seconds = clock.cast(pa.timestamp("s"), safe=False)
    text = seconds.cast(TEXT)
    if (fractional := pc.not_equal(seconds, clock)).true_count:
        text = pc.if_else(fractional, clock.cast(TEXT), text)
    if zone is None:
        return pc.if_else(pc.ends_with(text, " 00:00:00"), pc.utf8_slice_codeunits(text, 0, 10), text)
    east = pc.minutes_between(utc, clock).dictionary_encode()
    spelled = [f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in east.dictionary.to_pylist()]
    offsets = pa.array(spelled, TEXT).take(east.indices)
    return pc.binary_join_element_wise(text, offsets, pa.scalar("", TEXT))
