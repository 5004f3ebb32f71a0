"""How often the values of two columns were seen, together and apart. Values go by their hashes."""

from typing import Self

import numpy as np

from anollm_pipeline.profile.cells import label_keys
from anollm_pipeline.profile.counts import joined, look_up
from anollm_pipeline.profile.usual import best_in_groups

_BLANK = label_keys([None])[0]
_NOVELTY = 0.5  # rows' worth of new partners, for each one that a value has met


class PairTable:
    def __init__(self, first: np.ndarray, second: np.ndarray, count: np.ndarray) -> None:
        keys = joined(first, second)
        order = np.argsort(keys)
        self._keys, self._together, self.rows = keys[order], count[order], count.sum()
        self._pairs, self._sides, self._places = (first, second, count), [], []
        self._commonest: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by side, once asked for
        for side in first, second:
            values, places = np.unique(side, return_inverse=True)
            self._sides.append((values, np.column_stack([np.bincount(places, count), np.bincount(places)])))
            self._places.append(places)

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> Self:
        _, places, count = np.unique(joined(first, second), return_index=True, return_counts=True)
        return cls(first[places], second[places], count)

    def seen(
        self, first: np.ndarray, second: np.ndarray, own: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row: its combination's count, and [2, rows] of each value's count and distinct partners.

        With `own`, the rows are among those counted, and each is left out.
        """
        together = look_up(self._keys, self._together, joined(first, second))
        found = np.array(
            [look_up(*side, keys) for side, keys in zip(self._sides, (first, second), strict=True)]
        )
        itself = own & (together > 0)
        return together - itself, found[..., 0] - itself, found[..., 1] - (itself & (together == 1))

    def values(self, side: int) -> int:
        return len(self._sides[side][0])

    def commonest(self, values: np.ndarray, side: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each value's commonest partner, which is a blank only if it has no other, and their count."""
        if side not in self._commonest:
            own, other, count = self._places[side], self._pairs[1 - side], self._pairs[2]
            merit = np.where(other == _BLANK, 0, count)
            self._commonest[side] = best_in_groups(own, other, merit), best_in_groups(own, count, merit)
        keys, (partners, counts) = self._sides[side][0], self._commonest[side]
        return look_up(keys, partners, values), look_up(keys, counts, values)

    def misfits(self, first: np.ndarray, second: np.ndarray, own: bool = False) -> np.ndarray:
        """[2, rows]: the log of how much rarer the first value makes the second, and the other way round.

        By Witten and Bell's smoothing, a value that has met many partners is expected to meet new ones. By Kneser
        and Ney's, that new one is likely to be a value with many partners itself, not one that is merely common.
        A new value says nothing about its partner.
        """
        together, totals, partners = self.seen(first, second, own)
        novelty = _NOVELTY * (partners + 1)
        as_partner = partners[::-1].clip(min=1) / (len(self._keys) - own * (together == 0)).clip(min=1)
        chance = (together + novelty * as_partner) / (totals + novelty)
        return np.log(totals[::-1].clip(min=1) / max(self.rows - own, 1) / chance) * (totals > 0).all(0)
