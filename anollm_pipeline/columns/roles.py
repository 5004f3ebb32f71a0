"""A first guess at each column's role, from its name and its training cells, with the reason for it.

Leaving a column out hides its faults, while keeping an id makes every new row look odd. So a column is
left out only on evidence that tomorrow's values will all be new, and never for being sorted or constant.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns import times
from anollm_pipeline.columns.debit_credit import negative_side, with_signs
from anollm_pipeline.columns.hints import Hints
from anollm_pipeline.columns.numbers import read_hours, read_numbers
from anollm_pipeline.columns.text import matches, sample, without_blanks, without_missing_marks
from anollm_pipeline.columns.units import unit_of
from anollm_pipeline.settings import Role

type Guess = tuple[Role, str]

_ENOUGH = 12  # fewer cells than this are all different by chance
_SAMPLE = 3000
_UUID = r"(?i)^\{?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?$"
_PERIOD = (
    r"(?i)^(20\d\d[-/ ]?(q[1-4]|w\d\d)|20\d\d[-/](0[1-9]|1[0-2])|(q[1-4]|0[1-9]|1[0-2])[-/ ]20\d\d"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ](20)?\d\d)$"
)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]"


@dataclass(frozen=True)
class _Cells:
    """A column's cells that are not missing."""

    all: pa.Array

    @cached_property
    def counts(self) -> np.ndarray:
        return pc.value_counts(self.all).field("counts").to_numpy()

    @cached_property
    def some(self) -> pa.Array:
        return sample(self.all, _SAMPLE)

    @property
    def lone(self) -> float:
        """The share of cells whose value occurs once, which estimates how often the next one will be new."""
        return float((self.counts == 1).sum() / len(self.all))

    @property
    def nearly_unique(self) -> bool:
        return len(self.all) >= _ENOUGH and self.lone >= 0.8

    def share(self, pattern: str) -> float:
        return float(matches(self.some, pattern).mean())

    def mostly(self, readable: np.ndarray) -> bool:
        """Whether the cells of `some` that cannot be read are a few slips, or a few words such as Unknown."""
        if not 0.5 <= readable.mean() < 0.95:
            return bool(readable.mean() >= 0.95)
        good, bad = self.some.filter(readable), self.some.filter(~readable)
        return len(bad.unique()) <= len(good.unique()) / 5 or (readable.mean() >= 0.8 and len(bad) <= 3)


def draft_role(hints: Hints, cells: pa.Array, date_format: str | None = None) -> Guess:
    """The role for a column of text cells, and a clause that says why. It quotes no cell."""
    filled = without_blanks(cells).drop_null()
    if not len(filled):
        return "category", "it is empty, so any value will stand out"
    values = _Cells(without_missing_marks(filled).drop_null())
    if len(values.all) and (guess := _as_time(values, hints, date_format) or _as_number(values, hints)):
        return guess
    return _as_words(_Cells(filled), hints)


def holds_hours(cells: pa.Array) -> bool:
    """Whether a column holds times of day or durations, such as 14:30."""
    values = _Cells(without_missing_marks(sample(cells.drop_null(), _SAMPLE)).drop_null())
    return (
        len(values.all) > 0 and values.share(":") >= 0.5 and values.mostly(~np.isnan(read_hours(values.some)))
    )


def lacks_years(cells: pa.Array, is_named: bool) -> bool:
    """Whether a column holds dates such as 02/19. Unless it `is_named` as a time, they must run as days do.

    Sizes such as 3/8 lie far apart in the calendar, and a card's expiry, such as 02/27, keeps to a few "days".
    """
    values = _Cells(without_missing_marks(sample(cells.drop_null(), _SAMPLE)).drop_null())
    found = times.read_days_of_year(values.all)
    if not len(found) or not values.mostly(~np.isnat(found)):
        return False
    days = np.unique(found[~np.isnat(found)]).astype("datetime64[D]")
    run_as_days = len(days) >= _ENOUGH and np.median(np.diff(days).astype(int)) <= 7
    in_month = (days - days.astype("datetime64[M]")).astype(int)
    return bool(is_named or values.share(r"\pL") > 0.5 or (run_as_days and np.ptp(in_month) >= _ENOUGH))


