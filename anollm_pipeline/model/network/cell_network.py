"""Predicts each cell of a row from the cells before it.

The input at a position is the previous cell's vector plus a query for the field to predict.

The cells of a row's past are read in every order, and take no positions. A document's earlier steps are the input
before the first cell. A party's habits go only to the heads of numbers: they would give away who the party is, and
a row booked to the wrong one would then be no surprise.
"""

from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from anollm_pipeline.model.device import mixed_precision
from anollm_pipeline.model.network.body import Body, Layer, Shape, normalize
from anollm_pipeline.model.network.mixture import PARAMETERS, Mixture, initial_parameters
from anollm_pipeline.model.network.prefixes import Prefixes
from anollm_pipeline.model.network.vocabulary import Encoded, Vocabulary

RANK = 64  # of a cell's learned offset, and of the state that the heads read
_DROPOUT = 0.2


def input_gain(width: int) -> float:
    """Pretrained layers write far louder than their inputs, and a wide layer learns faster than a narrow one."""
    return width / RANK


@dataclass(frozen=True)
class Inputs:
    """Some rows as positions in a list of vectors."""

    offsets: Tensor  # [distinct, RANK]
    vectors: Tensor  # [distinct, width]
    cells: Tensor  # [rows, fields + 1], of which the last is the row's start
    habits: Tensor | None  # [rows, RANK]: the offsets of the cells that tell its parties' habits, summed

    def take(self, rows: Tensor) -> Inputs:
        habits = None if self.habits is None else self.habits.index_select(0, rows)
        return replace(self, cells=self.cells.index_select(0, rows), habits=habits)

    def previous(self, order: Tensor) -> Tensor:
        """[rows, positions]: the cell before each position."""
        return self.cells[:, functional.pad(order[:-1], (1, 0), value=-1)]


