"""A finding's cause: what a later row must share with it for the verdict to hold for that row too.

The `cause` is narrow: the same kind of row, of about the same size. Calling a row normal holds for that. The
`wide_cause` is what a standing verdict holds for, and many rows that share one make one finding.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import BLANK, Hashes, cells_of, hash_of, joined, quote, row_keys
from anollm_pipeline.findings.changes.departures import Departures, exception_in
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.profile.hashes import hashed

NEAR, FAR = 3.0, 10.0  # factors by which a later row's size may differ: for the same row, and for its kind
# The checks that a rare kind of row fails by its nature.
_FOLLOW_FROM_A_KIND = ("known_values", "range", "arithmetic")
# The trust in a row that is blamed on a category, since a first time is far more often innocent than wrong.
_NEW_MIX = 0.25


@dataclass(frozen=True)
class Causes:
    """Each `of_` method gives those columns of `MARK_TYPES` that say what a row's cause is."""

    rows: Typed
    columns: FindingColumns
    categories: list[str]
    departures: Departures
    is_odd_without: np.ndarray  # whether a row is over the threshold with its rare values put back

    def of_odd_rows(self, positions: np.ndarray, parts: pd.DataFrame) -> pd.DataFrame:
        """`parts` are those of the rows' reasons, apart from any rare value."""
        top = parts.sort_values("rank").drop_duplicates("row").set_index("row")["column_name"]
        blamed = top.reindex(positions).fillna("").to_numpy(object)
        return self._blaming(positions, blamed)

    def with_exceptions(self, positions: np.ndarray, parts: pd.DataFrame) -> pd.DataFrame:
        """The rows' parts, with any value that may be all that is odd about them, such as a foreign currency."""
        for column in self.departures.columns:
            mine = positions[self.departures.exceptions[positions] == exception_in(column)]
            if len(mine := np.setdiff1d(mine, parts["row"][parts["column_name"] == column])):
                rare = self.parts_of(mine, column, "rare")
                parts = pd.concat([parts, rare.assign(clause=rare["clause"] + " (which is rare)")])
        return parts

    def parts_of(self, positions: np.ndarray, column: str, signal: str) -> pd.DataFrame:
        """For some rows, a part that only says what a cell holds."""
        cells = cells_of(self.rows, column).iloc[positions]
        words = {"value": cells.astype("str"), "clause": f"{column} is " + cells.map(quote).astype("str")}
        return pd.DataFrame(words).assign(row=positions, column_name=column, signal=signal)

    def of_failures(self, failures: pd.DataFrame) -> pd.DataFrame:
        """A row's first failure gives its cause."""
        first = failures.drop_duplicates("row")
        positions, blamed = first["row"].to_numpy(), first["column_name"].to_numpy(object)
        # Clearing one failure says nothing of a row that has another as well.
        every = pd.Series(joined(hashed(failures["check"]), hashed(failures["column_name"])))
        checks = every.groupby(failures["row"].to_numpy()).sum().to_numpy()
        causes = self._blaming(positions, blamed)
        kinds = failures["check"].groupby(failures["row"].to_numpy())
        is_new_value = (kinds.transform("size").eq(1) & failures["check"].eq("known_values"))[
            first.index
        ].to_numpy()
        follows = (
            failures["check"].isin(_FOLLOW_FROM_A_KIND).groupby(failures["row"].to_numpy()).all().to_numpy()
        )
        is_kind = is_new_value | (
            follows & (self.departures.exceptions[positions] != BLANK) & (causes["reach"] == FAR)
        )
        return causes.assign(
            cause=np.where(is_kind, causes["cause"], joined(causes["cause"], checks)),
            wide_cause=np.where(is_kind, causes["wide_cause"], checks),
            reach=np.where(is_kind, causes["reach"], NEAR),
            trust=np.where(is_kind & ~is_new_value, causes["trust"], 1),
        )

    def of_rule(
        self, name: str, columns: list[str], positions: np.ndarray
    ) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
        """The rule, and the names that it read. If it reads only numbers and times, the other party stands in.

        The parts of the cells that it read come with them.
        """
        hashes = self.departures.hashes.take(positions)
        rows = hashes.rows
        read = [column for column in columns if column in rows.values or column in rows.ids]
        names = [column for column in read if column in self.categories] or self.columns.parties[-1:]
        wide = _hash(f"rule {name}", hashes, names)
        actors = self.columns.parties[:1]
        cause = joined(wide, _hash("", hashes, actors) if actors else hashes.of_rows())
        sizes = {"size": np.abs(self._amounts[positions]), "reach": FAR}
        marks = pd.DataFrame({"row": positions, "cause": cause, "wide_cause": wide, "rule": name} | sizes)
        return marks, [self.parts_of(positions, column, "rule") for column in read]

    def _blaming(self, positions: np.ndarray, blamed: np.ndarray) -> pd.DataFrame:
        """`blamed` has each row's top column, or "" from a detector that names none."""
        hashes = self.departures.hashes.take(positions)
        rows = hashes.rows
        cause = _hash("row", hashes, self.categories)
        wide = _hash("row", hashes, self.columns.parties[-1:] or self.categories)
        size, is_number = np.abs(self._amounts[positions]), blamed == ""
        wide[is_number] = cause[is_number]
        categories = np.full(len(rows), BLANK)
        if not self.columns.amount:  # with nothing to compare, only the same cells are the same row
            cause[is_number] = wide[is_number] = row_keys(Typed(rows.values))[is_number]
        for column in set(blamed) - {""}:
            mine = blamed == column
            cells = cells_of(rows, column)[mine]
            if cells.dtype.kind == "f":
                is_number[mine], size[mine] = True, cells.abs().fillna(pd.Series(size)[mine])
            fault = joined(np.full(len(cells), hash_of(column)), _fault(cells, hashes[column][mine]))
            wide[mine] = joined(wide[mine], fault)
            if column in self.categories and column not in self.columns.parties[:1]:
                categories[mine] = fault
            # Among a row's categories and its amount, which is blamed most may change from month to month.
            if column not in (self.columns.amount, *self.categories) or not self.categories:
                cause[mine] = joined(cause[mine], fault)
        novelty, is_odd = self.departures.novelty[positions], self.is_odd_without[positions]
        is_kind = (novelty != BLANK) & (is_number | ~is_odd)
        # Bills in many foreign currencies have odd numbers for one reason. Their size is what they are worth.
        exceptions = self.departures.exceptions[positions]
        is_natural = is_kind & (exceptions != BLANK) & (blamed != "")
        trust = np.select([is_natural & is_number, np.isin(blamed, self.categories)], [0, _NEW_MIX], 1)
        wide = np.where(is_kind, np.where(is_number & (exceptions != BLANK), exceptions, novelty), wide)
        size = np.where(is_kind & bool(self.columns.amount), np.abs(self._amounts[positions]), size)
        return pd.DataFrame(
            {
                "row": positions,
                "cause": np.where(is_kind, novelty, cause),
                "wide_cause": wide,
                "size": np.where(is_kind & ~is_odd & ~is_number, np.nan, size),
                "reach": np.where(is_kind, FAR, NEAR),
                "blamed": categories,
                "trust": trust,
            }
        )

    @cached_property
    def _amounts(self) -> np.ndarray:
        return self.columns.amounts(self.rows)


def _fault(cells: pd.Series, values: np.ndarray) -> np.ndarray:
    """What two blamed cells must share: a number's sign, a time's part of the day and week, or else the value."""
    if cells.dtype.kind == "f":
        return hashed(np.sign(cells))
    if cells.dtype.kind == "M":
        return hashed(cells.dt.hour // 6 + 4.0 * (cells.dt.day_of_week > 4))
    return values


def _hash(kind: str, hashes: Hashes, columns: list[str] | tuple[str, ...]) -> np.ndarray:
    return joined(np.full(len(hashes.rows), hash_of(kind)), *(hashes[name] for name in columns))
