"""Finds a group of rows whose numbers lie far from the others', with a valley between.

A long tail has no valley. Each row's distance is to the nearer half of the rows, so that a tight group of faults
cannot vouch for itself. A group that a category or the calendar accounts for, such as the rent, is no fault.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.suspects.groups import FEWEST_IN_GROUP, groups_of
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells, evenly_spaced
from anollm_pipeline.settings import Role

_STUDIED_ROWS, _REFERENCE_ROWS = 4000, 300
_CORE, _ROUNDS = 0.9, 2  # the nearest rows set the scale, and are chosen anew on that scale
_FEWEST_VALUES = 5  # a number with fewer is a flag
_FEWEST_FOR_LOGS = 20  # one with fewer is a rating
_SHARES = 0.01, 0.12  # of the rows. Fewer hide little, and more are a second kind of normal row
_WIDTHS = 0.5, 1  # of a valley, in the distances' way from their median to their 85th percentile
_VALLEY = 0.2  # the most rows that it may hold, for each one in twice as wide a stretch beyond it
_CHANCE = 1  # standard errors by which it may hold more
# A valley lies at least 1.5 + 20 × the group's share times the median distance out. A large, near group is ordinary.
_NEAREST, _FURTHER = 1.5, 20
_SIGNIFICANT = 2  # standard errors by which the stretch beyond must hold more rows than the valley


def outlying_rows(history: Cells, roles: Mapping[str, Role]) -> Iterator[pd.DataFrame]:
    """The `row`, `kind` and `clause` of each, by its furthest column."""
    scaled = {name: _symmetric(history.numbers(name)) for name, role in roles.items() if role == "number"}
    columns = {name: values for name, values in scaled.items() if values is not None}
    if not columns:
        return
    values = np.column_stack(list(columns.values()))
    studied = core = values[evenly_spaced(len(values), _STUDIED_ROWS)]
    for _ in range(_ROUNDS):
        _, distances = _distances(studied, core, studied)
        core = studied[distances <= np.quantile(distances, _CORE)]
    if np.isinf(valley := _valley(_distances(studied, core, studied)[1])):
        return
    points, distances = _distances(values, core, studied)
    is_far = distances > valley
    unexplained = is_far.copy()
    for codes in groups_of(history, roles, _FEWEST_VALUES):
        groups = pd.Series(is_far).groupby(codes)
        is_explained = (groups.transform("mean") >= 0.5) & (groups.transform("size") >= FEWEST_IN_GROUP)
        unexplained &= ~is_explained.to_numpy()
    if unexplained.sum() < is_far.sum() / 2:  # the rest are stragglers of the kind that is accounted for
        return
    rows = np.flatnonzero(unexplained)
    furthest = np.abs(points[rows]).argmax(1)
    is_high = points[rows, furthest] > 0
    for index, high in sorted(set(zip(furthest, is_high, strict=True))):
        column, mine = list(columns)[index], rows[(furthest == index) & (is_high == high)]
        kind = f"far {'above' if high else 'below'} most rows"
        clause = f"{column} is " + wording.shown(history, column, mine, whole=True) + f" ({kind})"
        yield pd.DataFrame({"row": mine, "kind": f"{column} {kind}", "clause": clause})


def _symmetric(values: np.ndarray) -> np.ndarray | None:
    """The values or the logs of their sizes, whichever is less skewed. None for a flag, or for mostly zeros."""
    known = values[~np.isnan(values)][:: len(values) // _STUDIED_ROWS + 1]
    distinct = len(np.unique(known))
    if distinct < _FEWEST_VALUES or np.count_nonzero(known) < len(known) / 2:
        return None
    logs = np.log(np.abs(known[known != 0]))
    if distinct >= _FEWEST_FOR_LOGS and _skew(logs) < _skew(known) and np.mean(known >= 0) > 0.8:
        # A refund or a zero is a kind of row, and no outlier.
        values = np.log(np.abs(np.where(values == 0, np.nan, values)))
    return np.where(np.isnan(values), np.nanmedian(values), values)


def _skew(values: np.ndarray) -> float:
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return abs(low + high - 2 * middle) / (high - low) if high > low else 1


def _distances(rows: np.ndarray, core: np.ndarray, studied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows on the core's scale, and the root of each one's mean square distance to the nearer half of the core."""
    # So that no column whose core is all but constant outweighs the rest.
    centre, scale = core.mean(0), np.maximum(core.std(0), studied.std(0) / 2).clip(min=1e-300)
    points = ((rows - centre) / scale).clip(-1e6, 1e6).astype(np.float32)
    reference = ((core[evenly_spaced(len(core), _REFERENCE_ROWS)] - centre) / scale).astype(np.float32)
    half, parts = len(reference) // 2, []
    for part in np.array_split(points, len(points) // _STUDIED_ROWS + 1):
        squares = np.square(reference).sum(1) - 2 * part @ reference.T
        parts.append(np.partition(squares, half)[:, :half].mean(1) + np.square(part).sum(1))
    return points, np.sqrt(np.concatenate(parts).clip(0))


def _valley(distances: np.ndarray) -> float:
    """The distance at the middle of the clearest valley, or infinity."""
    offset = np.quantile(distances, 0.85) + 1e-3
    logs = np.sort(np.log(distances + offset))
    count, unit = len(logs), np.quantile(logs, 0.85) - np.median(logs)
    # For each size of the outlying group, the place of its first row.
    firsts = count - np.arange(max(int(_SHARES[0] * count), 3), max(int(_SHARES[1] * count), 4))
    widths = unit * np.array(_WIDTHS)[:, None]
    within = firsts - np.searchsorted(logs, logs[firsts] - widths)
    beyond = np.searchsorted(logs, logs[firsts] + 2 * widths) - firsts
    is_valley = within <= _VALLEY * beyond + _CHANCE * np.sqrt(beyond.clip(0))
    middles = np.exp(logs[firsts] - widths / 2) - offset
    is_valley &= middles >= np.median(distances) * (_NEAREST + _FURTHER * (1 - firsts / count))
    clarity = np.where(is_valley, (beyond - within) / np.sqrt((beyond + within).clip(1)), 0)
    return float(middles.flat[clarity.argmax()]) if clarity.max() > _SIGNIFICANT else np.inf