def _as_time(cells: _Cells, hints: Hints, date_format: str | None) -> Guess | None:
    if cells.share(r"^-?\d*\.?\d*$") > 0.95:
        found = _times_in_digits(cells, hints, date_format)
        if found is None or np.isnat(found).mean() > 0.01:
            return None
    else:
        if not date_format and lacks_years(cells.some, is_named=hints.time):
            return "ignore", "its dates have no year, so they cannot be placed in time"
        if not date_format and cells.share(r"\d.*\D.*\d") < 0.5:
            return None
        # Versions and dotted codes, such as 1.2.10, can pass for dates with a short year.
        coded = hints.code or cells.share(r"^(\d\.\d+|\d+\.\d)\.\d\d$") > 0.2
        if coded and not hints.time and cells.share(r"\d{4}|:") < 0.5:
            return None
        found = _in_either_order(cells, date_format)
    if not cells.mostly(~np.isnat(found)):
        return None
    if hints.load or _stamped_in_bulk(found[~np.isnat(found)]):
        return "ignore", "it looks like the time at which the rows were loaded"
    return "time", "it holds dates or times"


def _in_either_order(cells: _Cells, date_format: str | None) -> np.ndarray:
    found = times.read_times(cells.some, "dmy", date_format)
    return (
        np.where(np.isnat(found), times.read_times(cells.some, "mdy"), found)
        if np.isnat(found).any()
        else found
    )


def _times_in_digits(cells: _Cells, hints: Hints, date_format: str | None) -> np.ndarray | None:
    """20260131 and 31012026 speak for themselves. Unix times and a spreadsheet's day numbers need a telling name."""
    if hints.code or (hints.measure and not hints.date):
        return None
    if cells.share(r"^\d{3,4}(19|20)\d\d$") > 0.95:
        # 1012001 to 1012099 are codes, and not one day of a hundred years.
        days = len(pc.utf8_slice_codeunits(cells.some, 0, -4).unique())
        return _in_either_order(cells, date_format) if hints.time or days > _ENOUGH else None
    if cells.share(r"^\d{8}$|^\d{14}$") > 0.95 or (hints.time and date_format and cells.share(r"^\d{6}$")):
        return times.read_times(cells.some, None, date_format)
    if hints.date or (hints.time and cells.share(r"^1\d{9}(\d{3})?(\.\d+)?$") > 0.95):
        return times.read_counted(read_numbers(cells.some))
    return None


def _stamped_in_bulk(stamps: np.ndarray) -> bool:
    """A loader stamps many rows within moments, and only now and then. Events are spread out."""
    if len(stamps) < _ENOUGH or (stamps == stamps.astype("datetime64[D]")).mean() > 0.5:
        return False
    distinct = np.unique(stamps)
    if distinct[-1] - distinct[0] <= np.timedelta64(2, "m"):
        return True
    bursts = 1 + (np.diff(distinct) > np.timedelta64(2, "s")).sum()
    on_the_minute = (distinct == distinct.astype("datetime64[m]")).all()
    days = len(np.unique(distinct.astype("datetime64[D]")))
    return bool(not on_the_minute and bursts <= min(len(stamps) / 20, 4 * days))


