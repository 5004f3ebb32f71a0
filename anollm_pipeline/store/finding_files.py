"""A scored batch's findings, as one file with a line for each row of each finding.

So a finding follows its rows: it shrinks when one is corrected, and moves when another batch inherits them.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anollm_pipeline.findings.cells import hash_of
from anollm_pipeline.findings.changes.change import LEAST_ROWS
from anollm_pipeline.findings.finding import NO_REASON, Finding
from anollm_pipeline.findings.priority import priority
from anollm_pipeline.store import parquet, shapes

_OF_THE_ROW = ["_row_id", "_batch", "_seq", "_cells", "_model"]


def write(
    folder: Path, findings: Sequence[Finding], amounts: np.ndarray, arrived_at: datetime | None
) -> None:
    """The findings' `rows` and the rows' `amounts` go by position in the folder's flagged.parquet."""
    if not findings:
        parquet.write_empty(folder / "members.parquet", shapes.MEMBERS)
        return
    flagged = pq.read_table(folder / "flagged.parquet", columns=_OF_THE_ROW)
    versions = np.char.add(*(flagged[name].to_numpy().astype("S") for name in ("_row_id", "_cells")))
    each: dict[str, list] = {
        "_finding": [_id(finding, versions[finding.rows]) for finding in findings],
        "_rows": [len(finding.rows) for finding in findings],
        "_cause": [f"{finding.cause:016x}" for finding in findings],
        "_wide_cause": [f"{finding.wide_cause:016x}" for finding in findings],
        **{name: [getattr(finding, name) for finding in findings] for name in ("kind", "priority", "reason")},
        **{f"_{name}": [getattr(finding, name) for finding in findings] for name in ("size", "low", "high")},
    }
    owner = np.repeat(np.arange(len(findings)), each["_rows"])
    columns = {name: pa.array(values, from_pandas=True).take(owner) for name, values in each.items()}
    columns |= parquet.columns_of(flagged.take(np.concatenate([finding.rows for finding in findings])))
    columns["amount"] = np.concatenate([_shares(finding, amounts[finding.rows]) for finding in findings])
    columns["_arrived_at"] = arrived_at
    with parquet.writer(folder / "members.parquet", shapes.MEMBERS) as file:
        file.write_table(parquet.table(shapes.MEMBERS, columns, len(owner)))


def write_from_flags(folder: Path, arrived_at: datetime | None) -> None:
    """For a batch of format 1, which has flags with a top cell, and priorities in spreads above the threshold."""
    columns = ["anomaly_reason", "_priority", "_cause_column", "_cause_value", "_row_id"]
    flags = pq.read_table(folder / "flagged.parquet", columns=columns).to_pandas()
    cells = flags["_cause_column"] + "=" + flags["_cause_value"].str.strip().str.lower().fillna("")
    causes = cells.where(cells.map(cells.value_counts()) >= LEAST_ROWS, flags["_row_id"])
    ranks, reasons = (
        priority(flags["_priority"].to_numpy(), np.nan, 1),
        flags["anomaly_reason"].fillna(NO_REASON),
    )
    findings = []
    for cause, rows in flags.groupby(causes).indices.items():
        worst, hashed = rows[ranks[rows].argmax()], int(hash_of(cause))
        findings.append(Finding("row", reasons[worst], rows, np.nan, ranks[worst], hashed, hashed))
    write(folder, findings, np.full(len(flags), np.nan), arrived_at)


def _id(finding: Finding, versions: np.ndarray) -> str:
    """The same after a kill or a rescore, as long as the finding is of the same rows."""
    cause = finding.wide_cause if finding.kind in ("rule", "change", "burst") else ""
    hashed = hashlib.sha256(f"{finding.kind} {cause} ".encode() + np.sort(versions).tobytes())
    return shapes.FINDING_PREFIX + hashed.hexdigest()[:12]


def _shares(finding: Finding, amounts: np.ndarray) -> np.ndarray:
    """Each row's part of the finding's amount. Of a duplicate, only the repeats are at stake."""
    if np.isclose(np.nansum(amounts), finding.amount):
        return amounts
    return np.full(len(amounts), finding.amount / len(amounts))
