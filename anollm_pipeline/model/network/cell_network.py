"""Predicts each cell of a row from the cells before it.

The input at a position is the previous cell's vector plus a query for the field to predict.
"""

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


class CellNetwork(nn.Module):
    def __init__(self, vocabulary: Vocabulary, shape: Shape) -> None:
        super().__init__()
        self.vocabulary = vocabulary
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

    def cell_vectors(self, table: Encoded, cells: Tensor) -> tuple[Tensor, Tensor]:
        """For distinct cells [count]: their offsets [count + 1, RANK] and their inputs [count + 1, width].

        The last of each is zero, and stands before a row's first cell.
        """
        offsets = functional.embedding_bag(
            table.slots[cells], self.offsets, per_sample_weights=table.weights[cells], mode="sum"
        )
        inputs = self.lift(offsets)
        inputs = inputs + table.words[cells] if table.words.shape[1] else inputs
        return functional.pad(offsets, (0, 0, 0, 1)), functional.pad(inputs, (0, 0, 0, 1))

    def first_projection(self, vectors: tuple[Tensor, Tensor], cells: Tensor, order: Tensor) -> Tensor:
        """The first layer's queries, key and value for each of `vectors`. In one order, the cell alone sets them."""
        _, inputs = vectors
        following = order.new_zeros(len(inputs))
        following[_previous(cells, order, start=len(inputs) - 1)] = order
        first = cast(Layer, self.body[0])
        return first.project(input_gain(inputs.shape[-1]) * (inputs + self.queries[following]))

    def read(
        self,
        vectors: tuple[Tensor, Tensor],
        cells: Tensor,
        order: Tensor,
        prefixes: Prefixes,
        projection: Tensor | None = None,
    ) -> Tensor:
        """[rows, fields, RANK]: what the network knows just before each field. `cells` indexes `vectors`."""
        offsets, inputs = vectors
        previous = _previous(cells, order, start=len(inputs) - 1)
        projected = None if projection is None else functional.embedding(previous, projection)
        inputs = inputs.index_select(0, prefixes.distinct(previous))
        gain = input_gain(inputs.shape[-1])
        inputs = gain * (inputs + self.queries.index_select(0, prefixes.distinct(order.expand_as(cells))))
        with mixed_precision(cells.device, enabled=self.training and gain > 1):
            if torch.is_autocast_enabled(cells.device.type):  # or sums and norms would stay in fp32
                inputs = inputs.bfloat16()
            states = self.lower(normalize(self.body(inputs, prefixes, projected))).float() / gain
        # The heads also see the earlier cells directly, which teaches them plain associations in a few steps.
        earlier = functional.embedding(previous, offsets).cumsum(1)
        states = torch.add(prefixes.for_rows(states), earlier, alpha=2 / len(order) ** 0.5)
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


def _previous(cells: Tensor, order: Tensor, start: int) -> Tensor:
    """[rows, positions]: the cell before each position."""
    return functional.pad(cells[:, order[:-1]], (1, 0), value=start)
