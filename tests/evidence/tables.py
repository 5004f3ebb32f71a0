"""Synthetic tables, and the shortest ways from one to its checks or to a signal's view of it."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.profile.cells import Cells

KINDS = {"Travel": 300, "Meals": 30, "Office": 60, "Fuel": 50}


def ledger(count=800, days=400, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(KINDS), count)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.sort(rng.integers(days, size=count)), "D"),
            "kind": kinds,
            "net": (pd.Series(kinds).map(KINDS) * rng.lognormal(0, 0.35, count)).round(2),
        }
    )


class Checked:
    """The checks of a table's first three quarters. Its last quarter is `later`."""

    def __init__(self, table, **roles):
        history, self.later = (
            table[: len(table) * 3 // 4],
            table[len(table) * 3 // 4 :].reset_index(drop=True),
        )
        self.schema = Schema.draft(history, roles)
        roles = self.schema.features | dict.fromkeys(self.schema.ids, "id")
        stored = Checklist.fit(Cells(self.schema.apply(history)), roles).model_dump_json()
        self.checklist = Checklist.model_validate_json(stored)

    def failures(self, rows):
        return self.checklist.failures(Cells(self.schema.apply(rows)))

    def says(self, **cells):
        """The sentences for a later row with these cells."""
        return self.failures(self.later[:1].assign(**cells))["clause"].tolist()

    def passes_later_rows(self):
        return self.failures(self.later).empty
