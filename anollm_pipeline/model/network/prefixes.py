"""Rows that begin with the same cells have the same states up to there, so those are worked out once.

A position's prefix is the cells before it. Real tables repeat their cells, and most of their prefixes too.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_FEWEST_ROWS = 32  # fewer share too little to pay for the sorting
_SORTED_FIELDS = 12  # rows that agree this far mostly agree further


class Prefixes:
    """Those of some rows. `is_first` [rows, positions] is false where the row before has the same one."""

    def __init__(self, shape: torch.Size, is_first: Tensor | None = None) -> None:
        self.shape, self.is_first = shape, is_first
        if is_first is not None:
            self._firsts = is_first.flatten().nonzero()[:, 0]
            numbers = is_first.flatten().cumsum(0).view(shape) - 1
            self._places = (numbers * is_first).cummax(0).values.flatten()

    def distinct(self, values: Tensor) -> Tensor:
        """From [rows, positions, ...] to [distinct prefixes, ...]."""
        values = values.flatten(0, 1)
        return values if self.is_first is None else values.index_select(0, self._firsts)

    def for_rows(self, values: Tensor) -> Tensor:
        """The reverse of `distinct`."""
        values = values if self.is_first is None else values.index_select(0, self._places)
        return values.unflatten(0, self.shape)


def sorted_passes(previous: Tensor, size: int) -> Iterator[tuple[Tensor, Prefixes]]:
    """Up to `size` rows at a time, chosen to begin alike. `previous` [rows, positions] is what each position reads."""
    if len(previous) < _FEWEST_ROWS:
        for start in range(0, len(previous), size):
            part = previous[start : start + size]
            yield torch.arange(start, start + len(part), device=part.device), Prefixes(part.shape)
        return
    keys = previous[:, : _SORTED_FIELDS + 1].cpu().numpy().T
    for rows in torch.from_numpy(np.lexsort(keys[::-1])).to(previous.device).split(size):
        read = previous.index_select(0, rows)
        is_first = functional.pad((read[1:] != read[:-1]).cumsum(1) > 0, (0, 0, 1, 0), value=True)
        yield rows, Prefixes(is_first.shape, is_first)
