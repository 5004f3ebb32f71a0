"""Whether two references are one number that was typed twice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA, Hamming, LCSseq
from rapidfuzz.process import cpdist

SAME, RETYPED, SWAPPED, MISTYPED, DIFFERENT, ABSENT = range(6)
_SHORTEST = 3  # characters. A shorter number is part of another by chance
_LONGEST = 64
_BLOCK = 50_000  # pairs whose texts are held as Python strings at a time


@dataclass(frozen=True)
class References:
    written: pa.Array
    bare: pa.Array  # in capitals, and with letters and digits only

    @classmethod
    def of(cls, cells: Any) -> Self:
        """`cells` is a pandas array of text."""
        texts = pa.table({"text": cells})["text"].combine_chunks().fill_null("")
        written = bare = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(texts, 0, _LONGEST))
        if not pc.all(pc.string_is_ascii(written), min_count=0).as_py():
            bare = pc.utf8_normalize(written, "NFKC")  # such as full-width digits
        return cls(written, _removed(pc.utf8_upper(bare), r"[^\pL\pN]+", unless=pc.utf8_is_alnum))

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(self.written.take(positions), self.bare.take(positions))

    @cached_property
    def plain(self) -> pa.Array:
        """Without leading zeros, or letters that pass for digits."""
        plain = self.bare
        for letter, digit in "O0", "I1", "L1":
            plain = pc.replace_substring(plain, letter, digit)
        return pc.ascii_ltrim(plain, "0")

    @cached_property
    def lengths(self) -> np.ndarray:
        return pc.utf8_length(self.plain).to_numpy().astype(np.int16)

    @cached_property
    def digits(self) -> pa.Array:
        return pc.ascii_ltrim(_removed(self.bare, r"\D+", unless=pc.ascii_is_decimal), "0")

    @cached_property
    def has_digits(self) -> np.ndarray:
        """Enough of them to tell it by."""
        return pc.binary_length(self.digits).to_numpy() > _SHORTEST

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each one's place when they are sorted as written, plain, by their digits, and plain from the end."""
        texts = self.written, self.plain, self.digits, pc.utf8_reverse(self.plain)
        return np.array([pc.rank(each, tiebreaker="dense").to_numpy() for each in texts], np.int32)

    def compare(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """How alike the references are at each pair of positions."""
        same_written, same_plain, same_digits, _ = (rank[one] == rank[other] for rank in self.ranks)
        shorter = np.minimum(self.lengths[one], self.lengths[other])
        cases = {ABSENT: shorter == 0, SAME: same_written, RETYPED: same_plain}
        likeness = np.select(list(cases.values()), list(cases), DIFFERENT)
        near = np.flatnonzero((likeness == DIFFERENT) & (shorter >= _SHORTEST))
        for start in range(0, len(near), _BLOCK):
            block = near[start : start + _BLOCK]
            likeness[block] = self._slips(one[block], other[block])
        # With one letter for another, the same digits are as often the next month's number, so that comes last.
        return np.where((likeness == DIFFERENT) & same_digits & self.has_digits[one], RETYPED, likeness)

    def _slips(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        first, second = (self.plain.take(each).to_numpy(zero_copy_only=False) for each in (one, other))
        shorter = np.minimum(self.lengths[one], self.lengths[other])
        common = cpdist(first, second, scorer=LCSseq.similarity)
        surplus = np.abs(self.lengths[one] - self.lengths[other])
        # One character was added or dropped anywhere, or several at the ends.
        is_within = (common == shorter) & (surplus == 1)
        affixed = np.flatnonzero((common == shorter) & (surplus > 1))
        is_within[affixed] = [a in b or b in a for a, b in zip(first[affixed], second[affixed], strict=True)]
        likeness = np.where(is_within, RETYPED, DIFFERENT)
        slipped = (common == shorter - 1) & (surplus == 0) & (shorter > _SHORTEST)
        edits, changed = (
            cpdist(first[slipped], second[slipped], scorer=by.distance) for by in (OSA, Hamming)
        )
        likeness[slipped] = np.where(edits > 1, DIFFERENT, np.where(changed > 1, SWAPPED, MISTYPED))
        return likeness


def _removed(texts: pa.Array, pattern: str, unless: Any) -> pa.Array:
    """A regular expression is slow, so it is kept from the texts that need none."""
    needs = pc.invert(unless(texts))
    return pc.replace_with_mask(texts, needs, pc.replace_substring_regex(texts.filter(needs), pattern, ""))
