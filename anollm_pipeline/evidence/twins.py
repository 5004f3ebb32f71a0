"""Columns that say the same thing, such as a code and its name, of which a reason needs only one."""

from itertools import combinations

import numpy as np

from anollm_pipeline.profile.cells import Labels
from anollm_pipeline.profile.pair_table import PairTable
from anollm_pipeline.profile.profiled import ProfiledCells

_AGREEMENT = 0.9
_MOST_COLUMNS = 40
_ROWS = 2000


def twin_columns(normal: ProfiledCells) -> list[list[str]]:
    """Of two categories, the one whose values are more like words comes first."""
    rows, found = normal.sample(_ROWS), []
    numbers, categories = (list(normal.of_kind(kind))[:_MOST_COLUMNS] for kind in ("number", "category"))
    for a, b in combinations(numbers, 2):
        one, other = np.abs(rows.numbers(a)), np.abs(rows.numbers(b))
        if (one > 0).any() and np.mean((one == other)[one > 0]) >= _AGREEMENT:
            found.append([a, b])
    for a, b in combinations(categories, 2):
        first, second = rows.labels(a), rows.labels(b)
        sizes = len(first.distinct), len(second.distinct)
        if 1 < _AGREEMENT * max(sizes) <= min(sizes) and max(sizes) <= len(rows) / 2:
            ways = (first.keys, second.keys), (second.keys, first.keys)
            if all(np.mean(PairTable.of(x, y).commonest(x)[0] == y) >= _AGREEMENT for x, y in ways):
                found.append(sorted([a, b], key=lambda name: -_wordiness(rows.labels(name))))
    return found


def _wordiness(labels: Labels) -> float:
    return float(np.mean(labels.distinct.str.len() - 3 * labels.distinct.str.count(r"\d")))
