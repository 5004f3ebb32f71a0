"""How far a row lies from the normal rows nearest to it, field by field.

It sees the fine shape of the data, which a network cannot learn from a few hundred rows. Numbers count by their
bins. Of a category only the common values count, so that a rare value matters where values are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch

from anollm_pipeline.evidence.signals.signal import REACH, EncodedRows, Signal
from anollm_pipeline.model.device import inference

KEPT_ROWS = 4096
_NEIGHBOURS = 3
_BLOCK_ROWS = 4096  # whose neighbours are held at once
_COMMON = 0.01  # of the rows


@dataclass(frozen=True, eq=False)
class Neighbours(Signal):
    is_slow: ClassVar[bool] = True

    points: np.ndarray  # [kept rows, axes]
    left_out: Sequence[int] = ()  # fields

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> list[Self]:
        # In a table of numbers alone, `number_neighbours` sees all there is.
        if len(training.of_kind("number")) == len(training.fields) > 1:
            return []
        left_out = [field for name, field in training.of_kind("number").items() if name in training.explained]
        return [cls(np.empty(0), left_out).refit(training)]

    def refit(self, normal: EncodedRows) -> Self:
        return replace(self, points=_points(normal.sample(KEPT_ROWS), self.left_out)[0])

    def measure(self, rows: EncodedRows) -> np.ndarray:
        points, starts = _points(rows, self.left_out)
        return np.add.reduceat(squared_distances(self.points, points), starts, axis=1)


def squared_distances(kept: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[points, axes]: along each axis, the mean over the nearest kept rows."""
    squares = np.zeros(points.shape)
    for start in range(0, len(points), _BLOCK_ROWS):
        part = points[start : start + _BLOCK_ROWS]
        nearest = kept[nearest_rows(kept, part, _NEIGHBOURS)]
        squares[start : start + _BLOCK_ROWS] = np.square(nearest - part[:, None]).mean(1)
    return squares


def nearest_rows(kept: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """[points, count]: the positions of the nearest kept rows, by one matrix product for each few points."""
    known, found = torch.from_numpy(kept), []
    half_squares = known.square().sum(1) / -2
    with inference(known.device):
        for part in torch.from_numpy(points).split(128):
            closeness = torch.nn.functional.linear(part, known, half_squares)
            found.append(_top_positions(closeness.numpy(), min(count, len(known))))
    return np.concatenate(found)


def _top_positions(values: np.ndarray, count: int) -> np.ndarray:
    """Each row's positions, by a pass for each. For a few, that beats `topk` severalfold. It overwrites `values`."""
    places = np.empty((len(values), count), dtype=int)
    for place in places.T:
        place[:] = values.argmax(1)
        values[np.arange(len(values)), place] = -np.inf
    return places


def _points(rows: EncodedRows, left_out: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """[rows, axes], and each field's first axis."""
    parts = []
    for field, (target, outcomes) in enumerate(zip(rows.targets.T, rows.vocabulary.outcomes, strict=True)):
        if field in left_out:
            parts.append(np.zeros((len(rows), 1)))
        elif outcomes is None:
            parts.append(np.column_stack([np.nan_to_num(target).clip(-REACH, REACH), np.isnan(target)]))
        elif field in rows.texts:  # its content has signals of its own
            missing = rows.texts[field].codes < 0
            parts.append(np.column_stack([missing, ~missing]))
        else:
            common = outcomes.shares >= min(_COMMON, outcomes.shares.max())
            parts.append(target[:, None] == np.flatnonzero(common))
    starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
    return np.concatenate(parts, axis=1, dtype=np.float32), starts
