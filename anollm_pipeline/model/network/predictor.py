"""Builds, trains and runs the network that predicts each cell from the rest of its row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from anollm_pipeline.model.checkpoint import Checkpoint
from anollm_pipeline.model.device import inference, large_tensor, pick_device, seeded
from anollm_pipeline.model.expectation import Expectation
from anollm_pipeline.model.hub import Pretrained
from anollm_pipeline.model.network.base_model import BaseModelFiles
from anollm_pipeline.model.network.body import Shape
from anollm_pipeline.model.network.cell_network import RANK, CellNetwork
from anollm_pipeline.model.network.low_rank import low_rank_tuning
from anollm_pipeline.model.network.narrowing import narrow, narrow_shape
from anollm_pipeline.model.network.prefixes import Prefixes, sorted_passes
from anollm_pipeline.model.network.vocabulary import Encoded, Vocabulary
from anollm_pipeline.model.orders import scoring_orders
from anollm_pipeline.model.sentences import predicate, subject
from anollm_pipeline.model.training import Curve, TrainingLoop, train
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.cells import evenly_spaced
from anollm_pipeline.profile.outcomes import OTHER
from anollm_pipeline.settings import ModelSettings, Settings

_SMALL = Shape(layers=1, width=64, heads=2, head_width=32, inner_width=96)
_STEP_POSITIONS = 1024
_EPOCHS, _FEWEST_STEPS = 16, 150
# The most steps, by the number of learned vectors. A few numbers are soon learned, and many merchants are not.
_MOST_STEPS = {300: 600, 500: 1000}
_CHECK_POSITIONS = 4096  # of held-out rows, for each point of the loss curve
_SAMPLE_POSITIONS = 2048  # of training rows, by which the pretrained layers are narrowed
_VAGUE = 0.6  # the chance of the likeliest label, below which a reason does not offer it
_WILD_LOSS = 15  # nats
_FEW_POSITIONS = 64  # so few are read before any preparation would pay
_PASS_NUMBERS = 1_000_000  # positions times width in one pass, which keeps it near the processor's cache


class _Stored(Settings):
    base_model: Pretrained | None
    shape: Shape
    vocabulary: Vocabulary
    orders: list[list[int]]
    past: Vocabulary | None = None


@dataclass(frozen=True)
class Prediction:
    losses: np.ndarray  # [orders, rows, fields]
    states: Tensor  # [orders, fields, rows, RANK]

    def take(self, rows: np.ndarray) -> Prediction:
        return Prediction(self.losses[:, rows], self.states[:, :, rows])


class Predictor:
    def __init__(self, stored: _Stored, settings: ModelSettings) -> None:
        self._stored, self._settings = stored, settings
        self._base = BaseModelFiles(stored.base_model) if stored.base_model else None
        self.vocabulary = stored.vocabulary
        self.device = pick_device(settings.device)
        with seeded(settings.random_state, self.device):
            self.network = CellNetwork(stored.vocabulary, stored.shape, stored.past).eval()
        # [the base model's width, the body's], where the body is the narrower
        self._projection: Tensor | None = None

    @classmethod
    def build(cls, binner: Binner, settings: ModelSettings, training: pd.DataFrame) -> Self:
        source, shape = None, _SMALL.model_copy(update={"layers": settings.layers or _SMALL.layers})
        if settings.preset == "fast":
            source = Pretrained.pin(settings.base_model, "base_model")
            shape = narrow_shape(BaseModelFiles(source).shape(settings.layers))
        stored = _Stored(
            base_model=source if settings.pretrained else None,
            shape=shape,
            vocabulary=Vocabulary.fit(binner.fields, training),
            orders=scoring_orders(len(binner.fields), settings).tolist(),
            past=Vocabulary.fit(binner.past_fields, training) if binner.past_fields else None,
        )
        predictor = cls(stored, settings)
        if predictor._base:
            predictor._start_from(predictor._base, training)
        return predictor

    def _start_from(self, base: BaseModelFiles, training: pd.DataFrame) -> None:
        queries = base.embed([subject(name) for name in training.columns[: len(self.vocabulary.outcomes)]])
        sample = self.encode(
            training.iloc[evenly_spaced(len(training), _SAMPLE_POSITIONS // len(queries) + 1)]
        )
        with seeded(self._settings.random_state, self.device):
            wide = base.first_layers(self._settings.layers)
        inputs = sample.words[sample.cells] + queries.roll(-1, 0)
        self._projection = narrow(wide, inputs, into=self.network.body)
        self.network.queries.data += queries @ self._projection

    @classmethod
    def load(cls, settings: ModelSettings, folder: Path) -> Self:
        stored = _Stored.model_validate_json((folder / "network.json").read_bytes())
        base_model = stored.base_model and stored.base_model.near(folder)
        predictor = cls(stored.model_copy(update={"base_model": base_model}), settings)
        weights = load_file(folder / "network.safetensors")
        predictor._projection = weights.pop("projection", None)
        predictor.network.load_state_dict(weights)
        predictor.network.to(predictor.device)
        return predictor

    def save(self, folder: Path) -> None:
        (folder / "network.json").write_text(self._stored.model_dump_json(), encoding="utf-8")
        projection = {} if self._projection is None else {"projection": self._projection}
        save_file(self.network.state_dict() | projection, folder / "network.safetensors")

    def encode(self, cells: pd.DataFrame) -> Encoded:
        if self._stored.past is None:
            return self._encode(self.vocabulary, cells)
        fields = len(self.vocabulary.outcomes)
        past = self._encode(self._stored.past, cells.iloc[:, fields:])
        return replace(self._encode(self.vocabulary, cells.iloc[:, :fields]), past=past)

    def _encode(self, vocabulary: Vocabulary, cells: pd.DataFrame) -> Encoded:
        table, distinct = vocabulary.encode(cells)
        if self._base is None:
            return table
        words = self._base.embed([subject(name) + predicate(label) for name, label in distinct])
        return replace(table, words=words if self._projection is None else words @ self._projection)

    def train(self, training: Encoded, held_out: Encoded, checkpoint: Checkpoint | None) -> Curve:
        network, settings = self.network, self._settings
        network.start_from_marginals(training)
        network.to(self.device)
        table = training.to(self.device)
        rows, fields = table.cells.shape
        check = held_out.take(slice(None, None, held_out.cells.numel() // _CHECK_POSITIONS + 1))

        def losses(batch: np.ndarray, order: np.ndarray) -> Iterator[Tensor]:
            part, fields = table.take(batch), torch.tensor(order, device=self.device)
            states = network.read(network.inputs(part), fields, Prefixes(part.cells.shape))
            yield _tempered_mean(network.losses(states, table.targets[part.cells]))

        batch_size = settings.batch_size or min(max(_STEP_POSITIONS // fields, 8), 256)
        most = int(np.interp(len(network.offsets), list(_MOST_STEPS), list(_MOST_STEPS.values())))
        steps = settings.steps or min(max(_EPOCHS * rows // batch_size, _FEWEST_STEPS), most)

        def held_out_loss() -> float:
            return float(_tempered_mean(torch.from_numpy(self.read(check).losses)))

        loop = TrainingLoop(network, rows, fields, steps, batch_size, losses, held_out_loss, adaptive=True)
        with seeded(settings.random_state, self.device), low_rank_tuning(network.body, settings):
            return train(loop, settings, checkpoint)

    def read(self, table: Encoded) -> Prediction:
        table, network = table.to(self.device), self.network
        orders = torch.tensor(self._stored.orders, device=self.device)
        size = max(_PASS_NUMBERS // (self._stored.shape.width * orders.shape[1]), 1)
        losses = torch.empty(len(orders), *table.cells.shape, device=self.device)
        states = large_tensor((*losses.shape, RANK), self.device)
        is_slight = table.cells.numel() < _FEW_POSITIONS
        with torch.inference_mode() if is_slight else inference(self.device):
            inputs = network.inputs(table)
            for index, order in enumerate(orders):
                projection = None if is_slight else network.first_projection(inputs, order)
                for rows, prefixes in sorted_passes(inputs.previous(order), size):
                    cells = table.cells.index_select(0, rows)
                    found = network.read(inputs.take(rows), order, prefixes, projection)
                    states[index].index_copy_(0, rows, found)
                    is_first = None if prefixes.is_first is None else prefixes.is_first[:, order.argsort()]
                    losses[index, rows] = network.losses(found, table.targets[cells], is_first)
        return Prediction(losses.cpu().double().numpy(), states.transpose(1, 2))

    def embed(self, table: Encoded) -> np.ndarray:
        """[rows, RANK]. Each field's state has seen only the fields before it, so all of them are averaged."""
        return self.read(table).states.mean((0, 1)).cpu().numpy()

    def expected_ranges(self, field: int, states: Tensor) -> np.ndarray:
        """[orders, rows, 2] of bins, from states [orders, rows, RANK]."""
        place = self.vocabulary.numbers.index(field)
        with inference(self.device):
            ranges = self.network.mixture(states.flatten(0, 1)[None], slice(place, place + 1)).likely_range()
        return ranges.unflatten(0, states.shape[:2]).cpu().double().numpy()

    def expected_label(self, field: int, states: Tensor) -> Expectation:
        """The likeliest known label for each of states [rows, RANK]."""
        outcomes = self.vocabulary.categories[field]
        if outcomes.is_new.all():
            return Expectation()
        head = self.network.category_heads[str(field)]
        with inference(self.device):
            each = (head(part).softmax(1)[:, OTHER + 1 :].cpu().numpy() for part in states.split(512))
            best = [(part.max(1), part.argmax(1)) for part in each]  # many times as fast as PyTorch's
        chances, likeliest = map(np.concatenate, zip(*best, strict=True))
        return Expectation(np.array(outcomes.labels, dtype=object)[likeliest], is_vague=chances < _VAGUE)


def _tempered_mean(losses: Tensor) -> Tensor:
    """A wild loss counts by its logarithm, or one mistyped amount would drown out all the other cells."""
    return (losses.clamp(max=_WILD_LOSS) + (losses - _WILD_LOSS).relu().log1p()).mean()
