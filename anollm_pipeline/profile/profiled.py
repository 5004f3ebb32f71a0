"""What the history says of a table as a whole, and rows in the light of it."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile import wording
from anollm_pipeline.profile.bins import Field
from anollm_pipeline.profile.cells import Cells, evenly_spaced, label_keys
from anollm_pipeline.profile.counts import look_up
from anollm_pipeline.profile.outcomes import Outcomes


@dataclass(frozen=True)
class Profile:
    binned: list[Field]
    outcomes: list[Outcomes | None]  # for each of those; None for a number
    verbatim: Sequence[
        str
    ] = ()  # ids and times, which no bin can stand for and which are also judged as written
    explained: frozenset[str] = (
        frozenset()
    )  # numbers that their groups account for, so that their own size says nothing
    twins: Sequence[list[str]] = ()  # columns that say the same

    @cached_property
    def fields(self) -> list[Field]:
        return [*self.binned, *(Field(name=name, column=name, kind="verbatim") for name in self.verbatim)]

    @property
    def explained_fields(self) -> list[int]:
        return [index for index, field in enumerate(self.binned) if field.column in self.explained]

    @cached_property
    def categories(self) -> dict[int, Outcomes]:
        return {field: outcomes for field, outcomes in enumerate(self.outcomes) if outcomes is not None}


class ProfiledCells(Cells):
    def __init__(self, cells: Cells, profile: Profile, targets: np.ndarray) -> None:
        """`targets` [rows, binned fields] has a number's bin (NaN for missing), or a category's outcome."""
        self.rows, self._views = cells.rows, cells._views
        self.profile, self.targets = profile, targets
        self._worked_out: dict[Hashable, Any] = {}

    @property
    def fields(self) -> list[Field]:
        return self.profile.fields

    def with_profile(self, profile: Profile) -> Self:
        rows = copy(self)
        rows.profile = profile
        return rows

    def take(self, rows: np.ndarray | slice) -> Self:
        taken = copy(self)
        ProfiledCells.__init__(taken, super().take(rows), self.profile, self.targets[rows])
        return taken

    def sample(self, most: int) -> Self:
        return self if len(self) <= most else self.take(evenly_spaced(len(self), most))

    def once[T](self, work: Callable[..., T], *arguments: Hashable) -> T:
        """`work(rows, *arguments)`, kept so that a signal's remarks need not measure again."""
        if (key := (work, *arguments)) not in self._worked_out:
            self._worked_out[key] = work(self, *arguments)
        return self._worked_out[key]

    def of_kind(self, *kinds: str) -> dict[str, int]:
        """The columns whose fields are of these kinds, each with its field."""
        return {field.column: index for index, field in enumerate(self.fields) if field.kind in kinds}

    @property
    def as_written(self) -> dict[str, int]:
        """Every column, with the field that stands for its whole cell."""
        return self.of_kind("category", "text", "number", "verbatim")

    def spelled(self, field: int, keys: np.ndarray) -> pd.Series:
        """A category's values as the history wrote them, from their keys. Missing for one that it seldom had."""
        labels, spellings = self.profile.categories[field].labels, self.fields[field].spellings
        known = label_keys(labels)
        order = np.argsort(known)
        places, distinct = pd.factorize(look_up(known[order], order + 1, keys))
        found = (labels[place - 1] if place else None for place in distinct)
        texts = pd.array([label and spellings.get(label, label) for label in found], dtype="str")
        return wording.cut(pd.Series(texts.take(places)))

    def zeros(self) -> np.ndarray:
        return np.zeros((len(self), len(self.fields)), order="F")
