"""Numbers as people and spreadsheets write them: 1,234.50, 1.234,50 €, (12.00), 12.00- and 12%.

Most spellings can be read in one way only. The exception is a single mark before three digits, as in 1.234
or 1,234, and only those cells depend on the column's decimal mark.
"""

from collections import Counter
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import matches, without_missing_marks

Mark = Literal[".", ","]

CURRENCY_WORDS = (
    "USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|RMB|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|AED|KRW|TRY|"
    "RUB|UAH|RON|BGN|ISK|ILS|SAR|EGP|NGN|KES|THB|IDR|MYR|PHP|VND|TWD|PKR|ARS|CLP|COP|"
    r"kr\.?|zł|Kč|Fr\.|Rs\.?|Ft|lei|руб\.?|грн\.?|元|円|원"
)
CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY_WORDS})"
_WRITTEN = (
    rf"^(?P<before>(?:[-+('\s]|{CURRENCY})*)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    rf"(?P<after>(?:[-)%\s]|{CURRENCY})*)$"
)
_FACTORS = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0, "%": 0.01, "+%": 0.01}
_FACTORS |= dict.fromkeys(["-%", "%-", "(%)", "()%"], -0.01)
_EITHER = r"^[1-9]\d{0,2}[.,]\d{3}$"
_CLOCK = r"(?i)^(?P<h>\d{1,3}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?$"


def _grammar(mark: str, group: str) -> str:
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{g}\d{{3}})+" for g in (f"[{group}]", " ", "'"))
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    return rf"^(?:(?:\d+|{grouped}{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


_POINT, _COMMA = _grammar(".", ","), _grammar(",", ".")


def read_numbers(cells: pa.Array, mark: Mark = ".", *, mixed: bool = True) -> np.ndarray:
    """The value of each text cell, with NaN where it is missing or no finite number.

    Under a point, 2,5 is read only if `mixed`. 2.5 always is, since typed cells are spelled so.
    """
    values = _read_plain(cells, mark)
    if values is None:
        encoded = cells.dictionary_encode(null_encoding="encode")
        values = _read_written(encoded.dictionary, mark, mixed)[encoded.indices.to_numpy()]
    return np.where(np.isfinite(values), values + 0.0, np.nan)


def read_hours(cells: pa.Array) -> np.ndarray:
    """Times of day and durations, such as 14:30 or 2:30 PM, in hours. NaN for any other cell."""
    parts = pc.extract_regex(pc.utf8_trim_whitespace(cells), _CLOCK)
    hours, minutes, seconds, half = parts.flatten()
    value = read_numbers(hours)
    value = np.where(matches(half, "."), value % 12 + 12 * matches(half, "[pP]"), value)
    return value + read_numbers(minutes) / 60 + np.nan_to_num(read_numbers(seconds)) / 3600


def mark_votes(cells: pa.Array) -> Counter[Mark | None]:
    """How many cells only a decimal point reads, only a comma, and (None) both but differently."""
    digits = cells if _read_plain(cells, ".") is not None else _split_signs(cells)[0]
    point, comma, either = (matches(digits, pattern) for pattern in (_POINT, _COMMA, _EITHER))
    votes: Counter[Mark | None] = Counter({".": (point & ~comma).sum(), ",": (comma & ~point).sum()})
    if not either.any():
        return votes
    # Nobody writes 12.500 beside a bare 850 unless the point groups thousands, and likewise for a comma.
    doubtful, bare = digits.filter(either), matches(digits, r"^[1-9]\d{0,2}$").sum()
    dotted, padded = matches(doubtful, r"\."), matches(doubtful, "0$").sum()
    filled = matches(digits, "[1-9]").sum()
    grouped = bare >= 0.1 * filled and padded > 0.02 * filled and bare + len(doubtful) >= 0.95 * filled
    votes[("," if dotted.all() else None if dotted.any() else ".") if grouped else None] += len(doubtful)
    return votes


def _read_plain(cells: pa.Array, mark: Mark) -> np.ndarray | None:
    """The common case, in which a program wrote every cell, needs one cast."""
    if mark == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        cells[:100].cast(pa.float64())  # a cast that fails is slow, so find out early
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _split_signs(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each cell's digits and marks, and the factor that its sign, brackets or percent sign stand for."""
    cells = without_missing_marks(cells)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        for odd, plain in ((r"\p{Zs}", " "), ("[−–]", "-"), ("’", "'"), (r"\p{Cf}", "")):
            cells = pc.replace_substring_regex(cells, odd, plain)
        if matches(cells, "[０-９]").any():  # full-width digits, from East Asian keyboards
            cells = pc.utf8_normalize(cells, "NFKC")
    # A dash can stand for zeros: 12,- on the Continent, and $ - in a spreadsheet's accounting format.
    if matches(cells, r"(?:[.,]|\p{Sc} *)-(?:\D*)$|^- *\p{Sc}$").any():
        cells = pc.replace_substring_regex(cells, r"(\d[.,])--?(\D*)$", r"\100\2")
        cells = pc.replace_substring_regex(cells, r"^\p{Sc} *-$|^- *\p{Sc}$", "0")
    before, digits, after = pc.extract_regex(cells, _WRITTEN).flatten()
    around = pc.binary_join_element_wise(before, after, pa.scalar("", before.type))
    encoded = around.dictionary_encode(null_encoding="encode")
    signs = pc.replace_substring_regex(encoded.dictionary, "[^-+()%]", "").to_pylist()
    factors = np.array([_FACTORS.get(sign, np.nan) for sign in signs], dtype=float)
    return digits, factors[encoded.indices.to_numpy()]


def _read_written(cells: pa.Array, mark: Mark, mixed: bool) -> np.ndarray:
    digits, factors = _split_signs(cells)
    point, comma = matches(digits, _POINT), matches(digits, _COMMA)
    by_comma = comma if mark == "," else comma & ~point & mixed
    values = np.full(len(cells), np.nan)
    for chosen, group in ((point & ~by_comma, "[,' ]"), (by_comma, "[.' ]")):
        plain = pc.replace_substring(pc.replace_substring_regex(digits.filter(chosen), group, ""), ",", ".")
        values[chosen] = plain.cast(pa.float64()).to_numpy()
    # Dividing gives 7% as 0.07 exactly, where multiplying by 0.01 does not.
    return values / np.round(1 / factors)
