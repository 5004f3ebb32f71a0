"""How far a row's numbers lie from those of the nearest normal rows, as they are and on signed logs.

Bins are scaled for the network, by a column's bulk. Here one view is plainly standardised, which suits
measurements. The other takes logs and whitens them, so it sees a number that is far too small, and one that
breaks a proportion which the others keep.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.neighbours import KEPT_ROWS, squared_distances
from anollm_pipeline.evidence.signals.signal import REACH, Signal
from anollm_pipeline.profile.cells import Cells, signed_log
from anollm_pipeline.profile.profiled import ProfiledCells

_SHRINKAGE = 0.1  # added to each variance before whitening


@dataclass(frozen=True, eq=False)
class NumberNeighbours(Signal[ProfiledCells]):
    is_slow: ClassVar[bool] = True
    on_logs: ClassVar[bool] = False

    columns: list[str]
    moments: np.ndarray  # [2, columns]: the mean and the deviation
    whitening: np.ndarray  # [columns, columns]. Symmetric, so that each axis stays nearest its own column
    points: np.ndarray

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        columns = [name for name in training.of_kind("number") if name not in training.profile.explained]
        blank = np.empty(0)
        return [cls(columns, blank, blank, blank).refit(training)] if len(columns) > 1 else []

    def refit(self, normal: ProfiledCells) -> Self:
        rows = normal.sample(KEPT_ROWS)
        values = np.ma.masked_invalid(self._values(rows))
        # One mistyped value must not flatten its column.
        filled = np.where(values.mask, np.ma.median(values, 0).filled(0), values.data)
        low, high = np.quantile(filled, np.array([0.01, 0.99]), axis=0, method="nearest")
        reach = np.where(high > low, 3 * (high - low), np.inf)
        values = np.ma.masked_invalid(values.data.clip(low - reach, high + reach))
        deviations = values.std(0).filled(0)
        moments = np.array([values.mean(0).filled(0), np.where(deviations > 0, deviations, 1)])
        signal = replace(self, moments=moments, whitening=np.empty(0))
        if self.on_logs:
            variances, axes = np.linalg.eigh(np.cov(((values - moments[0]) / moments[1]).filled(0).T))
            signal = replace(signal, whitening=(axes / np.sqrt(variances.clip(0) + _SHRINKAGE)) @ axes.T)
        return replace(signal, points=signal._points(rows))

    def measure(self, rows: ProfiledCells) -> list[Part]:
        fields, kind = rows.of_kind("number"), "log_distance" if self.on_logs else "distance"
        squares = squared_distances(self.points, self._points(rows))
        return [Part(kind, [fields[name] for name in self.columns], squares)]

    def _values(self, rows: Cells) -> np.ndarray:
        values = rows.matrix(self.columns)
        return signed_log(values) if self.on_logs else values

    def _points(self, rows: Cells) -> np.ndarray:
        points = np.nan_to_num((self._values(rows) - self.moments[0]) / self.moments[1]).clip(-REACH, REACH)
        return (points @ self.whitening if self.whitening.size else points).astype(np.float32)


class LogNeighbours(NumberNeighbours):
    on_logs = True
