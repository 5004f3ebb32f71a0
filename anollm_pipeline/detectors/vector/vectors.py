"""The one way from a mixed table to vectors, fitted on training rows.

It follows the baselines of the AnoLLM paper: standardised numbers, and one-hot categories with rare values
grouped.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.columns.text import fold
from anollm_pipeline.detectors.vector.text_vectors import Sentences, Terms
from anollm_pipeline.profile.cells import LARGEST, signed_log
from anollm_pipeline.settings import ModelSettings, Role

_RARE = 0.01
_FARTHEST = 1e6  # standard deviations; the networks square this in single precision


class Scale(BaseModel, frozen=True):
    kind: Literal["scale"] = "scale"
    log: bool
    mean: float = 0
    deviation: float = 1

    @classmethod
    def fit(cls, cells: pd.Series, log: bool) -> Self:
        numbers = cls(log=log)._numbers(cells.dropna())
        if not len(numbers) or np.ptp(numbers) == 0:
            return cls(log=log, mean=numbers[:1].sum())
        return cls(log=log, mean=numbers.mean(), deviation=numbers.std() or 1)

    def transform(self, cells: pd.Series) -> np.ndarray:
        return ((self._numbers(cells) - self.mean) / self.deviation).clip(-_FARTHEST, _FARTHEST)[:, None]

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        numbers = cells.to_numpy(dtype=float).clip(-LARGEST, LARGEST)
        return signed_log(numbers) if self.log else numbers


class OneHot(BaseModel, frozen=True):
    kind: Literal["one_hot"] = "one_hot"
    values: list[str]  # one more slot, the last, takes the rare and the new

    @classmethod
    def fit(cls, cells: pd.Series) -> Self:
        counts = cells.value_counts()
        return cls(values=sorted(counts.index[counts >= _RARE * len(cells)]))

    def transform(self, cells: pd.Series) -> np.ndarray:
        return np.eye(len(self.values) + 1)[pd.Index(self.values, dtype="str").get_indexer(cells)]


class Part(BaseModel, frozen=True):
    """How a column, or one aspect of a time, becomes a slice of the vector."""

    encoder: Scale | OneHot | Terms | Sentences
    has_blanks: bool

    def transform(self, cells: pd.Series) -> np.ndarray:
        blank = cells.isna().to_numpy()
        filled = self.encoder.transform(cells[~blank])
        block = np.zeros((len(cells), filled.shape[1]))
        block[~blank] = filled
        return np.column_stack([block, blank]) if self.has_blanks else block


class Vectoriser(BaseModel, frozen=True):
    features: dict[str, Role]
    parts: list[Part]

    @classmethod
    def fit(cls, values: pd.DataFrame, features: dict[str, Role], settings: ModelSettings) -> Self:
        parts = []
        for kind, cells in _parts(values, features):
            encoder: Scale | OneHot | Terms | Sentences
            if kind in ("number", "gap"):
                encoder = Scale.fit(cells, log=kind == "gap" or settings.signed_log)
            elif kind == "category" or cells.isna().all():
                encoder = OneHot.fit(cells)
            elif settings.vectors == "tfidf":
                encoder = Terms.fit(cells.dropna())
            else:
                encoder = Sentences.fit(cells.dropna(), settings)
            parts.append(Part(encoder=encoder, has_blanks=bool(cells.hasnans)))
        return cls(features=features, parts=parts)

    def transform(self, values: pd.DataFrame) -> np.ndarray:
        pairs = zip(self.parts, _parts(values, self.features), strict=True)
        return np.hstack([part.transform(cells) for part, (_, cells) in pairs])


def _parts(values: pd.DataFrame, features: dict[str, Role]) -> Iterator[tuple[str, pd.Series]]:
    """A time gives its weekday, part of day and gap to the next time. Its date would always be new."""
    for name, role in features.items():
        if role == "time":
            for number in (values[name].dt.day_of_week, values[name].dt.hour // 6):
                yield "category", number.astype("Int64").astype("str")
        else:
            yield role, fold(values[name]) if role == "category" else values[name]
    for first, second in pairwise(name for name, role in features.items() if role == "time"):
        yield "gap", (values[second] - values[first]).dt.total_seconds()
