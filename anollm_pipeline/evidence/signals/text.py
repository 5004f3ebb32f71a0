"""Whether a free text is odd in itself. Its vector tells its subject, and its words tell its style."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np

from anollm_pipeline.evidence.signals.neighbours import nearest_rows
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, softplus, spread

if TYPE_CHECKING:
    from anollm_pipeline.model.network.topics import Texts

_KEPT_TEXTS = 2048
_NEIGHBOURS = 3
_PRIOR_TOKENS = 1000  # how many tokens of general language are mixed into the counts
_MISSING_WEIGHT = 2.0
_LEAST_UNITS = (0.15, 0.08, 2.0)  # of the three measures


@dataclass(frozen=True, eq=False)
class TextOddness(Signal):
    field: int
    mean: np.ndarray
    whitening: np.ndarray
    kept: np.ndarray  # [texts, width]
    token_oddness: np.ndarray  # [vocabulary]: log of a token's share of general language over its share here
    missing: float  # what a missing text counts for
    unit: np.ndarray  # [2, 3]: the held-out median and unit of each measure

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> list[Self]:
        return [cls._of(training, field)._scaled(held_out) for field in training.texts]

    def refit(self, normal: EncodedRows) -> Self:
        return replace(self._of(normal, self.field), unit=self.unit)

    @classmethod
    def _of(cls, normal: EncodedRows, field: int) -> Self:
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
        unit = np.array([[0.0] * 3, [1.0] * 3])
        return cls(field, mean, whitening.astype(np.float32), kept, oddness, missing, unit)

    def _scaled(self, held_out: EncodedRows) -> Self:
        texts = held_out.texts[self.field]
        measures = self._measures(texts)[texts.codes[texts.codes >= 0]].T
        return replace(self, unit=np.column_stack(list(map(spread, measures, _LEAST_UNITS, strict=True))))

    def measure(self, rows: EncodedRows) -> np.ndarray:
        texts = rows.texts[self.field]
        from_mean, from_neighbours, words = ((self._measures(texts) - self.unit[0]) / self.unit[1]).T
        # Words mislead more often than vectors do, so they count only once they are beyond most normal texts.
        oddness = softplus(0.7 * from_mean + 0.3 * from_neighbours + 1, 3) + 1.5 * softplus(words - 1.2, 4)
        found = rows.zeros()
        found[:, self.field] = texts.for_rows(oddness, missing=self.missing)
        return found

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
