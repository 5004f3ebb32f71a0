"""A table's columns: the role of each, what training settled about it, and the typing of rows."""

from collections.abc import Mapping
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from anollm_pipeline.columns import notation, zones
from anollm_pipeline.columns.column import Column, is_boolean
from anollm_pipeline.columns.debit_credit import negative_side
from anollm_pipeline.columns.frames import named_frame
from anollm_pipeline.columns.names import letters, match_names
from anollm_pipeline.columns.numbers import Mark
from anollm_pipeline.columns.roles import Guess, draft_role, holds_hours
from anollm_pipeline.columns.text import as_text, fold, to_pandas, without_blanks, without_missing_marks
from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.columns.units import signs_beside, unit_of
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.settings import Role

__all__ = ["NOT_LEARNED", "Column", "Schema", "Typed", "as_frame"]

NOT_LEARNED = ("id", "ignore")

_SAMPLE_ROWS = 20_000
_USUAL_SHARE = 0.005  # of the training rows, for a word in a number column to mean missing and not a slip


class Schema(BaseModel, frozen=True):
    columns: dict[str, Column]

    @classmethod
    def draft(
        cls,
        frame: pd.DataFrame,
        given: Mapping[str, Role] = {},
        *,
        decimal: Mark | None = None,
        date_format: str | None = None,
        usual_decimal: Mark | None = ".",
    ) -> Self:
        """Settle each column from the training rows. `given` overrides the roles that would be drafted.

        Where no cell shows the decimal mark, `usual_decimal` holds. Pass None to have that refused.
        """
        roles = _checked(given, list(frame.columns))
        cells = {
            name: as_text(frame[name], exact=True) for name in frame if roles.get(name) not in NOT_LEARNED
        }
        guesses: dict[str, Guess] = {}
        for position, name in enumerate(frame.columns):
            hint = "" if name == letters(position) else name  # an array's 238th column is "ID" by chance
            guesses[name] = (
                (roles[name], "it was set so")
                if name in roles
                else draft_role(hint, cells[name], date_format)
            )
        columns = {name: _settled(guess, cells.get(name)) for name, guess in guesses.items()}
        amounts = {name: c.bare(cells[name]) for name, c in columns.items() if c.role == "number"}
        for name, mark in notation.settle_marks(amounts, decimal, usual_decimal).items():
            columns[name] = columns[name].but(decimal=mark, decimal_given=decimal is not None)
        dates = {name: cells[name] for name, column in columns.items() if column.role == "time"}
        for name, order in notation.settle_orders(dates, date_format).items():
            zone = zones.zone_of(dates[name], order, date_format)
            columns[name] = columns[name].but(date_order=order, date_format=date_format, zone=zone)
        schema = cls(columns=columns)
        if not schema.features:
            reasons = "".join(f' "{name}" is left out: {column.why}.' for name, column in columns.items())
            raise UserError(f"There is no column to learn from.{reasons} Give at least one column a role.")
        for name, texts in schema.apply(frame.iloc[:: len(frame) // _SAMPLE_ROWS + 1]).unreadable.items():
            counts = fold(texts).value_counts()
            usual = counts.index[counts >= max(3, _USUAL_SHARE * min(len(frame), _SAMPLE_ROWS))]
            columns[name] = columns[name].but(missing_words=sorted(usual))
        return cls(columns=columns)

    @property
    def features(self) -> dict[str, Role]:
        """The columns that models learn from."""
        return {name: column.role for name, column in self.columns.items() if column.role not in NOT_LEARNED}

    @property
    def ids(self) -> list[str]:
        """The columns of which only the written form is checked."""
        return [name for name, column in self.columns.items() if column.role == "id"]

    def apply(self, frame: pd.DataFrame) -> Typed:
        """Type the rows. Pass one file's rows at a time: a file may show a notation of its own."""
        found = self._find(list(frame.columns))
        values: dict[str, Any] = {}
        written: dict[str, pa.Array] = {}
        for name, role in self.features.items():
            column, series = self.columns[name], frame[found[name]]
            if role in ("category", "text"):
                values[name] = to_pandas(column.read_words(as_text(series)))
            else:
                values[name] = column.native(series)
                if values[name] is None:
                    written[name] = column.bare(as_text(series, exact=True))
        for name, mark in notation.marks_in_use(written, self.columns).items():
            values[name] = self.columns[name].read_numbers(written[name], mark)
        for name, order in notation.orders_in_use(written, self.columns).items():
            values[name] = self.columns[name].read_times(written[name], order)
        unreadable = {
            name: _unreadable(cells, values[name], self.columns[name]) for name, cells in written.items()
        }
        if any(column.zone for column in self.columns.values()):
            # Every time gets a zone then, since pandas takes no gap between one with a zone and one without.
            for name in [name for name, role in self.features.items() if role == "time"]:
                values[name] = zones.in_zone(values[name], self.columns[name].zone or "UTC")
        units = {
            name: signs_beside(written[name], values[name]) for name in written if values[name].dtype == float
        }
        ids = {
            name: to_pandas(without_blanks(as_text(frame[found[name]]))) for name in self.ids if name in found
        }
        return Typed(
            pd.DataFrame(values, index=pd.RangeIndex(len(frame)), copy=False),
            {name: cells for name, cells in unreadable.items() if cells is not None},
            pd.DataFrame(ids, index=pd.RangeIndex(len(frame)), copy=False),
            {name: signs for name, signs in units.items() if len(signs)},
        )

    def _find(self, present: list[str]) -> dict[str, str]:
        found = match_names(self.columns, present)
        if missing := [name for name in self.features if name not in found]:
            spare = [name for name in present if name not in found.values()]
            names = ", ".join(f'"{name}"' for name in missing)
            raise UserError(
                f"The rows lack the column{'s' * (len(missing) > 1)} {names}, which the model learned from."
                + did_you_mean(missing[0], spare)
            )
        return found


def as_frame(rows: Any, like: Schema | None = None) -> pd.DataFrame:
    """A DataFrame or an array as a frame with text names and a RangeIndex.

    Unnamed columns become A, B, ..., AA, or take the names of `like` by position.
    """
    return named_frame(rows, [list(like.columns), list(like.features)] if like else [])


def _settled(guess: Guess, cells: pa.Array | None) -> Column:
    """What a column's own cells settle. Its notation may depend on the other columns too."""
    role, why = guess
    column = Column(role=role, why=why, boolean=cells is not None and is_boolean(cells, role))
    if role != "number":
        return column
    negative = negative_side(cells)
    return column.but(negative=negative, unit=None if negative else unit_of(cells), hours=holds_hours(cells))


def _checked(given: Mapping[Any, Role], names: list[str]) -> dict[str, Role]:
    """The given roles under the frame's own spelling of each name. An array's columns go by number too."""
    given = {
        letters(name) if isinstance(name, int) and str(name) not in names else str(name): role
        for name, role in given.items()
    }
    found = match_names(given, names)
    for name, role in given.items():
        if role not in get_args(Role):
            raise UserError(f'Column "{name}" has the role "{role}". Use one of {", ".join(get_args(Role))}.')
        if name not in found and role not in NOT_LEARNED:
            raise UserError(
                f'A role is set for "{name}", but there is no such column.{did_you_mean(name, names)}'
            )
    return {found[name]: role for name, role in given.items() if name in found}


def _unreadable(cells: pa.Array, values: np.ndarray, column: Column) -> pd.Series | None:
    positions = np.flatnonzero(pd.isna(values))
    if len(positions) == cells.null_count:
        return None
    positions = positions[
        without_missing_marks(cells.take(positions)).is_valid().to_numpy(zero_copy_only=False)
    ]
    texts = pd.Series(to_pandas(cells.take(positions)), index=positions)
    if column.missing_words:
        texts = texts[~fold(texts).isin(column.missing_words)]
    return texts if len(texts) else None
