"""Trains on every token of a row's sentence (Equation 3), and scores by its loss (Equations 5 and 6)."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from torch import Tensor

from anollm_pipeline.detectors.anollm.scorer import Evidence, Scorer, TrainingData
from anollm_pipeline.detectors.base import Trained
from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.device import inference, pick_device, seeded
from anollm_pipeline.model.expectation import Expectation
from anollm_pipeline.model.hub import Pretrained
from anollm_pipeline.model.lora import tuning
from anollm_pipeline.model.orders import scoring_orders
from anollm_pipeline.model.paper.language_model import LanguageModel
from anollm_pipeline.model.paper.tokens import RowTokens, Sentence
from anollm_pipeline.model.training import TrainingLoop, train
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.progress import track
from anollm_pipeline.settings import PRESETS, ModelSettings, Settings

_CALIBRATION_ROWS = 500  # each costs about a second on a CPU
_CURVE_ROWS = 16
_BLOCK_ROWS = 2000  # sorted together to find their common prefixes


class _Stored(Settings):
    base_model: Pretrained
    orders: list[list[int]]


@dataclass
class PaperScorer(Scorer):
    binner: Binner
    settings: ModelSettings
    model: LanguageModel
    base_model: Pretrained
    orders: np.ndarray

    @classmethod
    def learn(
        cls, binner: Binner, settings: ModelSettings, data: TrainingData, checkpoint: Checkpoint | None
    ) -> tuple[Self, Trained]:
        base_model = Pretrained.pin(settings.base_model, "base_model")
        with seeded(settings.random_state, pick_device(settings.device)):
            model = LanguageModel.open(base_model.folder("base_model"), settings, trained=False)
            scorer = cls(binner, settings, model, base_model, scoring_orders(len(binner.fields), settings))
            with tuning(model.network, settings):
                curve = train(scorer._training_loop(data), settings, checkpoint)
        spaced = data.held_out[:: -(-len(data.held_out) // _CALIBRATION_ROWS)]
        return scorer, Trained(
            scorer._losses(data.cells.iloc[spaced]).sum(1), spaced, len(data.training), curve
        )

    @classmethod
    def load(cls, binner: Binner, settings: ModelSettings, folder: Path) -> Self:
        stored = _Stored.model_validate_json((folder / "words.json").read_bytes())
        model = LanguageModel.open(folder / "language_model", settings, trained=True)
        return cls(binner, settings, model, stored.base_model, np.array(stored.orders))

    def save(self, folder: Path) -> None:
        self.model.save(folder / "language_model")
        stored = _Stored(base_model=self.base_model, orders=self.orders.tolist())
        (folder / "words.json").write_text(stored.model_dump_json(), encoding="utf-8")

    def evidence(self, rows: Cells, cells: pd.DataFrame) -> Evidence:
        return Evidence(self.binner.fields, self._losses(cells), expected=lambda field, rows: Expectation())

    def _losses(self, cells: pd.DataFrame) -> np.ndarray:
        """[rows, fields]"""
        tokens = self._tokens(cells)
        _, distinct, copies = np.unique(tokens.codes, axis=0, return_index=True, return_inverse=True)
        losses = np.zeros((len(distinct), cells.shape[1]))
        with inference(self.model.device), track("Scoring", len(distinct) * len(self.orders)) as advance:
            for start in range(0, len(distinct), _BLOCK_ROWS):
                places = [
                    (start + i, o) for i in range(len(distinct[start:][:_BLOCK_ROWS])) for o in self.orders
                ]
                sentences = [tokens.sentence(distinct[row], order) for row, order in places]
                for pack in self.model.losses([sentence.tokens for sentence in sentences]):
                    for number, token_losses in pack.items():
                        row, order = places[number]
                        losses[row, order] += self._cell_losses(sentences[number], token_losses, order)
                    advance(len(pack))
        return losses[copies] / len(self.orders)

    def embed(self, cells: pd.DataFrame) -> np.ndarray:
        tokens = self._tokens(cells)
        sentences = [tokens.sentence(row, self.orders[0]).tokens for row in range(len(cells))]
        if not sentences:
            return np.zeros((0, self.model.network.config.hidden_size), dtype=np.float32)
        with inference(self.model.device):
            return self.model.vectors(sentences).cpu().numpy()

    def _cell_losses(self, sentence: Sentence, token_losses: Tensor, order: np.ndarray) -> np.ndarray:
        ends = np.append(0, token_losses.cpu().double().cumsum(0).numpy())[np.cumsum([0, *sentence.lengths])]
        names, values = np.diff(ends).reshape(-1, 2).T
        is_text = [self.binner.fields[field].kind == "text" for field in order]
        if not any(is_text):
            return names + values  # Equation 5
        return values / np.where(is_text, np.maximum(sentence.lengths[1::2], 1), 1)  # Equation 6

    def _tokens(self, cells: pd.DataFrame) -> RowTokens:
        return RowTokens(self.model.tokenizer, cells, self.settings.max_text_tokens)

    def _training_loop(self, data: TrainingData) -> TrainingLoop:
        training, held_out = (
            self._tokens(data.cells.iloc[rows]) for rows in (data.training, data.held_out[:_CURVE_ROWS])
        )

        def mean_loss(tokens: RowTokens, rows: np.ndarray, order: np.ndarray) -> Iterator[Tensor]:
            sentences = [tokens.sentence(row, order).tokens for row in rows]
            count = sum(len(sentence) - 1 for sentence in sentences)
            for pack in self.model.losses(sentences):
                first, *rest = (losses.sum() for losses in pack.values())
                yield sum(rest, first) / count

        def held_out_loss() -> float:
            with inference(self.model.device):
                return float(sum(mean_loss(held_out, np.arange(len(held_out.codes)), self.orders[0])))

        return TrainingLoop(
            network=self.model.network,
            rows=len(data.training),
            fields=len(self.binner.fields),
            steps=self.settings.steps or PRESETS["paper"]["steps"],
            batch_size=self.settings.batch_size or PRESETS["paper"]["batch_size"],
            losses=lambda rows, order: mean_loss(training, rows, order),
            held_out_loss=held_out_loss,
            adaptive=False,
        )
