"""Vectors for names, such as merchants', by which a new one is compared with those that are known."""

import threading
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from anollm_pipeline.model.hub import Pretrained
from anollm_pipeline.model.text_model import TextModel
from anollm_pipeline.settings import ModelSettings

_Stored: TypeAdapter[Pretrained | None] = TypeAdapter(Pretrained | None)
_FILE = "names.json"
_REMEMBERED = 50_000
_READING = threading.Lock()  # two blocks of rows mostly have the same new names


class NameVectors:
    """The sentence model is chosen when the first names are read, so a table with none downloads nothing."""

    def __init__(self, settings: ModelSettings, model: TextModel | None = None) -> None:
        self._settings, self._model = settings, model
        self._read: dict[str, np.ndarray] = {}

    def vectors(self, names: list[str]) -> np.ndarray:
        """[names, width]. The width is 0 where the settings rule out pretrained weights or a download."""
        settings = self._settings
        offline = Path(settings.base_model).is_dir() and settings.text_model == "auto"
        if self._model is None and (offline or not settings.pretrained):
            return np.empty((len(names), 0))
        self._model = self._model or TextModel.choose(settings, names, for_names=True)
        names = _words(names)
        with _READING:
            if len(self._read) > _REMEMBERED:
                self._read.clear()
            new = [name for name in dict.fromkeys(names) if name not in self._read]
            self._read |= zip(new, self._model.embed_distinct(new) if new else (), strict=True)
            return np.stack([self._read[name] for name in names])

    def save(self, folder: Path) -> None:
        pinned = Pretrained(name=self._model.name, revision=self._model.revision) if self._model else None
        (folder / _FILE).write_bytes(_Stored.dump_json(pinned))

    @classmethod
    def load(cls, settings: ModelSettings, folder: Path) -> Self:
        pinned = _Stored.validate_json((folder / _FILE).read_bytes())
        if pinned is None:
            return cls(settings)
        return cls(settings, TextModel(pinned.near(folder).name, pinned.revision, settings, for_names=True))


def _words(names: list[str]) -> list[str]:
    """A store's number or an order's says nothing of the trade, and would make each such name a new one to read."""
    texts = pd.Series(names, dtype="str")
    words = texts.str.replace(r"[^\pL\pM]+", " ", regex=True).str.strip()
    return words.where(words != "", texts).tolist()
