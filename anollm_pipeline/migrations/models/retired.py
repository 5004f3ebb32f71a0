"""A signal that models of formats 1 and 2 may have, and that no new model gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.neighbours import squared_distances
from anollm_pipeline.evidence.signals.signal import REACH, Signal
from anollm_pipeline.profile.profiled import ProfiledCells

_COMMON = 0.01  # of the rows


@dataclass(frozen=True, eq=False)
class Neighbours(Signal[ProfiledCells]):
    """How far a row lies from the nearest normal rows, by its bins and its common categories."""

    is_slow: ClassVar[bool] = True

    points: np.ndarray  # [kept rows, axes]
    left_out: Sequence[int] = ()  # fields

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        return []

    def measure(self, rows: ProfiledCells) -> list[Part]:
        points, starts = _points(rows, self.left_out)
        squares = np.add.reduceat(squared_distances(self.points, points), starts, axis=1)
        return [Part("cell_distance", list(range(len(starts))), squares)]


RETIRED = {"neighbours": Neighbours}  # by the name that it is stored under


def _points(rows: ProfiledCells, left_out: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """[rows, axes], and each field's first axis."""
    parts = []
    for field, (target, outcomes) in enumerate(zip(rows.targets.T, rows.profile.outcomes, strict=True)):
        if field in left_out:
            parts.append(np.zeros((len(rows), 1)))
        elif outcomes is None:
            parts.append(np.column_stack([np.nan_to_num(target).clip(-REACH, REACH), np.isnan(target)]))
        elif rows.fields[field].kind == "text":  # its content has signals of its own
            missing = rows[rows.fields[field].column].isna().to_numpy()
            parts.append(np.column_stack([missing, ~missing]))
        else:
            common = outcomes.shares >= min(_COMMON, outcomes.shares.max())
            parts.append(target[:, None] == np.flatnonzero(common))
    starts = np.cumsum([0, *(part.shape[1] for part in parts[:-1])])
    return np.concatenate(parts, axis=1, dtype=np.float32), starts
