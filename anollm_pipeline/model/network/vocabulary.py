"""Turns binned cells into the numbers that the network reads and predicts.

Every field owns a run of *slots* in one table of learned vectors. A category has a slot for each value seen
at least twice, one for missing and one for all others. A number has a slot for missing, one for its slope,
and a row of knots between which it interpolates, so that neighbouring bins look alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel
from torch import Tensor

from anollm_pipeline.profile.bins import Field, PastField
from anollm_pipeline.profile.outcomes import OTHER, Outcomes

_KNOTS, _REACH = 17, 4.0  # the knots span this many standard deviations on each side


@dataclass(frozen=True)
class Encoded:
    """A table as positions in a list of its distinct cells, so that each is prepared once."""

    cells: Tensor  # [rows, fields]
    slots: Tensor  # [distinct, 3]
    weights: Tensor  # [distinct, 3], of those slots
    targets: Tensor  # [distinct]: a number's bin (NaN for missing), or a category's outcome
    words: Tensor  # [distinct, width], from the base model; the width is 0 without one
    past: Encoded | None = None  # the same rows' past fields, by a vocabulary of their own

    def take(self, rows: np.ndarray | slice | Tensor) -> Encoded:
        return replace(self, cells=self.cells[rows], past=self.past and self.past.take(rows))

    def to(self, device: torch.device) -> Encoded:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(self, **{name: part.to(device) for name, part in parts.items() if part is not None})


class Vocabulary(BaseModel, frozen=True):
    outcomes: list[Outcomes | None]  # for each field; None for a number

    @classmethod
    def fit(cls, binned: Sequence[Field | PastField], cells: pd.DataFrame) -> Self:
        return cls(
            outcomes=[
                None if field.bins and field.bins.binning == "standard" else Outcomes.fit(cells[field.name])
                for field in binned
            ]
        )

    @cached_property
    def numbers(self) -> list[int]:
        return [field for field, outcomes in enumerate(self.outcomes) if outcomes is None]

    @cached_property
    def categories(self) -> dict[int, Outcomes]:
        return {field: outcomes for field, outcomes in enumerate(self.outcomes) if outcomes is not None}

    @cached_property
    def starts(self) -> list[int]:
        """Each field's first slot, then the number of slots."""
        sizes = [_KNOTS + 2 if outcomes is None else len(outcomes.counts) for outcomes in self.outcomes]
        return np.cumsum([0, *sizes]).tolist()

    def encode(self, cells: pd.DataFrame) -> tuple[Encoded, list[tuple[str, str | None]]]:
        """Also gives the field and label of each distinct cell, from which the caller may fill `words`."""
        codes, targets = [], []
        distinct: list[tuple[str, str | None]] = []
        for (name, column), outcomes in zip(cells.items(), self.outcomes, strict=True):
            code, labels = _distinct(column)
            codes.append(code + len(distinct))
            distinct += [(name, label) for label in labels]
            if outcomes is None:
                targets.append(np.array(labels, dtype=float))
            else:
                targets.append(np.array([outcomes.places.get(label, OTHER) for label in labels], dtype=float))
        field = np.repeat(np.arange(len(targets)), [len(part) for part in targets])
        target = np.concatenate(targets)
        slots, weights = _slots(target, np.isin(field, self.numbers))
        encoded = Encoded(
            cells=torch.from_numpy(np.column_stack(codes)),
            slots=torch.from_numpy(slots + np.take(self.starts, field)[:, None]),
            weights=torch.from_numpy(weights).float(),
            targets=torch.from_numpy(target).float(),
            words=torch.zeros(len(target), 0),
        )
        return encoded, distinct


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[str | None]]:
    """Each cell's position among the column's labels, the first of which is missing."""
    if not isinstance(cells := column.array, pd.Categorical):
        cells = pd.Categorical(cells)
    codes, used = pd.factorize(np.append(-1, cells.codes))
    return codes[1:], [None, *cells.categories.array[used[1:]].tolist()]


def _slots(target: np.ndarray, is_number: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slots, weights = np.zeros((len(target), 3), dtype=np.int64), np.zeros((len(target), 3))
    slots[~is_number, 0], weights[:, 0] = target[~is_number], 1
    present = is_number & ~np.isnan(target)
    z = target[present].clip(-_REACH, _REACH)
    place = (z + _REACH) / (2 * _REACH) * (_KNOTS - 1)
    below = np.minimum(place.astype(int), _KNOTS - 2)
    slots[present] = np.column_stack([np.ones_like(below), 2 + below, 3 + below])
    weights[present] = np.column_stack([z, below + 1 - place, place - below])
    return slots, weights
