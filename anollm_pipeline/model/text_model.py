"""The sentence model that turns free text into vectors."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from anollm_pipeline.model.bert import Bert
from anollm_pipeline.model.device import inference, pick_device
from anollm_pipeline.model.embedding_cache import cached
from anollm_pipeline.model.hub import Pretrained, quiet_transformers
from anollm_pipeline.progress import track
from anollm_pipeline.settings import ModelSettings

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_ENGLISH_SHARE = 0.6  # of longer words that the English model knows whole: 0.8 in English, 0.2 in French
_BATCH_TOKENS = 1024


class TextModel:
    def __init__(
        self, name: str, revision: str | None, settings: ModelSettings, for_names: bool = False
    ) -> None:
        """Names are only compared with each other, for which bf16 is exact enough."""
        self.name, self.revision, self._bf16 = name, revision, for_names
        self._max_tokens, self._cache = settings.max_text_tokens, settings.text_cache
        self._device = pick_device(settings.device)

    @classmethod
    def choose(cls, settings: ModelSettings, texts: Iterable[str], for_names: bool = False) -> Self:
        """The model that the settings name. For "auto", the multilingual one unless the texts are English.

        Names are seldom words of any language, so for them the Latin alphabet passes for English.
        """
        name = settings.text_model
        if name == "auto":
            name = ENGLISH if _is_english(texts, whole_words=not for_names) else MULTILINGUAL
        pinned = Pretrained.pin(name, "text_model")
        return cls(pinned.name, pinned.revision, settings, for_names)

    @property
    def vocabulary_size(self) -> int:
        return self._model.vocabulary_size

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's tokens, cut to the limit, with the model's own marks around them."""
        return self._model.tokens(list(texts), self._max_tokens) if len(texts) else []

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width], of unit length. Each distinct text is embedded once."""
        copies, distinct = pd.factorize(pd.Series(texts, dtype="str"))
        return self.embed_distinct(list(distinct))[copies]

    def embed_distinct(self, texts: list[str], tokens: list[list[int]] | None = None) -> np.ndarray:
        if self._cache is None or not texts:
            return self._embed_tokens(tokens or self.tokens(texts))
        identity = f"{self.name} {self.revision} {self._max_tokens} {self._bf16}"
        return cached(Path(self._cache), identity, texts, lambda new: self._embed_tokens(self.tokens(new)))

    def _embed_tokens(self, tokens: list[list[int]]) -> np.ndarray:
        """Texts go by their length, so that no work is spent on padding."""
        vectors = np.zeros((len(tokens), self._model.width), dtype=np.float32)
        lengths = np.array([len(text) for text in tokens], dtype=int)
        order = np.argsort(lengths, kind="stable")
        batches = np.cumsum(lengths[order]) // _BATCH_TOKENS
        with inference(self._device), track("Reading text", lengths.sum()) as advance:
            for batch in (order[batches == number] for number in np.unique(batches)):
                found = self._model.embed([tokens[text] for text in batch])
                vectors[batch] = torch.nn.functional.normalize(found).cpu().numpy()
                advance(lengths[batch].sum())
        return vectors

    @property
    def _model(self) -> Bert | _AnyModel:
        return _open(self._folder, self._device, self._bf16)

    @cached_property
    def _folder(self) -> Path:
        return Pretrained(name=self.name, revision=self.revision).folder("text_model")


class _AnyModel:
    """What `Bert` does, for any model that sentence-transformers can run."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from sentence_transformers import SentenceTransformer  # takes seconds

        quiet_transformers()
        self._model = SentenceTransformer(
            str(folder), device=str(device), local_files_only=True, model_kwargs={"use_kernels": False}
        )
        self._model.float().eval()
        self.width: int = self._model.get_embedding_dimension()
        self.vocabulary_size = len(self._model.tokenizer)

    def tokens(self, texts: list[str], most: int) -> list[list[int]]:
        tokenizer = self._model.tokenizer
        limit = min(most, tokenizer.model_max_length)
        return tokenizer(texts, truncation=True, max_length=limit, split_special_tokens=True)["input_ids"]

    def embed(self, tokens: list[list[int]]) -> torch.Tensor:
        runs = (torch.tensor(list(texts), device=self._model.device) for _, texts in groupby(tokens, len))
        outputs = (self._model({"input_ids": ids, "attention_mask": torch.ones_like(ids)}) for ids in runs)
        return torch.cat([output["sentence_embedding"] for output in outputs])


@cache
def _open(folder: Path, device: torch.device, bf16: bool) -> Bert | _AnyModel:
    return Bert(folder, device, bf16) if Bert.can_run(folder) else _any_model(folder, device)


@cache
def _any_model(folder: Path, device: torch.device) -> _AnyModel:
    """It has no bf16, so names and texts share one."""
    return _AnyModel(folder, device)


def _is_english(texts: Iterable[str], whole_words: bool) -> bool:
    texts = list(texts)
    sample = texts[:: len(texts) // 2000 + 1]
    words = [word for text in sample for word in islice(re.findall(r"[^\W\d_]{5,}", text.lower()), 50)]
    vocabulary = Pretrained(name=ENGLISH).folder("text_model") / "vocab.txt"
    known = set(vocabulary.read_text(encoding="utf-8").split())
    letters = [letter for text in sample for letter in text[:100] if letter.isalpha()]
    latin = sum(letter.isascii() for letter in letters) >= _ENGLISH_SHARE * len(letters)
    return latin and (not whole_words or sum(word in known for word in words) >= _ENGLISH_SHARE * len(words))
