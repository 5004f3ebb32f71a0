"""What findings need to know of the normal rows. It is saved beside the model, whichever detector that is."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import TypeAdapter

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.findings.changes.baseline import Baseline, Profile
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import entries_of, recent

_PROFILES = TypeAdapter(dict[str, Profile])
_FILES = "history_profiles.json", "history_sample.parquet", "history_entries.parquet"
# Of the history's rows, for a batch to be taken for those rows and not for their duplicates.
_LEAST_COPIES = 10


@dataclass(frozen=True)
class History:
    baseline: Baseline  # for changes
    entries: pd.DataFrame  # for schemes

    @classmethod
    def fit(
        cls, schema: Schema, normal: Typed, columns: FindingColumns, drifting: Collection[str] = ()
    ) -> Self:
        """`drifting` are the columns whose next values will be new as a matter of course."""
        roles = {name: role for name, role in schema.features.items() if name not in drifting}
        entries = recent(entries_of(normal, columns))
        # A model outlasts the rows that it learned from, so it keeps no text that it can do without.
        return cls(Baseline.fit(normal, roles, columns), entries.assign(name=pd.Series(dtype="str")))

    def save(self, folder: Path) -> None:
        profiles, sample, entries = (folder / name for name in _FILES)
        profiles.write_bytes(_PROFILES.dump_json(self.baseline.profiles))
        self.baseline.sample.to_parquet(sample, compression="zstd")
        self.entries.to_parquet(entries, compression="zstd")

    @classmethod
    def load(cls, folder: Path) -> Self:
        profiles, sample, entries = (folder / name for name in _FILES)
        baseline = Baseline(_PROFILES.validate_json(profiles.read_bytes()), pd.read_parquet(sample))
        return cls(baseline, pd.read_parquet(entries))


def past_of(batch: pd.DataFrame, normal: pd.DataFrame, earlier: pd.DataFrame | None) -> pd.DataFrame | None:
    """The entries that a batch is compared with, or None if it is itself all that there is to go by."""
    # Mostly the same rows are the history judged again, and not payments made twice.
    is_again = normal["key"].isin(batch["key"])
    if batch["key"].isin(normal["key"][is_again]).sum() >= max((len(batch) + 1) / 2, _LEAST_COPIES):
        normal = normal[~is_again]
        if len(normal) + (0 if earlier is None else len(earlier)) < len(batch):
            return None
    return recent(normal) if earlier is None else recent(normal[~normal["key"].isin(earlier["key"])], earlier)
