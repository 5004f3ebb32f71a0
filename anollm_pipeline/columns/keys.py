"""Columns of codes and ids, judged again beside the rest of their table.

Taken alone, a vendor's number looks like a measure, a claim's number like a vendor's, and a buyer who seldom
returns like an invoice. What tells them apart is how their values repeat: whether they come back later, and
whether rows that share one share something else. A table of nothing but numbers is left as it is, since its
codes were made to be read as numbers.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.column import Column, Notation
from anollm_pipeline.columns.hints import Hints
from anollm_pipeline.columns.roles import Guess
from anollm_pipeline.columns.text import matches, sample, without_blanks

LINES = 1.5  # rows for each value, from which ids may group rows
RETURNING = 0.5  # the `returning_share` from which they do not, however long a document stays open
_FEWEST_VALUES = 20  # of an id that groups rows
_FEWEST_REPEATS = 10
_FEWEST_DAYS = 5  # for a time to show that values do not come back
_MOST_PAIRS = 2000  # of rows that are compared
_NEARLY_ALL, _HARDLY_ANY = 0.9, 0.02  # shares of the rows, which leave room for faults


def redrafted(
    cells: Mapping[str, pa.Array], columns: Mapping[str, Column], hints: Mapping[str, Hints]
) -> Iterator[tuple[str, Guess]]:
    """A better role for some of the columns in `hints`. `cells` has all the rows of each column, in order."""
    table = _Table({name: _Column(each, columns[name]) for name, each in cells.items()})
    if not table.labels and not table.having("time"):
        return
    for name, said in hints.items():
        column, role = table.columns[name], columns[name].role
        if role not in ("number", "category", "id") or said.measure or not column.holds_codes:
            continue
        if role != "id" and table.groups_rows(column, said):
            yield name, ("id", "it groups the rows of one document, and new rows will bring new values")
        elif role == "number" and (why := table.why_codes(column)):
            yield name, ("category", why)
        elif role == "id" and table.comes_back(column, said):
            yield name, ("category", "most of its codes occur once, but some come back")


def returning_share(values: np.ndarray, times: np.ndarray) -> float:
    """The share of the last quarter of the rows whose value the first half had. For documents it is near 0."""
    values = values[np.argsort(times, kind="stable")]
    return float(pd.Series(values[len(values) * 3 // 4 :]).isin(values[: len(values) // 2]).mean())


def repeats_apart(values: np.ndarray, occasions: np.ndarray) -> bool:
    """Whether values are met again on other occasions, such as days, more often than slips would account for."""
    returns = _distinct_pairs(values, occasions) - len(pd.unique(values))
    return returns >= max(_FEWEST_REPEATS, _HARDLY_ANY * len(values))


def of_one_form(cells: pd.Series) -> bool:
    """One system's codes come in one or two lengths, and other people's invoice numbers in many."""
    return bool(cells.str.len().value_counts(normalize=True).head(2).sum() >= _NEARLY_ALL)


@dataclass(frozen=True)
class _Column:
    cells: pa.Array
    settled: Column

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return without_blanks(self.cells).dictionary_encode()

    @cached_property
    def codes(self) -> np.ndarray:
        """For each row, its value's place in the order in which they first come, or -1 for a blank."""
        return self._encoded.indices.fill_null(-1).to_numpy()

    @cached_property
    def filled(self) -> np.ndarray:
        """The positions of the rows that have a value."""
        return np.flatnonzero(self.codes >= 0)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.filled])

    @cached_property
    def some(self) -> pa.Array:
        return sample(self.cells.drop_null(), _MOST_PAIRS)

    @cached_property
    def holds_codes(self) -> bool:
        """Whether it may: a number must be bare digits, and a label must have some."""
        pattern = {"number": r"^\d+(\.0)?$", "category": r"^\D*\d\S*$"}.get(self.settled.role, "")
        return len(self.some) > 0 and matches(self.some, pattern).mean() >= _NEARLY_ALL

    @cached_property
    def distinct(self) -> np.ndarray:
        """The number that each of `codes` stands for."""
        return self.settled.read_numbers(self._encoded.dictionary, Notation(".", None, mixed=False))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.append(self.distinct, np.nan)[self.codes]

    @cached_property
    def times(self) -> np.ndarray:
        return self.settled.read_times(self.cells, Notation(".", self.settled.date_order, mixed=True))

    @cached_property
    def digits(self) -> int:
        """The length that nearly all of its numbers have, or 0."""
        lengths = pc.binary_length(pc.replace_substring(self.some, ".0", "")).to_numpy()
        counts = np.bincount(lengths)
        return int(counts.argmax()) if counts.max() >= _NEARLY_ALL * len(lengths) else 0

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """[2, pairs] of rows that are next to each other once sorted: with equal values, and with others.

        The commonest value, which may be a zero or a default, is left out of the first.
        """
        keys = self.numbers if self.settled.role == "number" else self.codes
        rows = np.random.default_rng(0).permutation(self.filled)  # or a sorted file's rows would agree anyway
        order = rows[np.argsort(keys[rows], kind="stable")]
        pairs, codes = np.stack([order[:-1], order[1:]]), self.codes[order]
        equal = np.diff(codes) == 0
        same, other = pairs[:, equal & (codes[1:] != self.counts.argmax())], pairs[:, ~equal]
        return same[:, :: same.shape[1] // _MOST_PAIRS + 1], other[:, :: other.shape[1] // _MOST_PAIRS + 1]

    def disagreement(self, pairs: np.ndarray) -> float:
        """The share of these pairs of rows that differ here, over that of any two. NaN if most are blank."""
        first, second = self.codes[pairs]
        differ, shares = (first != second)[(first >= 0) & (second >= 0)], self.counts / self.counts.sum()
        return differ.mean() / (1 - shares @ shares) if len(differ) >= max(2, len(first) / 2) else np.nan


@dataclass(frozen=True)
class _Table:
    columns: dict[str, _Column]

    def having(self, role: str) -> list[_Column]:
        return [column for column in self.columns.values() if column.settled.role == role]

    @cached_property
    def labels(self) -> list[_Column]:
        """The categories that are written in words."""
        named = [column for column in self.having("category") if len(column.counts) > 1]
        return [column for column in named if matches(column.some, r"[^\d.+E]").any()]

    @cached_property
    def days(self) -> list[np.ndarray]:
        """Of each time that nearly all rows have, and that spans several days."""
        days = [column.times.astype("datetime64[D]") for column in self.having("time")]
        filled = [each.view(np.int64) for each in days if np.mean(~np.isnat(each)) >= _NEARLY_ALL]
        return [each for each in filled if len(pd.unique(each)) >= _FEWEST_DAYS]

    def groups_rows(self, column: _Column, hints: Hints) -> bool:
        """Whether several rows share each value, and then it is done with, as with a claim's steps.

        In a file that is sorted by vendor no vendor comes back either. So where there is no time to show it, the
        name, a line number or a number that counts up must say so too.
        """
        values, rows = column.codes[column.filled], column.filled
        if hints.lasting or not _FEWEST_VALUES <= len(column.counts) <= len(rows) / LINES:
            return False
        # A date of birth puts a customer's rows together too, so values must stay away by every time.
        times = [days[rows] for days in self.days]
        returning = max(returning_share(values, each) for each in times or [rows])
        if returning >= RETURNING or any(_is_daily(values, each) for each in times):
            return False
        if hints.event or self._has_line_numbers(column):
            return True
        if column.settled.role == "number":
            return returning <= _HARDLY_ANY and (_counts_up(column) or bool(self.days and column.digits >= 5))
        return returning <= _HARDLY_ANY and bool(self.days)

    def _has_line_numbers(self, column: _Column) -> bool:
        """Whether some number starts once for each value and goes up in equal steps, to different ends."""
        if np.mean(column.counts == np.median(column.counts)) >= _NEARLY_ALL:  # as with each shop's 52 weeks
            return False
        order = column.filled[np.argsort(column.codes[column.filled], kind="stable")]
        is_first = np.diff(column.codes[order], prepend=-1) != 0
        for other in self.having("number"):
            if other is not column and other.holds_codes:
                lines = other.numbers[order]
                steps = np.diff(lines, prepend=0)[~is_first]
                starts_once = np.isin(lines[is_first], (0, 1, 10)).sum() / (
                    is_first.sum() + np.sum(steps < 0)
                )
                if min(starts_once, np.isin(steps, (1, 10)).mean()) >= _NEARLY_ALL:
                    return True
        return False

    def why_codes(self, column: _Column) -> str | None:
        """Why whole numbers name things and measure nothing, if they do."""
        known = ~np.isnan(column.distinct)
        order = np.argsort(column.distinct[known])
        values, counts = column.distinct[known][order], column.counts[known][order]
        repeats = counts.sum() - len(counts)
        low, high = np.quantile(column.numbers[~np.isnan(column.numbers)], [0.05, 0.95])
        are_periods = any(1900 * scale <= low and high < 2100 * scale for scale in (1, 100))
        if len(values) < 2 or repeats < _FEWEST_REPEATS or are_periods:
            return None
        is_odd = ~np.isin(values % 10, (0, 5, 9))  # prices and quantities heap on the others
        is_a_list = len(values) > 2 and high - low < 2 * len(values)
        if (column.digits >= 4 or is_a_list) and self._settles_a_label(column):
            return "each of its numbers stands for a name in another column"
        if column.digits < 3 or is_odd.mean() < 0.5 or repeats < len(counts):
            return None
        if len(values) <= _FEWEST_REPEATS and repeats >= _FEWEST_REPEATS * len(values):
            return "it has a few numbers of one length that are not round, as codes are"
        first, last = np.quantile(values, [0.25, 0.75])
        if column.digits >= 4 and (last - first < first / 500 or _is_rough(values[is_odd], counts[is_odd])):
            return "its numbers are of one length and repeat as codes do"
        return None

    def _settles_a_label(self, column: _Column) -> bool:
        """Whether equal values go with one label and the next value with another. Near measures would agree."""
        same, other = column.neighbours
        return same.shape[1] >= _FEWEST_REPEATS and any(
            label.disagreement(same) <= 1 - _NEARLY_ALL and label.disagreement(other) >= 0.5
            for label in self.labels
        )

    def comes_back(self, column: _Column, hints: Hints) -> bool:
        """Whether what seemed an id names things that return now and then, as buyers and zip codes do."""
        values, rows = column.codes[column.filled], column.filled
        if hints.event or hints.event_id or not repeats_apart(values, rows):
            return False
        if hints.lasting:
            return True
        runs = np.cumsum(np.diff(values, prepend=-1) != 0)
        returns = any(repeats_apart(values, each) for each in [days[rows] for days in self.days] or [runs])
        if not returns or self.groups_rows(column, hints):
            return False
        return of_one_form(column.some.to_pandas()) or self._settles_a_label(column)


def _is_daily(values: np.ndarray, days: np.ndarray) -> bool:
    """Whether each day has one value, as with the number of a week or of a load."""
    return _distinct_pairs(values, days) <= LINES * len(pd.unique(days))


def _distinct_pairs(first: np.ndarray, second: np.ndarray) -> int:
    return int((~pd.DataFrame({"first": first, "second": second}).duplicated()).sum())


def _is_rough(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a value's count says little of its neighbours'. For a measure, their roots differ by about 0.5."""
    roots = np.sqrt(counts)
    between = np.interp(values[1::2], values[::2], roots[::2])
    return len(values) > _FEWEST_REPEATS and np.abs(roots[1::2] - between).mean() > 1.5


def _counts_up(column: _Column) -> bool:
    """Whether each new number is the next one, or nearly, over more values than a sorted measure would have."""
    steps = np.diff(column.distinct)
    return len(steps) >= 10 * _FEWEST_VALUES and bool(np.mean((steps > 0) & (steps <= 3)) >= _NEARLY_ALL)
