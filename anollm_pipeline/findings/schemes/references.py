"""Whether two references are one number that was typed twice."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA, LCSseq, Levenshtein
from rapidfuzz.process import cpdist

SAME, RETYPED, SWAPPED, MISTYPED, DIFFERENT, ABSENT = range(6)
_SHORTEST = 3  # characters. A shorter number is part of another by chance
_LONGEST = 64


class References(NamedTuple):
    written: np.ndarray
    plain: np.ndarray  # without case, punctuation, leading zeros or letters that pass for digits
    digits: np.ndarray

    @classmethod
    def of(cls, cells: pd.Series) -> Self:
        written = cells.fillna("").str.slice(0, _LONGEST).str.strip()
        bare = written.str.upper().str.replace(r"[\s[:punct:]]+", "", regex=True)
        plain = bare.str.replace("O", "0").str.replace("[IL]", "1", regex=True).str.lstrip("0")
        digits = bare.str.replace(r"\D+", "", regex=True).str.lstrip("0")
        return cls(*(texts.to_numpy(object) for texts in (written, plain, digits)))

    def compare(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """How alike the references are at each pair of positions."""
        first, second = self.plain[one], self.plain[other]
        lengths = np.array([[len(text) for text in side] for side in (first, second)]).reshape(2, -1)
        shorter = lengths.min(axis=0)
        # Characters were only added or dropped, as by a prefix or a suffix.
        within = (cpdist(first, second, scorer=LCSseq.similarity) == shorter) & (shorter >= _SHORTEST)
        long_digits = np.array([len(text) > _SHORTEST for text in self.digits[one]], bool)
        same_digits = (self.digits[one] == self.digits[other]) & long_digits
        slipped = (cpdist(first, second, scorer=OSA.distance, score_cutoff=1) <= 1) & (shorter > _SHORTEST)
        cases = {
            ABSENT: shorter == 0,
            SAME: self.written[one] == self.written[other],
            RETYPED: (first == second) | within | same_digits,
            SWAPPED: slipped & (cpdist(first, second, scorer=Levenshtein.distance, score_cutoff=1) > 1),
            MISTYPED: slipped,
        }
        return np.select(list(cases.values()), list(cases), DIFFERENT)
