"""Rows cut down to what the schemes compare: when, how much, between whom, and under which number."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.arrays import is_first
from anollm_pipeline.findings.cells import BLANK, Hashes, cells_of, joined
from anollm_pipeline.findings.columns import FindingColumns

# The context keeps this many of the newest rows, so that a night's cost stops growing.
KEPT_ROWS = 250_000
# A busy table keeps more, up to the second number, in order to reach this many days back.
KEPT_DAYS, MOST_ROWS = 35, 1_000_000
_PARTY = "party_"  # and its place among the parties: the column with its cells


def entries_of(rows: Typed, columns: FindingColumns) -> pd.DataFrame:
    """One entry for each row. Parties and documents are hashes, and `key` is a hash of the whole row."""
    blank, hashes = np.full(len(rows), BLANK), Hashes(rows)
    actor, *partners = [hashes[name] for name in columns.parties] or [blank]
    names = [name for name in rows.ids if name != columns.reference]
    values = rows.values
    return pd.DataFrame(
        {
            "day": values[columns.time].to_numpy("datetime64[D]") if columns.time else pd.NaT,
            "amount": columns.amounts(rows),
            "actor": actor,
            "partner": joined(blank, *partners),
            "reference": cells_of(rows, columns.reference).astype("str"),
            "document": hashes[columns.document],
            "name": cells_of(rows, names[0] if names else None),  # by which a reason can point to the row
            "key": hashes.of_rows(),
            **{f"{_PARTY}{index}": cells_of(rows, name) for index, name in enumerate(columns.parties)},
        },
        copy=False,
    ).astype({"day": "datetime64[s]"})


def recent(*parts: pd.DataFrame) -> pd.DataFrame:
    """The entries that later rows are compared with. Days are kept whole, so the order of rows is of no account."""
    entries = pd.concat(map(without_names, parts), ignore_index=True)
    entries = entries[entries["day"].notna() & (entries["actor"] != BLANK)]
    if len(entries) > KEPT_ROWS:
        days = np.sort(entries["day"].to_numpy())[::-1]
        newest = days[KEPT_ROWS // 100]  # and not the very newest, which may be mistyped
        start = min(days[KEPT_ROWS], newest - np.timedelta64(KEPT_DAYS, "D"))
        entries = entries[entries["day"] >= max(start, days[min(MOST_ROWS, len(days) - 1)])]
    return entries.reset_index(drop=True)


def without_names(entries: pd.DataFrame) -> pd.DataFrame:
    """Only a batch's own entries need their parties' names."""
    return entries.drop(columns=[name for name in entries if name.startswith(_PARTY)])


def pairs_of(entries: pd.DataFrame) -> np.ndarray:
    """A hash of each entry's parties."""
    return joined(entries["actor"].to_numpy(), entries["partner"].to_numpy())


def party_cells(entries: pd.DataFrame) -> list[pd.Series]:
    return [entries[name] for name in entries if name.startswith(_PARTY)]


def typical_amount(amounts: np.ndarray) -> float:
    sizes = np.abs(amounts)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0


def counted_once(amounts: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """For amounts that each line of a document repeats: NaN on every line but its first."""
    return np.where(is_first(documents) | (documents == BLANK), amounts, np.nan)
