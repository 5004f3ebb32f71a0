"""Finds slipped decimal points.

Such rows form a second hump on a log scale, a power of ten from where they belong, with a valley between. A long
tail has no valley, and an expensive kind of item or another currency is accounted for by the row's other cells.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.suspects.groups import FEWEST_IN_GROUP, groups_of
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.usual import usual_amounts
from anollm_pipeline.settings import Role

_FACTORS = (1000, 100, 0.001, 0.01)
_FEWEST_ROWS, _LARGEST_SHARE = 5, 0.12  # of the hump. A larger one is a second kind of normal row
_VALLEY = 0.5  # the most rows that the valley may hold, for each one in as wide a stretch of the hump
_FEWEST_VALUES = 50  # of a number that is an amount and not a kind


def slipped_points(history: Cells, roles: Mapping[str, Role]) -> Iterator[pd.DataFrame]:
    """The `row`, `kind` and `clause` of each such cell."""
    groups = list(groups_of(history, roles, _FEWEST_VALUES))
    for column in (name for name, role in roles.items() if role == "number"):
        values = history.numbers(column)
        logs = pd.Series(np.log(np.where(values != 0, np.abs(values), np.nan)))
        if logs.nunique() < _FEWEST_VALUES or np.ptp(logs.dropna()) < np.log(100):
            continue
        departures = [logs - logs.median(), *(_from_group(logs, codes) for codes in groups)]
        best = min(departures, key=lambda part: part.fillna(departures[0]).abs().quantile(0.75))
        best = best.fillna(departures[0])
        for factor in _FACTORS:
            along = best / np.log(factor)  # 0 where a row belongs, and 1 at the hump
            hump, valley = along.between(0.875, 1.125).sum(), along.between(0.45, 0.7).sum()
            unexplained = np.all([~(part / np.log(factor) < 0.4) for part in departures[1:]], axis=0)
            wrong = np.flatnonzero((along > 0.55) & unexplained)
            is_hump = hump >= _FEWEST_ROWS and valley <= _VALLEY * hump
            if is_hump and hump / 2 <= len(wrong) <= _LARGEST_SHARE * logs.count():
                times = f"{max(factor, 1 / factor):,.0f} times too {'large' if factor > 1 else 'small'}"
                clause = f"{column} is " + wording.shown(history, column, wrong) + f" (about {times})"
                yield pd.DataFrame({"row": wrong, "kind": f"{column} {times}", "clause": clause})


def _from_group(logs: pd.Series, codes: np.ndarray) -> pd.Series:
    """NaN in a group that is too small for its median to mean anything."""
    usual = usual_amounts(codes, logs.to_numpy())
    return logs - usual["median"].where(usual["rows"] >= FEWEST_IN_GROUP).reindex(codes).to_numpy()
