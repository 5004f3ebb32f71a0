"""Rows cut down to what the schemes compare: when, how much, between whom, and under which number."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.findings.cells import BLANK, cells_of, hashed, joined, quote, row_keys
from anollm_pipeline.findings.columns import FindingColumns

# The context keeps this many of the newest rows, so that a night's cost stops growing.
KEPT_ROWS = 250_000
# A busy table keeps more, up to the second number, in order to reach this many days back.
KEPT_DAYS, MOST_ROWS = 35, 2_000_000


def entries_of(rows: Typed, columns: FindingColumns) -> pd.DataFrame:
    """One entry for each row. Parties and documents are hashes, and `key` is a hash of the whole row."""
    blank = np.full(len(rows), BLANK)
    actor, *partners = [hashed(cells_of(rows, name)) for name in columns.parties] or [blank]
    names = [name for name in rows.ids if name != columns.reference]
    values = rows.values
    return pd.DataFrame(
        {
            "day": values[columns.time].to_numpy("datetime64[D]") if columns.time else pd.NaT,
            "amount": values[columns.amount] if columns.amount else np.nan,
            "actor": actor,
            "partner": joined(blank, *partners),
            "reference": cells_of(rows, columns.reference).astype("str"),
            "document": hashed(cells_of(rows, columns.document)),
            "name": cells_of(rows, names[0] if names else None),  # by which a reason can point to the row
            "key": row_keys(rows),
            "actor_name": _named(rows, columns.parties[:1]),
            "partner_name": _named(rows, columns.parties[1:]),
        }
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
    return entries.drop(columns=["actor_name", "partner_name"], errors="ignore")


def typical_amount(amounts: np.ndarray) -> float:
    sizes = np.abs(amounts)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0


def _named(rows: Typed, parties: tuple[str, ...]) -> pd.Series:
    """Such as `card "4417"`."""
    names = pd.Series("", index=range(len(rows)), dtype="str")
    for index, party in enumerate(parties):
        codes, distinct = pd.factorize(cells_of(rows, party), use_na_sentinel=False)
        texts = [f"{', ' * (index > 0)}{party} {quote(cell).removesuffix('.00')}" for cell in distinct]
        names += pd.array(texts, dtype="str").take(codes)
    return names
