"""Whether a free text is odd in itself. Its vector tells its subject, and its words tell its style."""

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.signals.neighbours import nearest_rows
from anollm_pipeline.evidence.signals.signal import Signal

if TYPE_CHECKING:
    from anollm_pipeline.model.network.topics import Texts

_KEPT_TEXTS = 2048
_NEIGHBOURS = 3
_PRIOR_TOKENS = 1000  # how many tokens of general language are mixed into the counts
_MISSING_WEIGHT = 2.0
_KINDS = "text_spread", "text_distance", "text_words"


@dataclass(frozen=True, eq=False)
class TextOddness(Signal[EncodedCells]):
    field: int
    mean: np.ndarray
    whitening: np.ndarray
    kept: np.ndarray  # [texts, width]
    token_oddness: np.ndarray  # [vocabulary]: log of a token's share of general language over its share here
    missing: float  # what a missing text counts for

    @classmethod
    def fit(cls, training: EncodedCells, held_out: EncodedCells) -> list[Self]:
        return [cls._of(training, field) for field in training.texts]

    def refit(self, normal: EncodedCells) -> Self:
        return self._of(normal, self.field)

    @classmethod
    def _of(cls, normal: EncodedCells, field: int) -> Self:
        texts = normal.texts[field]
        counts, width = texts.counts, texts.vectors.shape[1]
        shares = (counts / max(counts.sum(), 1)).astype(np.float32)
        mean = shares @ texts.vectors
        variances, axes = np.linalg.eigh(
            ((texts.vectors - mean).T * shares @ (texts.vectors - mean)).astype(float)
        )
        # A share of the mean variance is added in every direction: the fewer the texts, the more.
        shrinkage = np.clip(20 / (counts > 0).sum().clip(min=1), 0.02, 0.3)
        whitening = axes / np.sqrt(width * (variances + shrinkage * max(variances.mean(), 0.1 / width)))

        rows = np.repeat(np.arange(len(counts)), counts.clip(max=_NEIGHBOURS))
        kept = texts.vectors[rows[:: len(rows) // _KEPT_TEXTS + 1]] if len(rows) else mean[None]

        # Tokenizers number their tokens roughly by frequency, so Zipf's law gives a general language for free.
        general = 1 / (np.arange(texts.vocabulary_size) + 10)
        general /= general.sum()
        tokens, owners = _words(texts)
        seen = np.bincount(tokens, weights=counts[owners], minlength=len(general))
        oddness = np.log(general * (seen.sum() + _PRIOR_TOKENS) / (seen + _PRIOR_TOKENS * general))
        once = np.log(general * (seen.sum() + _PRIOR_TOKENS) / ((seen - 1).clip(0) + _PRIOR_TOKENS * general))
        oddness -= seen @ once / max(seen.sum(), 1)  # so that a normal text's words add up to about nothing

        # A text that is left out escapes all three measures, so it counts by how seldom that happens.
        missing = 1 + _MISSING_WEIGHT * max(1 - 2 * np.mean(texts.codes < 0), 0)
        return cls(field, mean, whitening.astype(np.float32), kept, oddness, missing)

    def measure(self, rows: EncodedCells) -> list[Part]:
        texts = rows.texts[self.field]
        measures = zip(_KINDS, self._measures(texts).T.clip(min=0), strict=True)
        parts = {kind: texts.for_rows(values) for kind, values in measures}
        parts["no_text"] = self.missing * (texts.codes < 0)
        return [Part(kind, [self.field], evidence[:, None]) for kind, evidence in parts.items()]

    def _measures(self, texts: Texts) -> np.ndarray:
        """[distinct, 3]: Mahalanobis distance, cosine distance to the nearest normal texts, and the words."""
        from_mean = np.square((texts.vectors - self.mean) @ self.whitening).sum(1)
        nearest = self.kept[nearest_rows(self.kept, texts.vectors, _NEIGHBOURS)].mean(1)
        tokens, owners = _words(texts)
        lengths = np.bincount(owners, minlength=len(from_mean)).clip(min=1)
        sums = np.bincount(owners, weights=self.token_oddness[tokens], minlength=len(lengths))
        words = sums / np.sqrt(lengths)
        return np.column_stack([from_mean, 1 - (nearest * texts.vectors).sum(1), words])


def _words(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """All tokens but each text's opening and closing mark, and the text that each belongs to."""
    inner = [tokens[1:-1] for tokens in texts.tokens]
    owners = np.repeat(np.arange(len(inner)), np.array([len(tokens) for tokens in inner], dtype=int))
    return np.fromiter(chain.from_iterable(inner), dtype=int), owners
