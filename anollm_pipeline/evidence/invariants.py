"""What held in every normal row. A row that breaks it is flagged, whatever its detector says.

Most detectors cannot see it: a forest never splits on a constant, and a vector has no place for `abc`.
"""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.columns.text import fold
from anollm_pipeline.settings import Role


class Invariants(BaseModel, frozen=True):
    filled: list[str]  # the columns that were never blank
    constants: dict[str, float | str | None]  # None: always blank

    @classmethod
    def fit(cls, normal: pd.DataFrame, features: dict[str, Role], alert_rate: float) -> Self:
        constants = {}
        for name in (name for name, role in features.items() if role != "time"):
            if len(distinct := _comparable(normal[name]).unique()) == 1:
                constants[name] = None if pd.isna(distinct[0]) else distinct[0]
        # What never varied in n rows varies in about one normal row in n, so many constants prove nothing.
        return cls(
            filled=[name for name in features if not normal[name].hasnans],
            constants=constants if len(constants) <= alert_rate * len(normal) else {},
        )

    def broken(self, rows: Typed) -> np.ndarray:
        mask = rows.values[self.filled].isna().to_numpy().any(axis=1)
        for name, constant in self.constants.items():
            cells = _comparable(rows.values[name])
            mask |= (cells.notna() if constant is None else cells != constant).to_numpy()
        for cells in rows.unreadable.values():
            mask[cells.index] = True
        return mask


def _comparable(cells: pd.Series) -> pd.Series:
    return cells if cells.dtype == float else fold(cells)
