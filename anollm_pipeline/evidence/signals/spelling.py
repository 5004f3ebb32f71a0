"""Whether a rare value is a slip of a common one: "Offic" for "Office".

The evidence is the log of how much likelier a slip is than an honest new value that happens to lie so near. The
column's own values show how often those do: store numbers differ by a digit as a matter of course.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.signal import Signal, softplus
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Labels
from anollm_pipeline.profile.profiled import ProfiledCells

_MOST_KNOWN = 1500  # values that a slip may be of, the commonest
_MOST_COUNTED = 20_000
_LONGEST = 300  # characters that are compared
_FARTHEST, _HALF = 0.4, 0.5  # edits for each character: of any value, and of one with two characters
_MOST_NEAR = 3  # known values that are weighed for one label, the commonest
_COMMONER = 3  # how many times as often the value that was meant must have been seen
_KINDS = 6  # of edit: one, two or more, each in digits alone or not
_PRIOR_VALUES = 30  # that lie near no other, added to those of the column
_CROWDED = 0.08  # the share of known values that lie near another, from which a kind of edit is no evidence
_NO_ODDS = -30  # the log odds that such a kind gets
_QUIET = 2.5  # nats that count for next to nothing


@dataclass(frozen=True, eq=False)
class SpellingColumn:
    name: str
    values: list[str]  # the commonest first
    counts: np.ndarray
    odds: np.ndarray  # [kinds]: the log odds for a slip of a value that was seen once


@dataclass(frozen=True, eq=False)
class Spelling(Signal[ProfiledCells]):
    reads_categories_only: ClassVar[bool] = True

    columns: list[SpellingColumn]

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        columns = (_column(name, training.labels(name)) for name in training.of_kind("category", "text"))
        return [cls(found)] if (found := [column for column in columns if column]) else []

    def refit(self, normal: ProfiledCells) -> Self:
        return replace(
            self, columns=[_column(old.name, normal.labels(old.name)) or old for old in self.columns]
        )

    def measure(self, rows: ProfiledCells) -> list[Part]:
        fields = rows.of_kind("category", "text")
        slips = np.column_stack([rows.once(self._slips_in, column)[0] for column in self.columns])
        return [Part("spelling", [fields[column.name] for column in self.columns], slips)]

    def remarks(self, rows: ProfiledCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        binned = rows.fields[field]
        column = next((column for column in self.columns if column.name == binned.column), None)
        if column is None:
            return None
        evidence, meant = (each[positions] for each in rows.once(self._slips_in, column))
        places = np.where(evidence > 1, meant, -1)
        spelled = [binned.spellings.get(value, value) for value in column.values[:_MOST_KNOWN]]
        texts = wording.cut(pd.Series([*spelled, None], dtype="str").take(places))
        return pd.DataFrame({"expected": texts.array, "given": ""}).dropna()

    def _slips_in(self, rows: ProfiledCells, column: SpellingColumn) -> tuple[np.ndarray, np.ndarray]:
        labels = rows.labels(column.name)
        evidence, meant = self._slips(column, labels.distinct)
        return labels.for_rows(evidence, 0), labels.for_rows(meant, 0)

    def _slips(self, column: SpellingColumn, labels: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """For each distinct label: the evidence, and the place of the value that was meant."""
        seen = np.append(column.counts, 0)[self._indexes[column.name].get_indexer(labels)]
        known = np.count_nonzero(column.counts[:_MOST_KNOWN] >= 2)
        rare = np.flatnonzero(_COMMONER * seen <= column.counts[0])
        label, meant, kind = _near(labels[rare].tolist(), column.values[:known])
        label = rare[label]
        odds = (
            column.odds[kind]
            + np.log(np.sqrt(column.counts[meant] * column.counts[:known].mean()))
            - 2 * np.log1p(seen[label])
        )
        best = np.flatnonzero(column.counts[meant] >= _COMMONER * seen[label])
        best = best[np.argsort(odds[best], kind="stable")]  # of several for one label, the last is kept
        evidence, places = np.zeros(len(labels)), np.zeros(len(labels), dtype=int)
        evidence[label[best]], places[label[best]] = softplus(odds[best] - _QUIET), meant[best]
        return evidence, places

    @cached_property
    def _indexes(self) -> dict[str, pd.Index]:
        return {column.name: pd.Index(column.values, dtype="str") for column in self.columns}


def _column(name: str, labels: Labels) -> SpellingColumn | None:
    order = np.argsort(-labels.counts, kind="stable")[:_MOST_COUNTED]
    values, counts = labels.distinct[order].tolist(), labels.counts[order]
    known = np.count_nonzero(counts[:_MOST_KNOWN] >= 2)
    if not known or counts[:known].sum() < labels.counts.sum() / 5:
        return None
    first, second, kind = _near(values[:known], values[:known])
    # A value that is far rarer than its near twin may well be a slip itself, which shows nothing of honest ones.
    honest = np.minimum(counts[first], counts[second]) * _COMMONER > np.maximum(counts[first], counts[second])
    honest |= np.minimum(counts[first], counts[second]) > _COMMONER
    near = np.bincount(np.unique((first * _KINDS + kind)[honest]) % _KINDS, minlength=_KINDS)
    near_rate = (near + np.tile([0.25, 0.5, 1], 2)) / (known + _PRIOR_VALUES)
    new_values = np.sum(labels.counts == 1) + 1
    # A slip picks a value by its share of the rows. An honest new value is near any known one alike.
    odds = np.log(known / new_values / near_rate) - np.log(np.tile([1, 3, 9], 2))
    # Where values often lie so near, as card numbers do, nearness shows nothing.
    is_crowded = near >= _CROWDED * known + 2
    is_crowded[3:] = np.logical_or.accumulate(is_crowded[3:])  # nor, then, does a number that differs by more
    return SpellingColumn(name, values, counts, np.where(is_crowded, _NO_ODDS, odds))


def _near(labels: list[str], known: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of a label and another known value a few edits apart: their places, and the kind of edit."""
    labels, known = ([text[:_LONGEST] for text in texts] for texts in (labels, known))
    limit = np.array([_HALF if len(text) == 2 else _FARTHEST for text in known], dtype=np.float32)
    pairs = [np.empty((0, 2), dtype=int)]
    for start in range(0, len(labels) if known else 0, 2000):
        distances = process.cdist(
            labels[start : start + 2000],
            known,
            scorer=OSA.normalized_distance,
            score_cutoff=_HALF,
            dtype=np.float32,
        )
        first, second = np.divmod(np.flatnonzero((distances > 0) & (distances <= _HALF)), len(known))
        near, least = distances[first, second], np.ones(len(distances), np.float32)
        np.minimum.at(least, first, near)
        is_close = (near <= limit[second]) & (near <= least[first] + 0.1)
        first, second = first[is_close], second[is_close]
        is_kept = np.arange(len(first)) - np.searchsorted(first, first) < _MOST_NEAR
        pairs.append(np.column_stack([first + start, second])[is_kept])
    first, second = np.concatenate(pairs).T
    ours, theirs = [labels[i] for i in first], [known[i] for i in second]
    edits = process.cpdist(ours, theirs, scorer=OSA.distance, dtype=np.int32).clip(max=3) if ours else first
    digits = [re.sub(r"\d", "", a) == re.sub(r"\d", "", b) for a, b in zip(ours, theirs, strict=True)]
    slips = np.array(
        [n <= 2 or _word_by_word(a, b) for n, a, b in zip(edits, ours, theirs, strict=True)], dtype=bool
    )
    return first[slips], second[slips], (edits - 1 + 3 * np.array(digits, dtype=int))[slips]


def _word_by_word(first: str, second: str) -> bool:
    """Whether many edits are scattered slips, and not another word in the same phrase."""
    ours, theirs = first.split(), second.split()
    return len(ours) == len(theirs) and all(
        OSA.distance(a, b) <= max(1, _FARTHEST * len(b)) for a, b in zip(ours, theirs, strict=True)
    )
