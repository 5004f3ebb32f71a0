"""A finding: one row, many with one cause, or none, on which a reviewer decides."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from anollm_pipeline.findings import wording
from anollm_pipeline.findings.kinds import KINDS


class Part(NamedTuple):
    """A cell of the lead row that the finding is about."""

    column_name: str
    value: str | None = None
    expected: str | None = None
    given: str | None = None  # the columns by which that was expected
    signal: str | None = None
    clause: str | None = None  # the words of the check, the model or the rule that picked the cell out


class Rows(NamedTuple):
    """Some rows of a finding. Each array has a place for each row."""

    positions: np.ndarray
    amounts: np.ndarray  # the row's part of the money, or NaN
    parties: np.ndarray | None = (
        None  # hashes. None if the finding is about a column, whoever its rows are of
    )
    marks: np.ndarray | None = None  # positions among the batch's marks, which have the row's own parts
    # For rows that are wrong only together. A case ends once fewer than two of its payments are left.
    cases: np.ndarray | None = None
    payments: np.ndarray | None = None  # from 0 in each case, in order of time
    is_repeat: np.ndarray | None = None  # where one payment of each case is due, and so not at stake

    def take(self, chosen: np.ndarray) -> Rows:
        return Rows._make(None if values is None else values[chosen] for values in self)

    @property
    def stakes(self) -> np.ndarray:
        return self.amounts if self.is_repeat is None else self.amounts * self.is_repeat


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str  # one of `KINDS`
    subject: str | None  # who or what it is about
    parts: tuple[Part, ...]
    figures: Mapping[str, Any]  # all else that its sentence tells, as JSON can hold it
    members: Rows  # of its batch. The first is the lead row
    amount: float  # the money at stake, or NaN
    priority: float
    cause: int
    wide_cause: int
    # A verdict holds for a later finding of its cause whose size is NaN, or lies from `low` to `high`.
    size: float = np.nan
    low: float = np.nan
    high: float = np.nan
    earlier: Rows | None = None  # those that it rests on, by their positions among the past's entries
    hosts: np.ndarray | None = None  # if it is folded: for each row, the place of the finding that shows it
    explains: Collection[str] | None = (
        None  # the kinds that may fold into it, if not all that fold into its kind
    )
    # One of its rows meets a rule, and is grossly wrong in cells that no such rule reads.
    beyond_rules: bool = False

    @property
    def rows(self) -> np.ndarray:
        return self.members.positions

    @cached_property
    def reason(self) -> str:
        return wording.reason(self.kind, self.subject, self.parts, self.figures)

    @property
    def topic(self) -> str:
        """What it says of its rows. A verdict on a row holds through a rescore for the finding with the same."""
        kind = KINDS[self.kind]
        return f"{self.kind} {self.wide_cause:016x}" if kind.is_named or kind.grows else self.kind


def total(amounts: np.ndarray) -> float:
    return np.nan if np.isnan(amounts).all() else float(np.nansum(amounts))


def scaled(amounts: np.ndarray, amount: float) -> np.ndarray:
    """Parts that add up to the amount, for rows that stand for more than themselves."""
    own = total(amounts)
    if np.isnan(amount) or np.isclose(own, amount):
        return amounts
    return amounts * (amount / own) if abs(own) > 0 else np.full(len(amounts), amount / len(amounts))
