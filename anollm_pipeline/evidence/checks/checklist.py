"""All the checks of one model: learning them together, and running them on rows."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self, get_args

import pandas as pd
from pydantic import BaseModel, Field

from anollm_pipeline.evidence.checks.arithmetic import Arithmetic
from anollm_pipeline.evidence.checks.balances import Balance
from anollm_pipeline.evidence.checks.blanks import Filled, OneOfTwo
from anollm_pipeline.evidence.checks.check import BatchCheck, Check, Failure, NormalRows
from anollm_pipeline.evidence.checks.dates import CalendarPart, DateOrder, Hours, PossibleDate
from anollm_pipeline.evidence.checks.fixed_values import FixedByCategory
from anollm_pipeline.evidence.checks.formats import Shape, StrayUnit, Unit
from anollm_pipeline.evidence.checks.known_values import Constant, KnownValues
from anollm_pipeline.evidence.checks.ranges import Range, Sign
from anollm_pipeline.evidence.checks.stray_dates import StrayDate
from anollm_pipeline.evidence.checks.unreadable import SpreadsheetError, Unreadable
from anollm_pipeline.evidence.drifting import drifting_columns
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import Role

# Of two failures in one cell, that of the earlier kind is reported.
_Kinds = (
    Unreadable
    | SpreadsheetError
    | Filled
    | PossibleDate
    | StrayDate
    | Unit
    | StrayUnit
    | Arithmetic
    | Balance
    | OneOfTwo
    | FixedByCategory
    | DateOrder
    | CalendarPart
    | Hours
    | KnownValues
    | Shape
    | Constant
    | Sign
    | Range
)
FAILURE_TYPES = {
    "row": "int64",  # the row's position
    "check": "str",  # its kind
    "column_name": "str",
    "value": "str",
    "expected": "str",
    "clause": "str",  # the sentence
    "adds_to_score": "bool",
}
# These compare a cell with others in its row. If one of those is plainly wrong, they would only repeat it.
_FOLLOW_ON = {"date_order", "calendar"}


class Checklist(BaseModel, frozen=True):
    checks: list[Annotated[_Kinds, Field(discriminator="kind")]]
    whole: list[str] = []  # the columns of whole numbers
    drifting: dict[str, str] = {}  # the columns that detectors leave out, each with why

    @classmethod
    def fit(cls, normal: Cells, roles: Mapping[str, Role]) -> Self:
        """`roles` has the features and the ids."""
        roles = {name: role for name, role in roles.items() if name in normal}
        drifting = drifting_columns(normal, roles)
        history = NormalRows(normal, roles, frozenset(drifting))
        return cls(
            checks=[check for kind in get_args(_Kinds) for check in kind.find(history)],
            whole=[name for name in history.columns("number", drifting=True) if normal.step(name) == 1],
            drifting=drifting,
        )

    @property
    def batch_checks(self) -> list[BatchCheck]:
        return [check for check in self.checks if isinstance(check, BatchCheck)]

    def failures(
        self, rows: Cells, context: bool = True, breaks: list[Failure] | None = None
    ) -> pd.DataFrame:
        """One line for each failed cell, as in FAILURE_TYPES, in the order of the rows.

        For a part of a batch, `breaks` are its share of what the `batch_checks` found in the whole.
        """

        def tested(check: Check) -> Iterable[Failure]:
            if breaks is None or not isinstance(check, BatchCheck):
                return check.test(rows)
            return (each for each in breaks if each.column == check.column and len(each.positions))

        parts = [
            failure.parts(rows, failure.column in self.whole).assign(
                check=check.kind, adds_to_score=check.adds_to_score
            )
            for check in self.checks
            if context or not check.needs_context
            for failure in tested(check)
        ]
        if not parts:
            return _NONE
        table = pd.concat(parts, ignore_index=True).drop_duplicates(["row", "column_name"])
        has_wrong_date = table["row"].isin(table["row"][table["check"].isin(["date", "stray_date"])])
        table = table[~(table["check"].isin(_FOLLOW_ON) & has_wrong_date)].astype(FAILURE_TYPES)
        return table.sort_values("row", kind="stable", ignore_index=True)[list(FAILURE_TYPES)]


_NONE = pd.DataFrame(columns=list(FAILURE_TYPES)).astype(FAILURE_TYPES)
