"""What every detector learns from the normal rows before its own training: faults, checks, and what findings need."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors.split import ANOMALY, CLEARED
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.evidence.suspects import faults_in
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.history import History
from anollm_pipeline.findings.rules import check_rules, rule_table
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import ModelSettings


@dataclass(frozen=True)
class Preparation:
    kept: np.ndarray  # a mask of the rows that may train: all but the normal ones that are taken for faults
    checklist: Checklist
    finding_columns: FindingColumns
    history: History
    suspects: pd.DataFrame  # the `row` and `reason` of those faults, and of the normal rows that fail a check


def find_faults(schema: Schema, rows: Typed, labels: np.ndarray, settings: ModelSettings) -> pd.DataFrame:
    """The `row` and a `clause` of each normal row that is to be left out of training."""
    positions = np.flatnonzero(labels != ANOMALY)
    roles = {} if settings.preset == "paper" else schema.features
    faults = faults_in(Cells(rows.take(positions)), roles, labels[positions] == CLEARED)
    return faults.assign(row=positions[faults["row"]])


def prepare(
    schema: Schema,
    rows: Typed,
    labels: np.ndarray,
    settings: ModelSettings,
    faults: pd.DataFrame | None = None,
) -> Preparation:
    """`faults` are those of `find_faults`, if the caller has them already."""
    faults = find_faults(schema, rows, labels, settings) if faults is None else faults
    kept = ~np.isin(np.arange(len(rows)), faults["row"])
    positions = np.flatnonzero(kept & (labels != ANOMALY))

    normal = rows.take(positions)
    check_rules(settings.rules, rule_table(normal.take(slice(0))).schema)
    cells = Cells(normal)
    checklist = Checklist.fit(cells, schema.features | dict.fromkeys(schema.ids, "id"))
    columns = FindingColumns.draft(schema, normal, settings, checklist.drifting)
    history = History.fit(schema, normal, columns, checklist.drifting)

    failures = checklist.failures(cells, context=settings.context)
    clauses = pd.concat([faults, failures[["row", "clause"]].assign(row=positions[failures["row"]])])
    suspects = clauses.groupby("row")["clause"].agg("; ".join).rename("reason").reset_index()
    return Preparation(kept, checklist, columns, history, suspects)
