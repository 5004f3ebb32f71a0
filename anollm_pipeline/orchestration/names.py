"""What one table's definitions are called. The prefix keeps them clear of a team's own."""

from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from anollm_pipeline.project import Project
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import digest
from anollm_pipeline.store.table import Table

# The tags of a run.
IF_DUE = "anollm/if_due"  # train only if the retrain rules say so
BY_SENSOR = "anollm/by_sensor"
FORCE = "anollm/force"  # train even if nothing is new
RESCORE = "anollm/rescore"  # the ids of batches to score again, with spaces between them

LAUNCHED = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
UNFINISHED = [dg.DagsterRunStatus.QUEUED, *LAUNCHED]


@dataclass(frozen=True)
class Names:
    project_file: Path
    table: str

    def open(self) -> Table:
        """With the project file as it is now, so that an edit needs no reload."""
        return Table(Project.load(self.project_file), self.table)

    @property
    def layout(self) -> Layout:
        """For when the settings cannot be read."""
        return Layout(self.project_file.parent / "warehouse" / "tables" / self.table)

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.table, asset])

    def step(self, asset: str) -> str:
        return self.key(asset).to_python_identifier()

    def of(self, thing: str) -> str:
        return f"anollm_{self.table}_{thing}"

    @property
    def resource(self) -> str:
        return self.of("writer")

    @property
    def partitions(self) -> str:
        return self.of("batches")

    @property
    def partitions_def(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.partitions)

    @property
    def lock_tag(self) -> str:
        """Its value is the run's own id while that has the lock, so a retry that inherits it claims nothing."""
        return f".dagster/anollm_{digest(self.project_file, self.table)}"
