"""What is usual beside each key: a card's department, a merchant's amount, a label's spelling."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from anollm_pipeline.columns.text import fold


class Usual(NamedTuple):
    """One entry for each distinct key, in the order of the keys."""

    keys: np.ndarray
    values: np.ndarray
    rows: np.ndarray  # that have the key
    agreeing: np.ndarray  # those that have its usual value


def commonest_values(keys: np.ndarray, values: np.ndarray) -> Usual:
    """Of a key's equally common values, the first to come. Neither array has NaN."""
    groups, distinct = pd.factorize(keys, sort=True)
    codes, known = pd.factorize(values)
    places, pairs = pd.factorize(groups * len(known) + codes)
    counts, (owners, partners) = np.bincount(places), np.divmod(pairs, max(len(known), 1))
    best = len(pairs) - best_in_groups(owners, len(pairs) - np.arange(len(pairs)), counts)
    return Usual(distinct, known[partners[best]], np.bincount(groups), counts[best])


def usual_amounts(
    keys: np.ndarray, amounts: np.ndarray, middle: Literal["midpoint", "lower"] = "midpoint"
) -> pd.DataFrame:
    """By key, the `median` and the number of `rows` that have an amount. The "lower" median is one of the amounts."""
    groups = pd.Series(amounts).groupby(keys)
    median = groups.median() if middle == "midpoint" else groups.quantile(0.5, interpolation=middle)
    return pd.DataFrame({"median": median, "rows": groups.count()})


def usual_spellings(cells: pd.Series, most: int | None = None) -> dict[str, str]:
    """How each folded label was most often typed, commonest first, among the `most` commonest spellings."""
    typed = cells.value_counts().index[:most].to_series()
    labels = fold(typed)
    is_first = ~labels.duplicated().to_numpy()
    return dict(zip(labels[is_first], typed[is_first].str.strip(), strict=True))


def best_in_groups(groups: np.ndarray, entries: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Of each group, the largest of the entries with the most merit. Groups count from 0, and nothing is negative."""

    def largest(values: np.ndarray) -> np.ndarray:
        found = np.zeros(groups.max(initial=-1) + 1, values.dtype)
        np.maximum.at(found, groups, values)
        return found

    return largest(entries * (merit == largest(merit)[groups]))
