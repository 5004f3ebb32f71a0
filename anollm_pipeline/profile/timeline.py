"""Who did what and when. It is kept as `Counts`, and sorted so that a stretch of anyone's past is two look-ups."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts, joined

DAY = 86_400  # a time counts in seconds
WHATS = 2**12  # what happened is a whole number below this
_REACH = 2**50  # of a moment, on each side of zero


def who_and_when(rows: Cells, owner: str, order: str) -> tuple[np.ndarray, np.ndarray]:
    """A key for each row's owner, and its time or line number. That is whole, or NaN if either is blank."""
    if owner not in rows or order not in rows:
        return np.zeros(len(rows), np.uint64), np.full(len(rows), np.nan)
    if rows[order].dtype.kind in "fM":
        moments = rows.numbers(order) * (DAY if rows[order].dtype.kind == "M" else 1)
    else:
        lines = rows.labels(order)
        moments = lines.for_rows(pd.to_numeric(lines.distinct, errors="coerce").to_numpy(float), np.nan)
    is_text = rows[owner].dtype.kind not in "fM"
    keys = rows.labels(owner).keys if is_text else pd.util.hash_array(rows.numbers(owner))
    return keys, np.where(rows[owner].isna(), np.nan, np.rint(moments).clip(-_REACH, _REACH))


def events(statistic: int, who: np.ndarray, when: np.ndarray, what: np.ndarray) -> Counts:
    """Those with no `when` are left out."""
    known = ~np.isnan(when)
    packed = (when[known].astype(np.int64) + _REACH) * WHATS + what[known]
    return Counts.of(statistic, who[known], packed.astype(np.uint64))


class Timeline:
    """One statistic's distinct events, by who and then by when. A *place* is a position among them."""

    def __init__(self, who: np.ndarray, packed: np.ndarray, counts: np.ndarray) -> None:
        owners, distinct = pd.factorize(who)
        self._owners = pd.Index(distinct)
        order = np.lexsort((packed, owners))
        self._who, self._packed, self._counts = who[order], packed[order], counts[order]
        moments, what = np.divmod(self._packed.astype(np.int64), WHATS)
        self._moments, ranks = np.unique((moments - _REACH).astype(float), return_inverse=True)
        self._keys = owners[order] * (len(self._moments) + 1) + ranks
        # These two begin with what stands before the first event.
        self._when, self._what = np.append(-np.inf, moments - _REACH), np.append(0, what)

    @classmethod
    def beyond(cls, known: Timeline, who: np.ndarray, packed: np.ndarray, counts: np.ndarray) -> Self:
        """Of the events that `known` lacks, so that a row which is in both counts once."""
        counts = counts - np.append(known._counts, 0)[known._hashes.get_indexer(joined(who, packed))]
        return cls(who[counts > 0], packed[counts > 0], counts[counts > 0])

    def places(self, who: np.ndarray, *whens: np.ndarray) -> list[np.ndarray]:
        """For each of `whens`, where each one's events from then on begin. A stranger has none between any two."""
        starts = self._owners.get_indexer(who) * (len(self._moments) + 1)
        return [np.searchsorted(self._keys, starts + np.searchsorted(self._moments, when)) for when in whens]

    def count(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return self._sums[0, stop] - self._sums[0, start]

    def sums(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """[3, rows], of the events whose `what` is not 0: their number, its sum, and the sum of its squares."""
        return self._sums[1:, stop] - self._sums[1:, start]

    def last(self, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """When and what the last event between two places was. Where there is none, -inf and 0."""
        places = np.where(stop > start, stop, 0)
        return self._when[places], self._what[places]

    @cached_property
    def _sums(self) -> np.ndarray:
        counts, what = np.append(0, self._counts), self._what
        return np.cumsum([counts, counts * (what > 0), counts * what, counts * what**2], axis=1)

    @cached_property
    def _hashes(self) -> pd.Index:
        return pd.Index(joined(self._who, self._packed))
