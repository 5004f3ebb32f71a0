"""One column: its role, what training settled about it, and how its cells are read."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from anollm_pipeline.columns import debit_credit, numbers, times
from anollm_pipeline.columns.text import TEXT, as_text, matches, to_pandas, without_blanks
from anollm_pipeline.columns.units import without_unit
from anollm_pipeline.settings import Role

# False and true in turn, as programs and spreadsheets in several languages write them.
_TRUTHS = pa.array(["false", "true", "0", "1", "0.0", "1.0", "falsch", "wahr", "faux", "vrai"], TEXT)


class Notation(NamedTuple):
    """How one file writes a number or time column."""

    mark: numbers.Mark
    order: times.Order | None
    mixed: bool  # many cells are written in a second way: 2,5 among 2.5, or day numbers among dates


class Column(BaseModel, frozen=True):
    role: Role
    why: str = ""
    decimal: numbers.Mark = "."  # for numbers such as 1.234
    decimal_given: bool = False  # by the user
    unit: str | None = None  # written beside every number, such as kg
    negative: debit_credit.Side | None = None  # for amounts such as 12.50 CR
    hours: bool = False  # a number written as 14:30
    boolean: bool = False  # so 1 and true are one value
    missing_words: list[str] = []  # such as Unknown, which normal rows often hold for a number or time
    date_order: times.Order | None = None  # for dates such as 01/02/2026
    date_format: str | None = None
    zone: str | None = None  # on whose clock a time in UTC is read

    @property
    def sql_type(self) -> Literal["DOUBLE", "TIMESTAMP", "VARCHAR"]:
        """The widest type of its kind, since whole numbers may later hold 2.6 and dates a time of day.

        A VARCHAR column shows its cells as typed. The others show `Typed.values`.
        """
        if self.role == "number" and not self.hours:
            return "DOUBLE"
        return "TIMESTAMP" if self.role == "time" else "VARCHAR"

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def native(self, series: pd.Series) -> np.ndarray | None:
        """The values of a number or time column that needs no reading, else None."""
        kind = series.dtype.kind
        if self.role == "time":
            naive = kind == "M" and isinstance(series.dtype, np.dtype)
            return series.to_numpy(times.TIME, copy=True) if naive else None
        if kind not in "biuf":
            return None
        if kind == "f" and getattr(series.dtype, "itemsize", 8) == 4:
            # By way of its shortest spelling, the float32 26.15 is 26.15 and not 26.149999618.
            values = as_text(series).cast(pa.float64()).to_numpy(zero_copy_only=False)
        else:
            values = series.to_numpy(dtype=float, na_value=np.nan)
        return None if np.isinf(values).any() else values + 0.0

    def bare(self, cells: pa.Array) -> pa.Array:
        """The cells without the words that this column writes beside its numbers."""
        return debit_credit.with_signs(without_unit(cells, self.unit), self.negative)

    def read_words(self, series: pd.Series) -> pd.api.extensions.ExtensionArray:
        cells = without_blanks(as_text(series))
        if self.boolean:
            position = _truth_position(cells)
            foreign = pc.greater(position, 1).fill_null(False)
            cells = pc.if_else(foreign, _TRUTHS.take(pc.bit_wise_and(position, 1)), cells)
        return to_pandas(cells)

    def read_numbers(self, cells: pa.Array, notation: Notation) -> np.ndarray:
        if self.hours:
            return numbers.read_hours(cells)
        values = numbers.read_numbers(cells, notation.mark, mixed=notation.mixed)
        if self.boolean and (words := np.isnan(values)).any():
            values[words] = _truth_position(cells.filter(words)).to_numpy(zero_copy_only=False) % 2
        return values

    def read_times(self, cells: pa.Array, notation: Notation) -> np.ndarray:
        values = times.read_times(cells, notation.order, self.date_format)
        if notation.mixed:
            counted = np.isnat(values) & matches(cells, times.COUNTED)
            values[counted] = times.read_counted(numbers.read_numbers(cells.filter(counted)))
        return values


def is_boolean(cells: pa.Array, role: Role) -> bool:
    """Whether a category holds only true and false, or a number only 1 and 0."""
    spellings = {"category": range(2), "number": range(2, 6)}.get(role, ())
    distinct = cells.drop_null().unique()
    return len(distinct) > 0 and bool(np.isin(_truth_position(distinct), spellings).all())


def _truth_position(cells: pa.Array) -> pa.Array:
    return pc.index_in(pc.ascii_lower(pc.utf8_trim_whitespace(cells)), _TRUTHS)
