"""Tells which new column a missing one has become, by their cells. A name is no guide: a wrong alias puts one
column's cells in another's place, so with no clear match there is no advice.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import as_text, fold

# A distance is the share of cells that would have to change for two columns to be spread alike.
_FARTHEST = 0.4  # plus an allowance for a small sample
_CLEAR_LEAD = 0.1
_QUANTILES = [0.2, 0.4, 0.6, 0.8]


def renames(known: pd.DataFrame, roles: Mapping[str, str], new: pd.DataFrame) -> dict[str, str]:
    """For some of the `known` columns, the one among the `new` that is plainly it. Both frames hold text."""
    if known.empty or new.empty:
        return {}
    distances = pd.DataFrame(
        {name: [_distance(known[name], roles[name], new[other]) for other in new] for name in known},
        index=new.columns,
    )
    found = {}
    for name in known:
        best = str(distances[name].idxmin())
        distance = distances[name][best]
        rivals = [*distances[name].drop(best), *distances.loc[best].drop(name)]
        if distance <= _FARTHEST + len(new) ** -0.5 and all(
            rival >= distance + _CLEAR_LEAD for rival in rivals
        ):
            found[name] = best
    return found


def _distance(known: pd.Series, role: str, new: pd.Series) -> float:
    """Infinite if most of the new cells are of a class that the known column never has."""
    classes = _classes(pd.concat([known, new], ignore_index=True), len(known), role)
    old, young = (
        part.value_counts(normalize=True) for part in (classes[: len(known)], classes[len(known) :])
    )
    if young[~young.index.isin(old.index)].sum() > 0.5:
        return np.inf
    return float(old.sub(young, fill_value=0).abs().sum() / 2)


def _classes(cells: pd.Series, known: int, role: str) -> pd.Series:
    """A number's is its fifth of the first `known` cells, and a value's is whether another of those has it.
    Any other cell's is its pattern of letters and digits.
    """
    values = fold(cells).fillna("")
    patterns = values.str.replace(r"[^\W\d]+(?: [^\W\d]+)*", "a", regex=True).str.replace(
        r"\d+", "9", regex=True
    )
    if role == "number":
        numbers = read_numbers(as_text(cells))
        if len(learned := numbers[:known][~np.isnan(numbers[:known])]):
            fifths = np.searchsorted(np.quantile(learned, _QUANTILES), numbers)
            return patterns.where(np.isnan(numbers), pd.Series(fifths).map("fifth {}".format))
    if role in ("category", "text"):
        others = values.map(values[:known].value_counts()).fillna(0) - (np.arange(len(values)) < known)
        return patterns.mask((others > 0) & (values != ""), "met before")
    return patterns
