"""The ways in which rows fall into kinds, any of which may account for numbers that look wrong."""

from collections.abc import Iterator, Mapping

import numpy as np

from anollm_pipeline.evidence.signals.amounts.grouping import CALENDAR
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import Role

FEWEST_IN_GROUP = 3
_MOST_COLUMNS = 24


def groups_of(rows: Cells, roles: Mapping[str, Role], few_values: int) -> Iterator[np.ndarray]:
    """Each row's group, by each category, each number with few values and each part of the calendar."""
    usable = [
        name
        for name, role in roles.items()
        if role in ("category", "time") or (role == "number" and rows[name].nunique() < few_values)
    ]
    # Where they are too many, numbers are the first to go.
    chosen = sorted(usable, key=lambda name: roles[name] == "number")[:_MOST_COLUMNS]
    for name in sorted(chosen, key=usable.index):
        if roles[name] == "time":
            yield from (part(rows[name]).fillna(99).to_numpy() for part in CALENDAR.values())
        else:
            yield rows.labels(name).codes
