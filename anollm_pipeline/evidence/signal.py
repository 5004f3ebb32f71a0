"""What the signals read, and how each is brought to one scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from anollm_pipeline.model.network.topics import Texts
from anollm_pipeline.model.network.vocabulary import Encoded, Vocabulary

REACH = 30  # standard deviations; further out than that, the surprise alone keeps growing


@dataclass(frozen=True)
class EncodedRows:
    """Rows as the signals see them."""

    vocabulary: Vocabulary
    table: Encoded
    texts: dict[int, Texts]  # by field

    def __len__(self) -> int:
        return len(self.table.cells)

    @cached_property
    def targets(self) -> np.ndarray:
        """[rows, fields]: a number's bin (NaN for missing), or a category's outcome."""
        return self.table.targets.numpy()[self.table.cells.numpy()]

    def take(self, rows: np.ndarray | slice) -> Self:
        texts = {field: replace(part, codes=part.codes[rows]) for field, part in self.texts.items()}
        return replace(self, table=replace(self.table, cells=self.table.cells[rows]), texts=texts)

    def sample(self, most: int) -> Self:
        """Evenly spaced rows, so that all dates are among them."""
        return self if len(self) <= most else self.take(np.linspace(0, len(self) - 1, most).astype(int))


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
