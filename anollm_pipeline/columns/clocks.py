"""Times that name an instant and no place, such as a database's `timestamptz` or Unix seconds.

They come in UTC, where noon in Brisbane is 02:00. A weekend or a night shows only on the table's own clock.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import matches
from anollm_pipeline.columns.times import read_offsets, read_times

_UNIX = r"^\s*\d{9,13}(?:[.,]\d+)?\s*$"
_REAL = np.array(["1901", "9999"], "datetime64[us]")  # a time outside these years stands for always or never


def holds_instants(cells: pa.Array) -> bool:
    """Whether some cells are in UTC and none has another offset. Beside +01:00, +00:00 is a clock of its own."""
    offsets = read_offsets(cells, read_times(cells, "dmy"))
    return not offsets.any() and bool(len(offsets) or matches(cells, _UNIX).any())


def on_clock(
    zone: str, cells: pa.Array, values: np.ndarray, offsets: pd.Series
) -> tuple[np.ndarray, pd.Series]:
    """The times and their offsets, with those that are in UTC moved to a zone."""
    minutes = offsets.reindex(range(len(values))).to_numpy(float, copy=True)
    if np.isnan(minutes).any():
        minutes[matches(cells, _UNIX) & ~np.isnat(values)] = 0
    moved = (minutes == 0) & (values > _REAL[0]) & (values < _REAL[1])
    local = pc.local_timestamp(pa.array(values[moved]).cast(pa.timestamp("us", zone))).to_numpy()
    ahead, values = (local - values[moved]).astype("timedelta64[m]"), values.copy()
    values[moved] += ahead
    minutes[moved] = ahead.astype(int)
    return values, pd.Series(minutes).dropna()
