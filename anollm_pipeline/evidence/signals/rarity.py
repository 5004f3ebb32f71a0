"""Whether a cell has a value that its column seldom has, or three letters in a row that it seldom has.

A new value means much among currencies and nothing among merchants, where a new trigram still means a little. So
both are judged as by Good and Turing: leave each row of the history out in turn, and see how often its rarest piece
is as rare as this cell's.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.signal import Signal
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts, look_up, statistic
from anollm_pipeline.profile.profiled import ProfiledCells
from anollm_pipeline.profile.trigrams import trigrams

_MOST_ROWS = 50_000
_USELESS = 0.5  # a way in which this share of the history is new tells next to nothing, and is not stored
_STEPS = np.array(
    [0, 1, 2, 3, 5, 8, 16, 32, 64, 128, 256, 1024, 4096, 16384]
)  # counts at which rarity is stored
_WORTH_SAYING = 3  # nats
_OF_TIMES = {"weekday": lambda times: times.dt.day_of_week, "part_of_day": lambda times: times.dt.hour // 3}
_NOTES = {"value": "a value that its column seldom has", "trigram": "spelt as its column seldom is"}


class Pieces(NamedTuple):
    keys: np.ndarray
    owners: np.ndarray  # the distinct cell that each is from


@dataclass(frozen=True, eq=False)
class Rarity(Signal[ProfiledCells]):
    views: list[list[str]]  # each is a way and a column
    counts: Counts  # of the rows that have each piece
    rarities: np.ndarray  # [views, _STEPS], in nats
    novelties: np.ndarray  # [views]: the same, of a new value
    recent: Counts | None = None  # from the context
    own: bool = False  # it includes the rows that are measured

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        rows = training.sample(_MOST_ROWS)
        views = [
            [way, field.column]
            for field in rows.fields
            if field.column not in rows.profile.explained
            for way in _ways(field.kind, rows[field.column])
        ]
        signal = cls(views, Counts.total([]), np.empty(0), np.empty(0)).refit(rows)
        useful = [
            view for view, new in zip(views, signal.rarities[:, 0], strict=True) if new > -np.log(_USELESS)
        ]
        return [replace(signal, views=useful).refit(rows)] if useful else []

    def refit(self, normal: ProfiledCells) -> Self:
        rows = normal.sample(_MOST_ROWS)
        signal = replace(self, counts=Counts.total(self.summarize(rows)))
        rarities, novelties = np.zeros((len(self.views), len(_STEPS))), np.zeros(len(self.views))
        for index, view in enumerate(self.views):
            keys, sums = _sums(signal.counts, view)
            others = np.sort(_rarest(rows, view, keys, sums) - 1)
            rarities[index] = np.log((len(rows) + 1) / (np.searchsorted(others, _STEPS, "right") + 0.5))
            # As Witten and Bell saw, each value was new once. A long list, such as of cards, is never closed.
            novelties[index] = min(rarities[index, 0], np.log1p(len(rows) / max(len(keys), 1)))
        return replace(signal, rarities=rarities.clip(min=0), novelties=novelties)

    def summarize(self, rows: Cells) -> list[Counts]:
        found = []
        for view in (view for view in self.views if view[1] in rows):
            pieces, codes = _pieces(rows, *view)
            weights = np.bincount(codes + 1, minlength=pieces.owners.max(initial=0) + 2)[1:]
            found.append(Counts.of(statistic("rarity", *view), pieces.keys, 0, weights[pieces.owners]))
        return found

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        return replace(self, recent=context, own=includes_rows)

    def measure(self, rows: ProfiledCells) -> list[Part]:
        evidence, parts = rows.once(self._evidence), []
        fields = [
            (rows.of_kind(way) if way in _OF_TIMES else rows.as_written)[name] for way, name in self.views
        ]
        for kind, side, is_trigram in (
            ("new_value", 1, False),
            ("rare_value", 0, False),
            ("rare_trigram", 0, True),
        ):
            if mine := [
                index for index, (way, _) in enumerate(self.views) if (way == "trigram") == is_trigram
            ]:
                parts.append(Part(kind, [fields[index] for index in mine], evidence[side, mine].T))
        return parts

    def remarks(self, rows: ProfiledCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        """Only of an id, since the network has more to say of any other cell."""
        mine = [index for index, view in enumerate(self.views) if view[1] == rows.fields[field].column]
        if (
            not mine
            or rows.fields[field].kind != "verbatim"
            or rows.fields[field].column not in rows.rows.ids
        ):
            return None
        sizes = rows.once(self._evidence)[0][np.ix_(mine, positions)]
        notes = pd.Series([_NOTES[self.views[index][0]] for index in mine], dtype="str").take(sizes.argmax(0))
        return pd.DataFrame({"given": "", "note": notes.array})[sizes.max(0) > _WORTH_SAYING]

    def _evidence(self, rows: ProfiledCells) -> np.ndarray:
        """[2, views, rows]: how rare the rarest piece is, and how far it is news. Recent rows make it less so."""
        found = np.zeros((2, len(self.views), len(rows)))
        for index, (view, (in_history, in_all)) in enumerate(zip(self.views, self._sums, strict=True)):
            if view[1] in rows:
                seen = (_rarest(rows, view, *in_all) - self.own).clip(min=0)
                found[0, index] = np.interp(seen, _STEPS, self.rarities[index], right=0)
                if view[0] != "trigram":
                    is_new = (seen if in_all is in_history else _rarest(rows, view, *in_history)) == 0
                    found[1, index] = np.where(is_new, self.novelties[index] - np.log1p(seen), 0).clip(min=0)
        return found

    @cached_property
    def _sums(self) -> list[tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]]:
        in_history = [_sums(self.counts, view) for view in self.views]
        both = None if self.recent is None else self.counts + self.recent
        in_all = in_history if both is None else [_sums(both, view) for view in self.views]
        return list(zip(in_history, in_all, strict=True))


def _ways(kind: str, cells: pd.Series) -> list[str]:
    """A date is new every day, so a time counts by its parts alone."""
    if cells.dtype.kind == "M":
        return [kind] if kind in _OF_TIMES else []
    if kind == "text":  # which is worded anew as a matter of course
        return ["trigram"]
    return ["value", "trigram"] if cells.dtype == "str" else ["value"]


def _sums(counts: Counts, view: list[str]) -> tuple[np.ndarray, np.ndarray]:
    keys, _, sums = counts.part(statistic("rarity", *view))
    order = np.argsort(keys)
    return keys[order], sums[order]


def _pieces(rows: Cells, way: str, column: str) -> tuple[Pieces, np.ndarray]:
    """Those of the column's distinct cells, and each row's place among these cells, which is -1 for a blank."""

    def find() -> tuple[Pieces, np.ndarray]:
        if rows[column].dtype != "str":
            values = (
                _OF_TIMES[way](rows[column]).to_numpy(float) if way in _OF_TIMES else rows.numbers(column)
            )
            codes, distinct = pd.factorize(values + 0.0)
            return Pieces(distinct.view(np.uint64), np.arange(len(distinct))), codes
        labels = rows.labels(column)
        if way == "value":
            return Pieces(labels.distinct_keys, np.arange(len(labels.distinct))), labels.codes
        return Pieces(*trigrams(labels.distinct)), labels.codes

    return rows.view(f"{way} pieces", column, find)


def _rarest(rows: Cells, view: list[str], keys: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """For each row, the count of its cell's rarest piece. Infinite where it has none."""
    if view[1] not in rows:
        return np.full(len(rows), np.inf)
    pieces, codes = _pieces(rows, *view)
    least = np.full(codes.max(initial=0) + 2, np.inf)
    np.minimum.at(least, pieces.owners, look_up(keys, sums, pieces.keys).astype(float))
    return least[codes]
