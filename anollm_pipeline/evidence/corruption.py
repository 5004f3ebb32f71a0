"""Copies of normal rows with faults of many kinds put in, on which signals are tried."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.profile.cells import LARGEST
from anollm_pipeline.settings import Role

Fault = Callable[[pd.Series, np.random.Generator], pd.Series]
_SEVERAL = 0.3  # of the copies get several wrong cells, and the rest one


def corrupted(rows: Typed, roles: Mapping[str, Role], rng: np.random.Generator) -> tuple[Typed, np.ndarray]:
    """A copy of each row, and [rows, columns] of the cells that were changed. A few copies may have none."""
    values, count = rows.values, len(rows)
    draws = rng.random((count, len(roles))) + values[list(roles)].isna().to_numpy()
    several = rng.random(count) < _SEVERAL
    cells = np.where(several, rng.integers(2, max(len(roles) // 2, 2) + 1, count), 1)
    chosen = draws.argsort(axis=1).argsort(axis=1) < cells[:, None]
    # Half of those with several take them all from one other row, as when a row is booked to the wrong party.
    mixed_up, other = several & (rng.random(count) < 0.5), rng.permutation(count)
    copies, changed = values.copy(), np.zeros(chosen.shape, dtype=bool)
    for index, (name, role) in enumerate(roles.items()):
        column, faults = values[name], _FAULTS[role]
        kinds, wrong = rng.integers(len(faults), size=count), column
        for kind, fault in enumerate(faults):
            wrong = wrong.mask(kinds == kind, fault(column, rng))
        copies[name] = column.mask(chosen[:, index], wrong.mask(mixed_up, column.iloc[other].array))
        changed[:, index] = (copies[name] != column) & (copies[name].notna() | column.notna())
    return replace(rows, values=copies, unreadable={}), changed


def _swapped(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.iloc[rng.permutation(len(cells))].set_axis(cells.index)


def _scaled(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells * rng.choice([0.01, 0.1, 0.3, 3, 10, 100], len(cells))


def _shifted(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    spread = cells.clip(-LARGEST, LARGEST).std()
    shifts = (spread if spread > 0 else 1) * rng.uniform(1, 5, len(cells))
    return cells + shifts * rng.choice([-1, 1], len(cells))


def _earlier(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells - rng.integers(6, 20 * 24, len(cells)).astype("timedelta64[h]")


def _mistyped(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    def slip(text: str, where: float, how: int) -> str:
        place = int(where * len(text))
        return text[:place] + ("", "e", "q", text[place] * 2)[how] + text[place + 1 :] or "e"

    filled = cells.dropna()
    slips = map(
        slip, filled.tolist(), rng.random(len(filled)), rng.integers(4, size=len(filled)), strict=True
    )
    return pd.Series(slips, filled.index, dtype="str").reindex(cells.index)


_FAULTS: dict[str, list[Fault]] = {
    "number": [_swapped, _scaled, _scaled, _shifted],
    "category": [_swapped, _swapped, _swapped, _mistyped],
    "text": [_swapped],
    "time": [_earlier],
}
