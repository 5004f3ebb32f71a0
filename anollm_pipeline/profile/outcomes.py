"""The values that a category had in the history, and how often."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.profile.bins import MAX_VALUES

OTHER = 0  # a category's first outcome; its known values follow
_UNSEEN = 0.5  # the count of an outcome that training never met


class Outcomes(BaseModel, frozen=True):
    """The values of one category, commonest first, and how often training saw each outcome."""

    labels: list[str | None]
    counts: list[float]

    @classmethod
    def fit(cls, cells: pd.Series) -> Self:
        counts = (
            cells.astype("str")
            .value_counts(dropna=False)
            .sort_index()
            .sort_values(ascending=False, kind="stable")
        )
        known = counts[counts >= 2].head(MAX_VALUES)
        seen = {None if pd.isna(label) else label: count for label, count in known.items()}
        # As Good and Turing saw, values met once tell how often a new one will come.
        others = len(cells) - known.sum() + _UNSEEN
        seen.setdefault(None, _UNSEEN)  # missing is never just another new value
        return cls(labels=list(seen), counts=[others, *seen.values()])

    @cached_property
    def is_new(self) -> np.ndarray:
        """For each outcome, whether training left it without a history."""
        return np.array([True, *(count == _UNSEEN for count in self.counts[OTHER + 1 :])])

    @cached_property
    def shares(self) -> np.ndarray:
        return np.array(self.counts) / sum(self.counts)

    @cached_property
    def places(self) -> dict[str | None, int]:
        return {label: place for place, label in enumerate(self.labels, start=OTHER + 1)}
