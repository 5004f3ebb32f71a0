"""Free text for the network and the signals: each distinct text's vector, tokens and topic.

To the network a text is its topic, a category like any other. So a memo can be at odds with its row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.model.text_model import TextModel

_MAX_TOPICS = 32
_ROWS_PER_TOPIC = 25


@dataclass(frozen=True)
class Texts:
    """One text field of a table."""

    codes: np.ndarray  # [rows], into the distinct texts; -1 for missing, which is never embedded
    distinct: list[str]
    vectors: np.ndarray  # [distinct, width]
    tokens: list[list[int]]
    vocabulary_size: int

    @classmethod
    def read(cls, cells: pd.Series, model: TextModel, known: Self | None = None) -> Self:
        """If all the texts are among those `known`, none is embedded again."""
        codes, found = pd.factorize(cells.array)
        distinct = found.tolist()
        if known and (places := pd.Index(known.distinct).get_indexer(distinct)).min(initial=0) >= 0:
            tokens = [known.tokens[place] for place in places]
            return cls(codes, distinct, known.vectors[places], tokens, known.vocabulary_size)
        tokens = model.tokens(distinct)
        return cls(codes, distinct, model.embed_distinct(distinct, tokens), tokens, model.vocabulary_size)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct))

    def for_rows(self, values: np.ndarray, missing: float = 0) -> np.ndarray:
        """Spread one value for each distinct text over the rows."""
        return np.append(values, missing)[self.codes]


@dataclass(frozen=True)
class Topics:
    centres: np.ndarray  # [topics, width]
    labels: list[str]  # the most central text of each, which a reason quotes

    @classmethod
    def fit(cls, texts: Texts, seed: int) -> Self:
        from sklearn.cluster import KMeans  # slow to import, and scoring does not need it

        counts = texts.counts
        if not counts.any():
            return cls(np.zeros((1, texts.vectors.shape[1]), dtype=np.float32), [""])
        count = min(_MAX_TOPICS, counts.sum() // _ROWS_PER_TOPIC + 1, len(np.unique(texts.vectors, axis=0)))
        centres = KMeans(count, random_state=seed).fit(texts.vectors, sample_weight=counts).cluster_centers_
        central = (centres @ texts.vectors.T).argmax(1)
        return cls(centres, [texts.distinct[text] for text in central])

    def assign(self, texts: Texts) -> pd.Categorical:
        nearest = (2 * texts.vectors @ self.centres.T - np.square(self.centres).sum(1)).argmax(1)
        return pd.Categorical(self.labels).take(texts.for_rows(nearest, missing=-1), allow_fill=True)
