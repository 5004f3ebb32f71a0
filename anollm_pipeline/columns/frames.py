"""Whatever table a caller passes, as a DataFrame with one text name for each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.columns.names import letters
from anollm_pipeline.errors import UserError

_MOST_DENSE_CELLS = 250_000_000  # 2 GB


def named_frame(rows: Any, namings: Sequence[Sequence[str]] = ()) -> pd.DataFrame:
    """Unnamed columns take the first of `namings` that has their number, or are lettered if none is given."""
    frame = _frame(rows)
    labels = list(frame.columns)
    numbered = all(isinstance(label, int | np.integer) for label in labels)
    if numbered and set(labels) == set(range(len(labels))):
        fitting = [names for names in namings if len(names) == len(labels)]
        if namings and not fitting:
            raise UserError(
                f"The rows have {len(labels)} unnamed columns, and the model learned from {len(namings[0])}. "
                "Pass the same columns, or a DataFrame with their names."
            )
        names = [fitting[0][label] if fitting else letters(label) for label in labels]
    else:
        names = [str(label) for label in labels]
    if not all(isinstance(label, str) for label in labels):
        frame = frame.set_axis(names, axis=1)
    if not frame.index.equals(pd.RangeIndex(len(frame))) or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(drop=True)
    return frame if frame.columns.is_unique else _without_repeats(frame)


def has_names(rows: Any) -> bool:
    names = getattr(rows, "column_names", None) or getattr(
        rows, "columns", rows if isinstance(rows, dict) else []
    )
    return any(isinstance(name, str) for name in names)


def _frame(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if hasattr(rows, "to_pandas"):  # an Arrow or Polars table
        rows = rows.to_pandas()
    elif hasattr(rows, "toarray"):  # one of SciPy's sparse matrices
        if np.prod(rows.shape, dtype=float) > _MOST_DENSE_CELLS:
            raise UserError("The sparse matrix is too large to make dense. Pass the columns before encoding.")
        rows = rows.toarray()
    try:
        return pd.DataFrame(rows)
    except (ValueError, TypeError) as error:
        raise UserError(f"The rows must be a DataFrame or an array with two dimensions: {error}") from None


def _without_repeats(frame: pd.DataFrame) -> pd.DataFrame:
    repeated = frame.columns.duplicated()
    merged = frame.loc[:, ~repeated]
    for position in np.flatnonzero(repeated):
        name = frame.columns[position]
        if not merged[name].equals(frame.iloc[:, position]):
            raise UserError(f'Two columns are named "{name}" and their cells differ. Rename one of them.')
    return merged
