"""From single runs to means with standard errors, mean ranks and the critical difference."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from anollm_pipeline.bench.results import COUNTS, MEASURES

ACCURACY = {"auc_roc": "AUC-ROC", "auc_pr": "AUC-PR", "f1": "F1"}


@dataclass(frozen=True)
class Summary:
    by_set: pd.DataFrame  # by set and detector: each measure's mean, and `_se` for those of accuracy
    by_kind: pd.DataFrame  # by set and kind of anomaly: each detector's mean AUC
    metric: str  # the measure that ranks the detectors

    @classmethod
    def of(cls, rows: list[dict[str, Any]], metric: str) -> Self:
        runs = pd.DataFrame(rows).astype(dict.fromkeys((*MEASURES, *COUNTS), float))
        groups = runs.groupby(["set", "detector"], sort=False)
        means, errors = groups[[*MEASURES, *COUNTS]].mean(), groups[list(ACCURACY)].sem().add_suffix("_se")
        kinds = pd.DataFrame(
            [
                (row["set"], row["detector"], *item)
                for row in rows
                for item in json.loads(row["auc_by_kind"]).items()
            ],
            columns=["set", "detector", "kind", "auc"],
        )
        by_kind = kinds.pivot_table("auc", ["set", "kind"], "detector", sort=False)
        return cls(means.join(errors).assign(runs=groups.size()), by_kind, metric)

    def grid(self, measure: str) -> pd.DataFrame:
        """Sets down and detectors across, in the order in which they were given."""
        sets, detectors = (self.by_set.index.unique(level) for level in ("set", "detector"))
        return self.by_set[measure].unstack().reindex(index=sets, columns=detectors)

    @cached_property
    def common_sets(self) -> pd.Index:
        """Those that every detector finished. Means over different sets would not compare."""
        return self.grid(self.metric).dropna().index

    @cached_property
    def overall(self) -> pd.DataFrame:
        """By detector, best first: the mean rank and the means over the common sets."""
        common = self.by_set[self.by_set.index.isin(self.common_sets, level="set")]
        groups = common.groupby("detector", sort=False)
        table = groups[list(MEASURES)].mean()
        table["rows_per_second"] = groups["rows_per_second"].median()
        table["peak_mb"] = groups["peak_mb"].max()
        for name in ACCURACY:
            variances = (common[f"{name}_se"] ** 2).groupby("detector").sum(skipna=False)
            table[f"{name}_se"] = np.sqrt(variances) / len(self.common_sets)
        # Rounded, so that the same mean read back from the file still ties.
        ranks = self.grid(self.metric).dropna().round(10).rank(axis=1, ascending=False)
        table["mean_rank"] = ranks.mean()
        return table.sort_values("mean_rank", kind="stable")

    @property
    def critical_difference(self) -> float:
        """Mean ranks that are closer than this do not differ at the 5% level, by Nemenyi's test."""
        from scipy.stats import studentized_range

        count = len(self.overall)
        quantile = studentized_range.ppf(0.95, count, np.inf) / np.sqrt(2)
        return float(quantile * np.sqrt(count * (count + 1) / (6 * len(self.common_sets))))
