"""How much more a cell surprises the network than such a cell usually does.

The paper adds up plain losses, which fills a queue with rows that are merely rare: a small supplier is always
unlikely. Here a cell counts by its *excess* loss. For a category that is the loss beyond the value's own rarity,
so it measures how badly the value fits its row. For a number it is the loss beyond the column's median.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, softplus

# However sure the network is, about this share of real rows break its rules: a card moves to a new office.
_EXCEPTIONS = 5e-4
# A new value has no history to contradict. It counts by this share of its rarity, which is next to nothing among
# merchants and a good deal among currencies.
_NOVELTY = 0.4
_POWER = 1.5  # above 1, one glaring cell outweighs many mild ones


@dataclass(frozen=True, eq=False)
class Surprise(Signal):
    reads_network: ClassVar[bool] = True

    medians: np.ndarray  # [fields], of the held-out losses

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> list[Self]:
        return [cls(np.median(held_out.prediction.losses, axis=(0, 1)))]

    def measure(self, rows: EncodedRows) -> np.ndarray:
        losses = rows.prediction.losses
        excess, targets = losses - self.medians, rows.targets
        for field, outcomes in rows.vocabulary.categories.items():
            outcome = targets[:, field].astype(int)
            rarity = -np.log(outcomes.shares)[outcome]
            misfit = -np.log(np.exp(rarity - losses[..., field]) + _EXCEPTIONS)
            excess[..., field] = np.where(outcomes.is_new[outcome], _NOVELTY * rarity, misfit)
        return (softplus(excess) ** _POWER).mean(0)