def _as_number(cells: _Cells, hints: Hints) -> Guess | None:
    if holds_hours(cells.some):
        return "number", "it holds times of day or durations, which are read as hours"
    if (side := negative_side(cells.some)) and not hints.code:
        amounts = read_numbers(with_signs(cells.some, side))
        if cells.mostly(~np.isnan(amounts)):
            return "number", f"it holds amounts, of which the {side}s are read as negative"
    # 12B may as well be a seat, and "3 years" one of a few labels.
    varied = len(cells.counts) > (min(20, len(cells.all) / 4) if hints.measure else 20)
    measured = varied and cells.share(r"\d[.,]\d|^[-\d.,]+ [^ ]+$") > 0.5
    if measured and not hints.code and unit_of(cells.some):
        return "number", "it holds numbers with a unit"
    numbers = read_numbers(cells.some)
    readable = ~np.isnan(numbers) | matches(cells.some, r"(?i)^[-+]?inf(inity)?$")
    if not cells.mostly(readable):
        return None
    whole = matches(cells.some, r"^\+?\d+([.,]0)?$|^\d+E\d+$")[readable].all()
    if not whole or hints.measure:
        return "number", "it holds numbers"
    if _never_collides(cells):
        return "id", "it looks like a running id"
    if cells.share(r"^0\d") >= 0.01:
        return _as_code(cells, hints, "its digits have leading zeros, as codes do")
    if cells.share(r"^\+|E") > 0.5 or cells.share(r"^\d{16}") > 0.5:
        return _as_code(cells, hints, "its digits are written as codes are")
    if hints.code or hints.party:
        return _as_code(cells, hints, "its name says that its digits are codes")
    lengths = pc.binary_length(cells.some).to_numpy()
    long = 5 if hints.event else 10
    if lengths.min() == lengths.max() >= long and len(cells.all) >= _ENOUGH and len(cells.counts) > 1:
        return _as_code(cells, hints, "its digits are long and of one length, as codes are")
    return "number", "it holds numbers"


def _never_collides(cells: _Cells) -> bool:
    """Whole numbers this close together would repeat by chance if they were measured. Ids do not."""
    count = len(cells.all)
    if count < _ENOUGH or (repeats := count - len(cells.counts)) > 0.02 * count:
        return False
    low, high = np.nanquantile(read_numbers(cells.some), [0.25, 0.75])
    by_chance = count**2 / (4 * max(high - low, 1))  # pairs, over the width that they would spread across
    return bool(by_chance >= 8 and repeats <= by_chance / 20)


def _as_code(cells: _Cells, hints: Hints, why: str) -> Guess:
    if hints.event_id and hints.load:
        return "ignore", "it numbers the loads that brought the rows"
    if cells.nearly_unique and not hints.measure:
        return "id", "it is a code that is different in nearly every row"
    if hints.event_id and len(cells.counts) > max(_ENOUGH, len(cells.all) / 50):
        return "id", "it numbers documents or events, so new rows will bring new values"
    return "category", why


def _as_words(cells: _Cells, hints: Hints) -> Guess:
    if cells.share(_UUID) > 0.9 and len(cells.all) >= _ENOUGH and cells.lone >= 0.5:
        return "ignore" if hints.load else "id", "it holds UUIDs or hashes"
    if cells.share(_PERIOD) > 0.95 and not hints.code:
        return "ignore", "it names months or quarters, and the next one will always be new"
    if cells.share(r"(?i)\.(csv|tsv|xlsx?|parquet|jsonl?|gz)$") > 0.95 and cells.lone < 0.05:
        return "ignore", "it names the file that the rows were loaded from"
    distinct = len(cells.counts)
    some = pc.utf8_slice_codeunits(cells.some, 0, 300)
    spaced = pc.count_substring_regex(some, r"\pL\S*(\s+|$)").to_numpy()
    length = float(np.mean(spaced + pc.count_substring_regex(some, _UNSPACED).to_numpy() / 2))  # in words
    varied = distinct > 20 or distinct > max(2, len(cells.all) / 4)
    if varied and _reads_as_prose(length, cells.lone, hints):
        return "text", "it holds free text"
    lengths = pc.utf8_length(some).to_numpy()
    uniform = length <= 1 and lengths.min() == lengths.max() >= 6
    if hints.code or uniform or (cells.share(r"\d|@") > 0.9 and (length < 1.5 or not hints.party)):
        return _as_code(cells, hints, "it holds codes or labels")
    if distinct == 1:
        return "category", "it has one value, so any other will stand out"
    return "category", "it holds names or labels"


def _reads_as_prose(length: float, lone: float, hints: Hints) -> bool:
    if length >= 8 or hints.free_text:
        return length >= 1.5 or lone >= 0.2
    if hints.party or hints.code:
        return False
    if hints.description:
        return (length >= 2 and lone >= 0.4) or (length >= 3.5 and lone >= 0.05) or length >= 5
    return (length >= 3.5 and lone >= 0.4) or (length >= 5 and lone >= 0.05)
