"""Whether two of a row's categories go together: this card has bought fuel 200 times, and never a hotel.

Counting remembers each card and merchant exactly, where a network blurs the rarer ones. Counts also take in
the rows since the history, so a team that has moved is soon no surprise.
"""

from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.counted_pairs import CountedPairs, pair_keys
from anollm_pipeline.evidence.signals.signal import softplus
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.pair_table import PairTable
from anollm_pipeline.profile.profiled import ProfiledCells

_MAX_PAIRS = 48
_MAX_CANDIDATES = 600
_CHOICE_ROWS = 10_000
_TELLING, _LEAST_WEIGHT = 0.4, 0.25  # a pair weighs in full from these nats, or from the median pair's
_LEAST_INFORMATION = 0.02  # nats that one column of a pair tells about the other
_WORTH_SAYING = 1  # of a pair's evidence
# A value expects its commonest partner if that is in this share of its rows, and it has met only this many.
_SETTLED, _FEW_PARTNERS = 0.8, 3


class _Seen(NamedTuple):
    """What one pair's counts say of some cells of one of its columns."""

    places: np.ndarray
    given: np.ndarray  # the other column's name
    other: np.ndarray  # its cell
    together: np.ndarray  # the rows that have that cell and this one
    total: np.ndarray  # the rows that have that cell
    expected: np.ndarray  # the key of the value that nearly all of them have, or 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(CountedPairs):
    counted_as = "pairs"

    weights: np.ndarray  # [pairs]. In one that tells little, a large misfit is mostly a habit broken

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        """Takes the pairs that best predict each other in rows that they were not counted on."""
        columns, counted = list(training.of_kind("category", "text")), training.sample(_CHOICE_ROWS)
        by_distance = sorted(combinations(range(len(columns)), 2), key=lambda pair: pair[1] - pair[0])
        # A code would only repeat what its name says of the other columns.
        names = {code: name for name, code in training.profile.twins}
        candidates = [
            [first, second]
            for first, second in ((columns[a], columns[b]) for a, b in islice(by_distance, _MAX_CANDIDATES))
            if names.get(first) == second or names.get(second) == first or not names.keys() & {first, second}
        ]
        gains = np.zeros(len(candidates))
        for index, pair in enumerate(candidates):
            gains[index] = -PairTable.of(*pair_keys(counted, pair)).misfits(*pair_keys(held_out, pair)).mean()
        best = [i for i in np.argsort(-gains, kind="stable")[:_MAX_PAIRS] if gains[i] > _LEAST_INFORMATION]
        if not best:
            return []
        weights = (gains[best] / max(np.median(gains[best]), _TELLING)).clip(_LEAST_WEIGHT, 1)
        pairs = [candidates[i] for i in best]
        return [cls(pairs=pairs, weights=weights, counts=Counts.total([])).refit(training)]

    def measure(self, rows: ProfiledCells) -> list[Part]:
        found, fields = rows.zeros(), rows.of_kind("category", "text")
        for index, pair in enumerate(self.pairs):
            evidence = rows.once(self._evidence, index)
            found[:, fields[pair[1]]] += evidence[0]
            found[:, fields[pair[0]]] += evidence[1]
        paired = sorted({fields[name] for pair in self.pairs for name in pair})
        return [Part("pair", paired, found[:, paired])]

    def remarks(self, rows: ProfiledCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        """The other cell of the worst pair: what it nearly always goes with, or how seldom it went with this one."""
        column = rows.fields[field].column
        mine = [index for index, pair in enumerate(self.pairs) if column in pair]
        if not mine or rows.fields[field].kind != "category":
            return None
        sizes = np.array(
            [
                rows.once(self._evidence, index)[1 - self.pairs[index].index(column), positions]
                for index in mine
            ]
        )
        worst = np.where(sizes.max(0) > _WORTH_SAYING, np.array(mine)[sizes.argmax(0)], -1)
        found = [
            self._seen(index, column, rows, positions, np.flatnonzero(worst == index))
            for index in np.unique(worst[worst >= 0])
        ]
        if not found:
            return None
        places, given, other, count, total, expected = map(np.concatenate, zip(*found, strict=True))
        given = pd.Series(given, dtype="str")
        other = wording.quoted(wording.cut(pd.Series(other, dtype="str")))
        few = wording.each(count, lambda rows: f"only {rows:,}" if rows else "none")
        many = wording.each(total, " of the {:,} other rows with ".format)
        whose = given + " " + other.fillna("left blank")
        note = (few + many + whose + " had this").mask(
            (total == 1) & (count == 0), "the one other row with " + whose + " did not have this"
        )
        remarks = {"expected": rows.spelled(field, expected), "given": given, "note": note}
        return pd.DataFrame(remarks).set_axis(places)

    def _seen(
        self, index: int, column: str, cells: Cells, positions: np.ndarray, places: np.ndarray
    ) -> _Seen:
        pair, table = self.pairs[index], self.tables[index]
        chosen = positions[places]
        side, keys = 1 - pair.index(column), [each[chosen] for each in pair_keys(cells, pair)]
        together, totals, partners = table.seen(keys[0], keys[1], self.own)
        commonest, most = table.commonest(keys[side], side)
        is_settled = (most >= (_SETTLED * totals[side]).clip(min=3)) & (partners[side] <= _FEW_PARTNERS)
        # An expense says nothing of which card should have paid it, even if one card paid most.
        is_settled &= (commonest != keys[1 - side]) & (table.values(1 - side) <= 2 * table.values(side))
        given, other = np.full(len(places), pair[side], object), np.asarray(cells[pair[side]].array[chosen])
        return _Seen(places, given, other, together, totals[side].astype(int), commonest * is_settled)

    def _evidence(self, rows: ProfiledCells, index: int) -> np.ndarray:
        """[2, rows]: against the second cell, and against the first."""
        misfits = self.tables[index].misfits(*pair_keys(rows, self.pairs[index]), self.own)
        return self.weights[index] * np.square(softplus(misfits))
