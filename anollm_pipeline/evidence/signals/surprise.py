"""How much more a cell surprises the network than such a cell usually does.

The paper adds up plain losses, which fills a queue with rows that are merely rare: a small supplier is always
unlikely. Here a cell counts by its *excess* loss. For a category that is the loss beyond the value's own rarity,
so it measures how badly the value fits its row. For a number it is the loss beyond the column's median.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.signals.signal import Signal, softplus

# However sure the network is, about this share of real rows break its rules: a card moves to a new office.
_EXCEPTIONS = 5e-4
# A new value has no history to contradict. It counts by this share of its rarity, which is next to nothing among
# merchants and a good deal among currencies.
_NOVELTY = 0.4
_EXPLAINED = 4  # nats, beyond which such a number is left to the amounts
_POWER = 1.5  # above 1, one glaring cell outweighs many mild ones


@dataclass(frozen=True, eq=False)
class Surprise(Signal[EncodedCells]):
    reads_network: ClassVar[bool] = True

    medians: np.ndarray  # [fields], of the held-out losses
    # Numbers that their groups account for. The network may not have learned a rare group, such as the rent.
    explained: Sequence[int] = ()

    @classmethod
    def fit(cls, training: EncodedCells, held_out: EncodedCells) -> list[Self]:
        return [cls(np.median(held_out.prediction.losses, axis=(0, 1)), training.profile.explained_fields)]

    def measure(self, rows: EncodedCells) -> list[Part]:
        losses, explained = rows.prediction.losses.copy(), list(self.explained)
        losses[..., explained] = losses[..., explained].clip(max=self.medians[explained] + _EXPLAINED)
        excess, targets = losses - self.medians, rows.targets
        for field, outcomes in rows.profile.categories.items():
            outcome = targets[:, field].astype(int)
            rarity = -np.log(outcomes.shares)[outcome]
            misfit = -np.log(np.exp(rarity - losses[..., field]) + _EXCEPTIONS)
            excess[..., field] = np.where(outcomes.is_new[outcome], _NOVELTY * rarity, misfit)
        fields = list(range(targets.shape[1]))
        return [
            Part("surprise", fields, (softplus(excess) ** _POWER).mean(0)),
            Part("loss", fields, softplus(losses.mean(0) - self.medians)),
        ]
