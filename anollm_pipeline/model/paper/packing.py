"""Plans batches as trees of tokens, so that a prefix which several sentences share is read once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

import numpy as np


@dataclass
class Pack:
    """A tree in depth-first order. A sentence's last token is only predicted, so it has no node."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # a sentence's number -> its nodes

    def visible(self) -> np.ndarray:
        """[nodes, nodes]: each node attends to itself and its ancestors."""
        together = np.zeros((len(self.tokens),) * 2, dtype=bool)
        for path in self.paths.values():
            together[np.ix_(path, path)] = True
        return np.tril(together)


def packs(sentences: Sequence[list[int]], max_nodes: int) -> Iterator[Pack]:
    """Sorting puts sentences with a common prefix side by side. One that is too long gets a pack to itself."""
    pack = Pack()
    previous: list[int] = []
    path: list[int] = []
    for number in sorted(range(len(sentences)), key=sentences.__getitem__):
        inputs = sentences[number][:-1]
        shared = sum(takewhile(bool, map(eq, previous, inputs, strict=False)))
        if pack.tokens and len(pack.tokens) + len(inputs) - shared > max_nodes:
            yield pack
            pack, shared = Pack(), 0
        path = path[:shared] + list(range(len(pack.tokens), len(pack.tokens) + len(inputs) - shared))
        pack.tokens += inputs[shared:]
        pack.depths += range(shared, len(inputs))
        pack.paths[number] = path
        previous = inputs
    if pack.tokens:
        yield pack
