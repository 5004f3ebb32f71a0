"""A table's columns: the role of each, what training settled about it, and the typing of rows."""

from collections.abc import Mapping
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from anollm_pipeline.columns import notation as notations
from anollm_pipeline.columns import text
from anollm_pipeline.columns.clocks import holds_instants, on_clock
from anollm_pipeline.columns.column import Column, Notation, is_boolean
from anollm_pipeline.columns.debit_credit import negative_side
from anollm_pipeline.columns.frames import named_frame
from anollm_pipeline.columns.hints import Hints
from anollm_pipeline.columns.keys import redrafted
from anollm_pipeline.columns.names import letters, match_names
from anollm_pipeline.columns.numbers import Mark
from anollm_pipeline.columns.roles import draft_role, holds_hours, lacks_years
from anollm_pipeline.columns.times import read_offsets
from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.columns.units import signs_beside, unit_of
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.settings import Role

__all__ = ["NOT_LEARNED", "Column", "Notation", "Schema", "Typed", "as_frame"]

NOT_LEARNED = ("id", "ignore")

_GIVEN = "it was set so"
_SAMPLE_ROWS, _NOTATION_ROWS = 20_000, 5000
_TYPED_KINDS = {"number": "biuf", "time": "M"}  # of dtypes whose cells need no notation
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
        zone: str = "UTC",
    ) -> Self:
        """Settle each column from the training rows. `given` overrides the roles that would be drafted.

        Where too few cells show the decimal mark, `usual_decimal` holds. Pass None to have that refused.
        """
        roles = _checked(given, list(frame.columns))
        columns, every, some, hints = {}, {}, {}, {}
        for position, name in enumerate(frame.columns):
            if roles.get(name) in NOT_LEARNED:
                columns[name] = Column(role=roles[name], why=_GIVEN)
                continue
            cells = every[name] = text.as_text(frame[name], exact=True)
            if name in roles:
                role, why = roles[name], _GIVEN
                if role == "time" and not date_format and lacks_years(cells, is_named=True):
                    raise UserError(
                        f'Column "{name}" has dates with no year, so it cannot be a time. '
                        'Export it with the year, or give it the role "ignore".'
                    )
            else:  # an array's 238th column is "ID" by chance
                hints[name] = Hints.of("" if name == letters(position) else name)
                role, why = draft_role(hints[name], cells, date_format)
            columns[name] = _settled(role, why, cells)
            some[name] = columns[name].bare(text.sample(cells, _SAMPLE_ROWS))
        amounts = {name: some[name] for name in some if columns[name].role == "number"}
        for name, mark in notations.settle_marks(amounts, decimal, usual_decimal).items():
            columns[name] = columns[name].but(decimal=mark, decimal_given=decimal is not None)
        dates = {name: some[name] for name in some if columns[name].role == "time"}
        for name, order in notations.settle_orders(dates, date_format).items():
            columns[name] = columns[name].but(date_order=order, date_format=date_format)
            if zone != "UTC" and holds_instants(dates[name]):
                columns[name] = columns[name].but(zone=zone)
        for name, (role, why) in dict(redrafted(every, columns, hints)).items():
            columns[name] = _settled(role, why, every[name])
        schema = cls(columns=columns)
        if not schema.features:
            reasons = "".join(f' "{name}" is left out: {column.why}.' for name, column in columns.items())
            raise UserError(f"There is no column to learn from.{reasons} Give at least one column a role.")
        for name, texts in schema.apply(frame.iloc[:: len(frame) // _SAMPLE_ROWS + 1]).unreadable.items():
            counts = text.fold(texts).value_counts()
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

    def notation(self, frame: pd.DataFrame) -> dict[str, Notation]:
        """How a file writes its numbers and times, from all its rows or from a sample spread over it."""
        found = self._find(list(frame.columns))
        rows = text.sample(pa.array(np.arange(len(frame))), _NOTATION_ROWS).to_numpy()
        cells = {
            name: self.columns[name].bare(text.as_text(frame[found[name]].take(rows), exact=True))
            for name, role in self.features.items()
            if role in ("number", "time") and frame[found[name]].dtype.kind not in _TYPED_KINDS[role]
        }
        return notations.of_file(cells, self.columns)

    def apply(self, frame: pd.DataFrame, notation: Mapping[str, Notation] | None = None) -> Typed:
        """Type rows of one file. If they are only a part of it, pass the whole file's `notation`."""
        found = self._find(list(frame.columns))
        notation = self.notation(frame) if notation is None else notation
        values: dict[str, Any] = {}
        unreadable, units, offsets = {}, {}, {}
        for name, role in self.features.items():
            column, series = self.columns[name], frame[found[name]]
            if role in ("category", "text"):
                values[name] = column.read_words(series)
            elif (native := column.native(series)) is not None:
                values[name] = native
            else:
                cells = column.bare(text.as_text(series, exact=True))
                written = notation.get(name, Notation(".", None, mixed=False))
                if role == "number":
                    values[name] = column.read_numbers(cells, written)
                    units[name] = signs_beside(cells, values[name])
                else:
                    values[name] = column.read_times(cells, written)
                    offsets[name] = read_offsets(cells, values[name])
                    if column.zone:
                        values[name], offsets[name] = on_clock(
                            column.zone, cells, values[name], offsets[name]
                        )
                unreadable[name] = _unreadable(cells, values[name], column)
        ids = {name: self.columns[name].read_words(frame[found[name]]) for name in self.ids if name in found}
        rows = pd.DataFrame(values, pd.RangeIndex(len(frame)), copy=False)
        return Typed(rows, unreadable, pd.DataFrame(ids), units, offsets)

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


def _settled(role: Role, why: str, cells: pa.Array) -> Column:
    """What a column's own cells settle. Its notation may depend on the other columns too."""
    column = Column(role=role, why=why, boolean=is_boolean(cells, role))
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


def _unreadable(cells: pa.Array, values: np.ndarray, column: Column) -> pd.Series:
    if not len(positions := np.flatnonzero(pd.isna(values))):
        return text.NO_CELLS
    positions = positions[text.without_missing_marks(cells.take(positions)).is_valid().to_numpy(False)]
    texts = pd.Series(text.to_pandas(cells.take(positions)), index=positions)
    return texts[~text.fold(texts).isin(column.missing_words)] if column.missing_words else texts
