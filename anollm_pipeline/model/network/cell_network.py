"""Predicts each cell of a row from the cells before it.

The input at a position is the previous cell's vector plus a query for the field to predict.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from anollm_pipeline.model.device import mixed_precision
from anollm_pipeline.model.network.body import Body, Shape, normalize
from anollm_pipeline.model.network.mixture import PARAMETERS, Mixture, initial_parameters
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
        """For distinct cells [count]: their offsets [count, RANK] and their inputs [count, width]."""
        offsets = functional.embedding_bag(
            table.slots[cells], self.offsets, per_sample_weights=table.weights[cells], mode="sum"
        )
        inputs = self.lift(offsets)
        return offsets, inputs + table.words[cells] if table.words.shape[1] else inputs

    def read(self, vectors: tuple[Tensor, Tensor], cells: Tensor, order: Tensor) -> Tensor:
        """[fields, rows, RANK]: what the network knows just before each field. `cells` indexes `vectors`."""
        offsets, inputs = (
            functional.pad(functional.embedding(cells[:, order[:-1]], part), (0, 0, 1, 0)) for part in vectors
        )
        gain = input_gain(inputs.shape[-1])
        inputs = gain * (inputs + self.queries[order])
        with mixed_precision(cells.device, enabled=self.training and gain > 1):
            if torch.is_autocast_enabled(cells.device.type):  # or sums and norms would stay in fp32
                inputs = inputs.bfloat16()
            states = self.lower(normalize(self.body(inputs))).float() / gain
        # The heads also see the earlier cells directly, which teaches them plain associations in a few steps.
        states = states + offsets.cumsum(1) * (2 / len(order) ** 0.5)
        states = functional.dropout(states, _DROPOUT, self.training)
        return states.transpose(0, 1)[order.argsort()]

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        """[fields, rows]: the negative log-likelihood of `targets` [fields, rows]."""
        losses: dict[int, Tensor] = {}
        if numbers := self.vocabulary.numbers:
            losses |= zip(
                numbers, self.mixture(states[numbers], slice(None)).loss(targets[numbers]), strict=True
            )
        each = states.unbind()
        for field in self.vocabulary.categories:
            logits = self.category_heads[str(field)](each[field])
            losses[field] = functional.cross_entropy(logits, targets[field].long(), reduction="none")
        return torch.stack([losses[field] for field in range(len(states))])

    def mixture(self, states: Tensor, which: slice) -> Mixture:
        """The distributions of some number fields, from their states [fields, rows, RANK]."""
        parameters = torch.baddbmm(self.number_biases[which, :, None], self.number_weights[which], states.mT)
        return Mixture.of(parameters.transpose(0, 1).contiguous())
