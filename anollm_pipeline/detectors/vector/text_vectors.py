"""A text as a vector of length one, so that it weighs about as much as any other column."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from anollm_pipeline.settings import ModelSettings

if TYPE_CHECKING:
    from anollm_pipeline.model.text_model import TextModel

_MAX_TERMS = 1000  # the detectors take dense vectors
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a term
_TERM = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|^\W*$"  # a text with no word at all is its own term


class Terms(BaseModel, frozen=True):
    """TF-IDF over the commonest terms of the training texts."""

    kind: Literal["terms"] = "terms"
    weights: dict[str, float]  # each term's smoothed inverse document frequency

    @classmethod
    def fit(cls, texts: pd.Series) -> Self:
        counter = CountVectorizer(token_pattern=_TERM, max_features=_MAX_TERMS, binary=True)
        documents = counter.fit_transform(texts).sum(axis=0).A1
        weights = 1 + np.log((1 + len(texts)) / (1 + documents))
        return cls(weights=dict(zip(counter.get_feature_names_out(), weights, strict=True)))

    def transform(self, texts: pd.Series) -> np.ndarray:
        counts = CountVectorizer(token_pattern=_TERM, vocabulary=list(self.weights)).transform(texts)
        return _unit(counts.toarray() * np.array(list(self.weights.values())))


class Sentences(BaseModel, frozen=True):
    """The embeddings of a sentence model."""

    kind: Literal["sentences"] = "sentences"
    name: str
    revision: str | None
    width: int
    settings: ModelSettings

    @classmethod
    def fit(cls, texts: pd.Series, settings: ModelSettings) -> Self:
        from anollm_pipeline.model.text_model import TextModel

        model = TextModel.choose(settings, texts.tolist())
        width = model.embed(texts[:1].tolist()).shape[1]
        fitted = cls(name=model.name, revision=model.revision, width=width, settings=settings)
        vars(fitted)["model"] = model  # fills the cached property, so that the weights load once
        return fitted

    @cached_property
    def model(self) -> TextModel:
        from anollm_pipeline.model.text_model import TextModel

        return TextModel(self.name, self.revision, self.settings)

    def transform(self, texts: pd.Series) -> np.ndarray:
        return _unit(self.model.embed(texts.tolist())) if len(texts) else np.empty((0, self.width))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return normalize(vectors) if len(vectors) else vectors
