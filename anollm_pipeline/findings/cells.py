"""Cells as findings compare and quote them."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.profile.cells import label_keys
from anollm_pipeline.profile.hashes import BLANK, hashed

_SHOWN_CHARACTERS = 60
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads a hash's bits before the next is added


def cells_of(rows: Typed, name: str | None) -> pd.Series:
    """A feature or an id column. One that the rows lack is blank."""
    for frame in (rows.values, rows.ids):
        if name in frame:
            return frame[name]
    return pd.Series(pa.nulls(len(rows), pa.large_string()), dtype="str")


def joined(*parts: np.ndarray) -> np.ndarray:
    """One hash for each row of several arrays of hashes or whole numbers."""
    total = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        total ^= total >> np.uint64(29)
        total *= _ODD
        total += np.asarray(part).astype(np.uint64, copy=False)
    return total


@lru_cache(maxsize=4096)
def hash_of(text: str) -> np.uint64:
    return label_keys([text])[0]


class Hashes(dict[str | None, np.ndarray]):
    """The hashes of some rows' cells, by column. Each column is hashed once, when it is first asked for."""

    def __init__(self, rows: Typed) -> None:
        self.rows = rows

    def __missing__(self, name: str | None) -> np.ndarray:
        is_there = name in self.rows.values or name in self.rows.ids
        return self.setdefault(
            name, hashed(cells_of(self.rows, name)) if is_there else np.full(len(self.rows), BLANK)
        )

    def take(self, positions: np.ndarray) -> Hashes:
        taken = Hashes(self.rows.take(positions))
        taken.update({name: hashes[positions] for name, hashes in self.items()})
        return taken

    def of_rows(self) -> np.ndarray:
        return joined(*(self[name] for frame in (self.rows.values, self.rows.ids) for name in sorted(frame)))


def row_keys(rows: Typed) -> np.ndarray:
    """A hash of all that a row holds. It breaks ties, so that no result depends on the order of rows."""
    return Hashes(rows).of_rows()


def plain(cell: object) -> str | float | None:
    """A cell among a finding's figures."""
    return None if pd.isna(cell) else float(cell) if isinstance(cell, float) else str(cell)


def quote(cell: object) -> str:
    """A cell in a sentence."""
    if pd.isna(cell):
        return "blank"
    if isinstance(cell, pd.Timestamp):
        return cell.isoformat(" ", "minutes").removesuffix(" 00:00")
    if isinstance(cell, float):
        return f"{cell:,.2f}" if abs(cell) < 1e15 and cell == round(cell, 2) else f"{cell:,.7g}"
    text = " ".join(str(cell).split())
    return f'"{text[:_SHOWN_CHARACTERS]}{"…" * (len(text) > _SHOWN_CHARACTERS)}"'


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (round(number) != 1)}"
