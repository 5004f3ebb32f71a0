"""Turns binned rows into token sequences, tokenising each distinct cell once."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.model.sentences import SEPARATOR, predicate, subject
from anollm_pipeline.profile.wording import CUT_MARK

type Tokens = list[int]

# A piece from the middle of a sentence is tokenised after this word, which is then taken off. Alone, some
# tokenizers would give it a leading space that the whole sentence does not have.
_ANCHOR = "x"


@dataclass(frozen=True)
class Sentence:
    tokens: Tokens  # the start token, then each field's name and value in turn
    lengths: list[int]  # of those names and values: two for each field


class RowTokens:
    """The tokens of a table's cells, ready to be joined in any order."""

    def __init__(self, tokenizer: Any, cells: pd.DataFrame, max_tokens: int) -> None:
        self._tokenizer = tokenizer
        # With a start token before it, a row's first word is predicted like any other.
        specials = (tokenizer.bos_token_id, tokenizer.eos_token_id, *self._continue(["\n"])[0])
        self._start = next(token for token in specials if token is not None)
        self._first_names = self._encode([subject(name) for name in cells])
        self._later_names = self._continue([SEPARATOR + subject(name) for name in cells])
        mark = self._continue([CUT_MARK])[0]
        self._values: list[list[Tokens]] = []
        codes = []
        for name in cells:
            code, labels = pd.factorize(cells[name])
            values = self._continue([predicate(label) for label in (*labels, None)])  # missing is code -1
            self._values.append([v if len(v) <= max_tokens else v[:max_tokens] + mark for v in values])
            codes.append(code)
        self.codes = np.column_stack(codes)  # [rows, fields]

    def sentence(self, row: int, order: np.ndarray) -> Sentence:
        pieces = []
        for place, field in enumerate(order):
            names = self._later_names if place else self._first_names
            pieces += [names[field], self._values[field][self.codes[row, field]]]
        return Sentence([self._start, *chain.from_iterable(pieces)], [len(piece) for piece in pieces])

    def _encode(self, texts: list[str]) -> list[Tokens]:
        # An end-of-text string in a cell is split like any other text.
        return self._tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def _continue(self, texts: list[str]) -> list[Tokens]:
        anchor, *pieces = self._encode([_ANCHOR, *(_ANCHOR + text for text in texts)])
        return [piece[len(anchor) :] for piece in pieces]
