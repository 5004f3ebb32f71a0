"""Whether two references are one number that was typed twice."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA, Hamming, LCSseq
from rapidfuzz.process import cpdist

SAME, RETYPED, SWAPPED, MISTYPED, DIFFERENT, ABSENT = range(6)
_SHORTEST = 3  # characters. A shorter number is part of another by chance
_LONGEST = 64


class References(NamedTuple):
    plain: np.ndarray  # without case, punctuation, leading zeros or letters that pass for digits
    lengths: np.ndarray  # of those
    # Each one's place when they are sorted as written, plain, by their digits, and plain from the end.
    ranks: np.ndarray
    has_digits: np.ndarray  # enough of them to tell it by

    @classmethod
    def of(cls, cells: pd.Series) -> Self:
        written = cells.fillna("").str.slice(0, _LONGEST).str.strip()
        bare = written.str.upper().str.replace(r"[\s[:punct:]]+", "", regex=True)
        plain = bare.str.replace("O", "0").str.replace("[IL]", "1", regex=True).str.lstrip("0")
        digits = bare.str.replace(r"\D+", "", regex=True).str.lstrip("0")
        texts = [pa.array(each.array) for each in (written, plain, digits)]
        ranks = np.array([pc.rank(each, tiebreaker="dense") for each in [*texts, pc.utf8_reverse(texts[1])]])
        has_digits = (digits.str.len() > _SHORTEST).to_numpy()
        return cls(plain.to_numpy(object), plain.str.len().to_numpy(), ranks, has_digits)

    def compare(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """How alike the references are at each pair of positions."""
        first, second = self.plain[one], self.plain[other]
        shorter = np.minimum(self.lengths[one], self.lengths[other])
        same_written, same_plain, same_digits, _ = self.ranks[:, one] == self.ranks[:, other]
        common = cpdist(first, second, scorer=LCSseq.similarity)
        # Characters were only added or dropped, as by a prefix or a suffix.
        within = (common == shorter) & (shorter >= _SHORTEST)
        slipped = (common == shorter - 1) & (self.lengths[one] == self.lengths[other]) & (shorter > _SHORTEST)
        swapped = np.zeros(len(one), bool)
        near = first[slipped], second[slipped]
        swapped[slipped] = cpdist(*near, scorer=Hamming.distance) > 1
        slipped[slipped] = cpdist(*near, scorer=OSA.distance) == 1
        cases = {
            ABSENT: shorter == 0,
            SAME: same_written,
            RETYPED: same_plain | within | (same_digits & self.has_digits[one]),
            SWAPPED: slipped & swapped,
            MISTYPED: slipped,
        }
        return np.select(list(cases.values()), list(cases), DIFFERENT)
