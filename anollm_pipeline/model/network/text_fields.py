"""A table's text fields, each with its sentence model and topics."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save_file

from anollm_pipeline.model.hub import Pretrained
from anollm_pipeline.model.network.topics import Texts, Topics
from anollm_pipeline.model.text_model import TextModel
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.settings import ModelSettings

_Stored = TypeAdapter(dict[int, tuple[Pretrained, list[str]]])  # by field: the model and the topics' labels


@dataclass(frozen=True)
class TextFields:
    models: dict[int, TextModel]
    topics: dict[int, Topics]

    @classmethod
    def fit(
        cls, binner: Binner, settings: ModelSettings, cells: pd.DataFrame
    ) -> tuple[Self, dict[int, Texts]]:
        """Also gives the texts of `cells`, which are too costly to read twice."""
        models = {
            index: TextModel.choose(settings, cells[field.name].dropna())
            for index, field in enumerate(binner.fields)
            if field.kind == "text"
        }
        texts = cls(models, {}).read(cells)
        topics = {field: Topics.fit(texts[field], settings.random_state) for field in models}
        return cls(models, topics), texts

    def read(self, cells: pd.DataFrame, known: Mapping[int, Texts] = {}) -> dict[int, Texts]:
        return {
            field: Texts.read(cells.iloc[:, field], model, known.get(field))
            for field, model in self.models.items()
        }

    def as_topics(self, cells: pd.DataFrame, texts: dict[int, Texts]) -> pd.DataFrame:
        cells = cells.copy(deep=False)
        for field, topics in self.topics.items():
            cells[cells.columns[field]] = topics.assign(texts[field])
        return cells

    def save(self, folder: Path) -> None:
        stored = {
            field: (Pretrained(name=model.name, revision=model.revision), self.topics[field].labels)
            for field, model in self.models.items()
        }
        (folder / "topics.json").write_bytes(_Stored.dump_json(stored))
        save_file(
            {str(field): topics.centres for field, topics in self.topics.items()},
            folder / "topics.safetensors",
        )

    @classmethod
    def load(cls, settings: ModelSettings, folder: Path) -> Self:
        stored = _Stored.validate_json((folder / "topics.json").read_bytes())
        centres = load_file(folder / "topics.safetensors")
        return cls(
            {
                field: TextModel(model.near(folder).name, model.revision, settings)
                for field, (model, _) in stored.items()
            },
            {field: Topics(centres[str(field)], labels) for field, (_, labels) in stored.items()},
        )
