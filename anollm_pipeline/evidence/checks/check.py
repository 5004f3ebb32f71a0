"""The shape of a check, and how much of the history must bear one out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import Role

# The share of the history that may break a check. Those rows are taken for faults, and their like is flagged.
RELATION_EXCEPTIONS = 0.025  # for a formula, which cannot hold in the other rows by chance
HABIT_EXCEPTIONS = 0.002  # for what is merely usual, such as a filled cell
MIN_SUPPORT = 20  # rows


@dataclass(frozen=True)
class NormalRows:
    """The normal rows that checks are learned from."""

    cells: Cells
    roles: dict[str, Role]  # of the features and the ids
    drifting: frozenset[str]  # columns whose next values will be new

    def columns(self, *roles: Role, drifting: bool = False) -> list[str]:
        return [
            name
            for name, role in self.roles.items()
            if role in roles and (drifting or name not in self.drifting)
        ]


@dataclass(frozen=True)
class Failure:
    """Some rows' cells of one column. Texts are one for all of the rows, or a Series with one for each."""

    column: str
    positions: np.ndarray
    expected: str | pd.Series
    value: pd.Series | None = None  # in place of the cell, and written as it stands
    remark: pd.Series | None = None  # in place of "expected ..."

    def within(self, start: int, end: int) -> Failure:
        """Of the rows from `start` up to `end`, numbered afresh."""
        mine = (start <= self.positions) & (self.positions < end)
        texts = {
            name: each[mine].reset_index(drop=True)
            for name, each in vars(self).items()
            if isinstance(each, pd.Series)
        }
        return replace(self, positions=self.positions[mine] - start, **texts)

    def parts(self, cells: Cells, whole: bool) -> pd.DataFrame:
        if self.value is None:
            value = wording.shown(cells, self.column, self.positions, whole)
            in_clause = wording.quoted(value) if cells[self.column].dtype == "str" else value
        else:
            value, in_clause = self.value.str.removeprefix('"').str.removesuffix('"'), self.value
        remark = "expected " + self.expected if self.remark is None else self.remark
        columns = {
            "row": self.positions,
            "column_name": self.column,
            "value": value,
            "expected": self.expected,
            "clause": f"{self.column} is " + in_clause.fillna("missing") + " (" + remark + ")",
        }
        return pd.DataFrame(columns)


class Check(BaseModel, frozen=True):
    # False where a failure is as often a change, such as a new department, or needs the rows around it.
    adds_to_score: ClassVar[bool] = True
    needs_context: ClassVar[bool] = False

    kind: str

    @classmethod
    def find(cls, history: NormalRows) -> Iterator[Self]:
        """Every check of this kind that the history bears out."""
        raise NotImplementedError

    def test(self, rows: Cells) -> Iterator[Failure]:
        raise NotImplementedError


class BatchCheck(Check, frozen=True):
    """It compares a row with others that may lie anywhere in the batch, so it is not tested a chunk at a time."""

    needs_context: ClassVar[bool] = True

    column: str

    @property
    def reads(self) -> list[str]:
        """The columns that `test` needs."""
        raise NotImplementedError


def failing(column: str, wrong: np.ndarray, expected: str) -> Iterator[Failure]:
    if wrong.any():
        yield Failure(column, np.flatnonzero(wrong), expected)