class CellNetwork(nn.Module):
    def __init__(self, vocabulary: Vocabulary, shape: Shape, past: Vocabulary | None = None) -> None:
        super().__init__()
        self.vocabulary, self.past = vocabulary, past
        self.offsets = nn.Parameter(0.3 * torch.randn(vocabulary.starts[-1], RANK))
        self.lift = nn.Linear(RANK, shape.width, bias=False)
        self.queries = nn.Parameter(0.1 * torch.randn(len(vocabulary.outcomes), shape.width))
        self.body = Body(shape)
        self.lower = nn.Linear(shape.width, RANK)
        self.number_weights = nn.Parameter(torch.zeros(len(vocabulary.numbers), PARAMETERS, RANK))
        self.number_biases = nn.Parameter(torch.zeros(len(vocabulary.numbers), PARAMETERS))
        self.category_heads = nn.ModuleDict(
            {
                str(field): nn.Linear(RANK, len(outcomes.counts))
                for field, outcomes in vocabulary.categories.items()
            }
        )
        if past:
            self.past_offsets = nn.Parameter(0.1 * torch.randn(past.starts[-1], RANK))

    @torch.no_grad()
    def start_from_marginals(self, training: Encoded) -> None:
        """Make each head predict its field's plain distribution, so that training only has to add the context."""
        if numbers := self.vocabulary.numbers:
            sample = training.cells[:: len(training.cells) // 5000 + 1, numbers]
            self.number_biases.copy_(initial_parameters(training.targets[sample]))
        for field, outcomes in self.vocabulary.categories.items():
            head = self.category_heads[str(field)]
            head.load_state_dict(
                {
                    "weight": torch.zeros(len(outcomes.counts), RANK),
                    "bias": torch.tensor(outcomes.counts).log(),
                }
            )

    def inputs(self, table: Encoded) -> Inputs:
        offsets, vectors, cells = self._distinct(table, self.offsets)
        firsts = [functional.pad(part[:0], (0, 0, 0, 1)) for part in (offsets, vectors)]  # zeros
        starts, habits = cells.new_zeros(len(cells)), None
        if self.past and table.past:
            *learned, past = self._distinct(table.past, self.past_offsets)
            if steps := list(self.past.categories):
                distinct, starts = _distinct_rows(past[:, steps])
                firsts = [functional.embedding_bag(distinct, part, mode="sum") for part in learned]
            if self.past.numbers:
                habits = functional.embedding_bag(past[:, self.past.numbers], learned[0], mode="sum")
        cells = torch.column_stack([cells, len(offsets) + starts])
        return Inputs(torch.cat([offsets, firsts[0]]), torch.cat([vectors, firsts[1]]), cells, habits)

    def _distinct(self, table: Encoded, learned: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The offsets and the vectors of the table's distinct cells, and its cells as positions among those."""
        if self.training:  # a batch has few of them
            distinct, cells = table.cells.unique(return_inverse=True)
        else:
            distinct, cells = torch.arange(len(table.targets), device=learned.device), table.cells
        offsets = functional.embedding_bag(
            table.slots[distinct], learned, per_sample_weights=table.weights[distinct], mode="sum"
        )
        vectors = self.lift(offsets)
        return offsets, vectors + table.words[distinct] if table.words.shape[1] else vectors, cells

    def first_projection(self, inputs: Inputs, order: Tensor) -> Tensor:
        """The first layer's queries, key and value for each vector. In one order, the cell alone sets them."""
        following = order.new_zeros(len(inputs.vectors))
        following[inputs.previous(order)] = order
        first = cast(Layer, self.body[0])
        return first.project(
            input_gain(inputs.vectors.shape[-1]) * (inputs.vectors + self.queries[following])
        )

    def read(
        self, rows: Inputs, order: Tensor, prefixes: Prefixes, projection: Tensor | None = None
    ) -> Tensor:
        """[rows, fields, RANK]: what the network knows just before each field."""
        previous = rows.previous(order)
        projected = None if projection is None else functional.embedding(previous, projection)
        inputs = rows.vectors.index_select(0, prefixes.distinct(previous))
        gain = input_gain(inputs.shape[-1])
        inputs = gain * (inputs + self.queries.index_select(0, prefixes.distinct(order.expand_as(previous))))
        with mixed_precision(order.device, enabled=self.training and gain > 1):
            if torch.is_autocast_enabled(order.device.type):  # or sums and norms would stay in fp32
                inputs = inputs.bfloat16()
            states = self.lower(normalize(self.body(inputs, prefixes, projected))).float() / gain
        # The heads also see the earlier cells directly, which teaches them plain associations in a few steps.
        earlier = functional.embedding(previous, rows.offsets).cumsum(1)
        states = torch.add(prefixes.for_rows(states), earlier, alpha=2 / len(order) ** 0.5)
        if rows.habits is not None:
            is_number = torch.isin(order, order.new_tensor(self.vocabulary.numbers))
            states = torch.addcmul(states, rows.habits[:, None], is_number[:, None].to(states.dtype))
        return functional.dropout(states, _DROPOUT, self.training).index_select(1, order.argsort())

    def losses(self, states: Tensor, targets: Tensor, is_first: Tensor | None = None) -> Tensor:
        """[rows, fields]: the negative log-likelihood of `targets` [rows, fields].

        Where `is_first` [rows, fields] is false, the state is that of the row before.
        """
        losses: dict[int, Tensor] = {}
        if numbers := self.vocabulary.numbers:
            own = states if len(numbers) == states.shape[1] else states[:, numbers]
            mixture = self.mixture(own.transpose(0, 1), slice(None))
            losses |= zip(numbers, mixture.loss(targets.T[numbers]), strict=True)
        each = states.unbind(1)
        for field in self.vocabulary.categories:
            head, outcomes = self.category_heads[str(field)], targets[:, field].long()
            if is_first is None:
                losses[field] = functional.cross_entropy(head(each[field]), outcomes, reduction="none")
            else:
                chances = head(each[field][is_first[:, field]]).log_softmax(1)
                losses[field] = -chances[is_first[:, field].cumsum(0) - 1, outcomes]
        return torch.stack([losses[field] for field in range(len(each))], dim=1)

    def mixture(self, states: Tensor, which: slice) -> Mixture:
        """The distributions of some number fields, from their states [fields, rows, RANK]."""
        parameters = torch.baddbmm(self.number_biases[which, :, None], self.number_weights[which], states.mT)
        return Mixture.of(parameters.transpose(0, 1).contiguous())


def _distinct_rows(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows of `cells`, and each row's position among them. Far faster than `unique(dim=0)`."""
    places = cells.new_zeros(len(cells))
    for column in cells.T:
        distinct, places = (column * len(cells) + places).unique(return_inverse=True)
    return cells.new_empty(len(distinct), cells.shape[1]).index_copy_(0, places, cells), places
