"""The shape of a signal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic.alias_generators import to_snake

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.profiled import ProfiledCells

REACH = 30  # standard deviations; further out than that, the surprise alone keeps growing


@dataclass(frozen=True, eq=False)
class Signal[Rows: ProfiledCells = Any](ABC):
    """One way of looking at rows. Its fields are all that is stored: arrays, `Counts`, and what JSON can hold."""

    reads_categories_only: ClassVar[bool] = False
    reads_network: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, training: Rows, held_out: Rows) -> Sequence[Self]:
        """As many as the table calls for, which may be none. `held_out` only guides choices."""

    @abstractmethod
    def measure(self, rows: Rows) -> list[Part]:
        """The same kinds and fields for any rows."""

    @property
    def name(self) -> str:
        return to_snake(type(self).__name__)

    @property
    def traits(self) -> dict[str, float]:
        """What it knows of its own worth, beside what `evidence.traits` finds for every signal."""
        return {}

    def refit(self, normal: Rows) -> Self:
        """With the same choices, from other rows. For a signal that stores rows or counts."""
        return self

    def summarize(self, rows: Cells) -> list[Counts]:
        """What these rows add to the context of others."""
        return []

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        """If the context includes the rows to be measured, each is left out of its own evidence."""
        return self

    def blamed(self, rows: Rows, own: np.ndarray, mismatches: np.ndarray) -> np.ndarray:
        """Its score, moved to other cells if `mismatches` among the categories show the fault there."""
        return own

    def remarks(self, rows: Rows, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        """For some cells, where it knows better than the network: what was `expected`, and what that is `given`.

        A `note` may stand in where nothing was expected.
        """
        return None


def spread(held_out: np.ndarray, least: float, level: float = 0.95) -> tuple[float, float]:
    """The median of a signal on held-out rows, and its unit: the way from there to the quantile at `level`.

    `least` keeps a signal that hardly varies in normal rows from being blown up into noise.
    """
    if not len(held_out):
        return 0.0, least
    median, high = np.median(held_out), np.quantile(held_out, level, method="lower")  # never the one wildest
    return float(median), max(float(high - median), least)


def softplus(values: np.ndarray, sharpness: float = 1) -> np.ndarray:
    scaled = sharpness * values
    return (np.maximum(scaled, 0) + np.log1p(np.exp(-np.abs(scaled)))) / sharpness
