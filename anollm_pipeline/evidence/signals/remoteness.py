"""How far each cell lies from its column's middle.

The other signals can be taught that a fault is normal, by a few faults among the training rows. A median cannot.
A category counts by how much rarer it is than the commonest: nothing among merchants, much for a yes or no.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.signals.signal import REACH, Signal

_EXPLAINED_REACH = 4  # deviations, for a number that the rest of its row accounts for, such as the rent


@dataclass(frozen=True, eq=False)
class Remoteness(Signal[EncodedCells]):
    reads_network: ClassVar[bool] = True

    middles: np.ndarray  # [fields]: a number's median bin
    medians: np.ndarray  # [fields], of the held-out losses
    explained: Sequence[int] = ()  # fields that are left to the amounts

    @classmethod
    def fit(cls, training: EncodedCells, held_out: EncodedCells) -> list[Self]:
        middles = np.median(np.nan_to_num(training.targets), axis=0)
        return [
            cls(
                middles, np.median(held_out.prediction.losses, axis=(0, 1)), training.profile.explained_fields
            )
        ]

    def measure(self, rows: EncodedCells) -> list[Part]:
        excess = rows.prediction.losses.min(0) - self.medians  # in the order that expected the cell most
        targets = rows.targets
        limit = np.interp(excess, [1, 2], [_EXPLAINED_REACH**2, REACH**2])
        found = np.nan_to_num(np.minimum(np.square(targets - self.middles), limit), copy=False)
        for field, outcomes in rows.profile.categories.items():
            rarer = outcomes.shares.max() - outcomes.shares[targets[:, field].astype(int)]
            found[:, field] = 0 if field in rows.texts else 2 * rarer
        found[:, list(self.explained)] = 0
        return [Part("remoteness", list(range(found.shape[1])), found)]
