"""How far each cell lies from its column's middle.

The other signals can be taught that a fault is normal, by a few faults among the training rows. A median cannot.
A category counts by how much rarer it is than the commonest: nothing among merchants, much for a yes or no.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from anollm_pipeline.evidence.signal import REACH, EncodedRows, spread

_WEIGHT = 0.5
_LEAST_UNIT = 2.0
_EXPLAINED_REACH = 4  # deviations, for a number that the rest of its row accounts for, such as the rent


@dataclass(frozen=True)
class Remoteness:
    middles: np.ndarray  # [fields]: a number's median bin
    unit: np.ndarray

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows, excess: np.ndarray) -> Self:
        middles = np.median(np.nan_to_num(training.targets), axis=0)
        raw = cls(middles, np.array(1.0)).measure(held_out, excess).sum(1)
        return cls(middles, np.array(spread(raw, _LEAST_UNIT, level=0.9)[1] / _WEIGHT))

    def measure(self, rows: EncodedRows, excess: np.ndarray) -> np.ndarray:
        """`excess` [rows, fields] is each cell's loss beyond the usual, in the order that expected it most."""
        targets = rows.targets
        limit = np.interp(excess, [1, 2], [_EXPLAINED_REACH**2, REACH**2])
        found = np.nan_to_num(np.minimum(np.square(targets - self.middles), limit), copy=False)
        for field, outcomes in rows.vocabulary.categories.items():
            rarer = outcomes.shares.max() - outcomes.shares[targets[:, field].astype(int)]
            found[:, field] = 0 if field in rows.texts else 2 * rarer
        return found / self.unit
