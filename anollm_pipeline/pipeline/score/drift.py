"""Notices a batch with far more flags than `alert_rate` allows, and names the columns that moved."""

from pathlib import Path

import pandas as pd

from anollm_pipeline.columns.text import fold
from anollm_pipeline.detectors.manifest import Manifest
from anollm_pipeline.store import parquet
from anollm_pipeline.store.records import Scoring
from anollm_pipeline.store.table import Table

_TIMES_EXPECTED = 5
_LEAST_FLAGS = 10
_LEAST_SHARE = 0.15  # of the flags, for a column to be named


def describe_drift(
    table: Table, scoring: Scoring, manifest: Manifest, flagged: Path, unlike: int
) -> str | None:
    """`unlike` counts the rows that are flagged for their own cells, and not only by a rule or a scheme."""
    rate = table.settings.alert_rate
    if unlike < max(_LEAST_FLAGS, min(_TIMES_EXPECTED * rate, (1 + rate) / 2) * scoring.rows):
        return None
    shares = {column: flags / unlike for column, flags in scoring.causes.items()}
    if sum(shares.values()) < 0.5:
        shares = _unusual_shares(table, manifest, flagged)
    moved = sorted((column for column in shares if shares[column] >= _LEAST_SHARE), key=lambda c: -shares[c])
    names = ", ".join(f'"{column}" ({shares[column]:.0%} of the flags)' for column in moved[:5])
    return (
        f"{unlike / scoring.rows:.1%} of the rows are flagged for their cells, where {rate:.2%} was expected. "
        + (f"The columns that moved: {names}." if moved else "No one column accounts for it.")
    )


def _unusual_shares(table: Table, manifest: Manifest, flagged: Path) -> dict[str, float]:
    """For a detector that gives no reasons: how much more often flagged cells are new than normal ones."""
    odd = parquet.read_chunk(flagged, 0).to_pandas()
    normal = parquet.read(table.layout.training / "typed.parquet").to_pandas().query("not _is_anomaly")
    return {
        column: _unusual_share(odd[column], normal[column])
        for column, role in manifest.columns.features.items()
        if role != "time" and column in normal and column in odd and normal[column].dtype == odd[column].dtype
    }


def _unusual_share(odd: pd.Series, normal: pd.Series) -> float:
    more_missing = max(odd.isna().mean() - normal.isna().mean(), 0)
    if normal.dtype != "str":
        low, high = normal.quantile([0.001, 0.999])
        return more_missing + ((odd < low) | (odd > high)).mean()
    counts = fold(normal).value_counts()
    return (
        more_missing
        + (odd.notna() & ~fold(odd).isin(counts.index)).mean()
        - (counts == 1).sum() / len(normal)
    )
