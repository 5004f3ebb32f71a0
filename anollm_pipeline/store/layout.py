"""Where one table's files lie. Readers' globs name these paths, so they never change."""

from dataclasses import dataclass
from pathlib import Path

FORMAT_VERSION = 3
EMPTY = "_empty"  # a batch with no rows, since a glob that matches nothing fails

# Files that a batch's folder may have.
# For each row that was stored already: stored_seq, stored_line and its own line.
UNCHANGED = "unchanged.parquet"
REMOVED = "removed.parquet"  # the _row_id of each row that was deleted from the file since its last version
SAMPLE = "sample.parquet"  # some unchanged rows, which show the file's notation where its new rows are few
QUERY_KEYS = "keys.parquet"  # hashes only. It outlasts a drop, so that the dropped rows are not taken again


@dataclass(frozen=True)
class Derived:
    """All that has the table's SQL types. When they change, this folder is rebuilt and replaced as one."""

    path: Path

    @property
    def typing(self) -> Path:
        return self.path / "typing.json"

    def typed(self, batch: str) -> Path:
        return self.path / "typed" / f"{batch}.parquet"

    def scored(self, batch: str) -> Path:
        """A folder with scoring.json, tail.json, and each of `shapes.SCORED_FILES` as Parquet."""
        return self.path / "scored" / batch


@dataclass(frozen=True)
class Layout:
    path: Path

    @property
    def format(self) -> Path:
        return self.path / "format.json"

    def batch(self, batch: str) -> Path:
        """A folder with batch.json, and raw and rejects as Parquet or else a copy of the held file."""
        return self.path / "batches" / batch

    def raw(self, batch: str) -> Path:
        return self.batch(batch) / "raw.parquet"

    def rejects(self, batch: str) -> Path:
        return self.batch(batch) / "rejects.parquet"

    def unchanged(self, batch: str) -> Path:
        return self.batch(batch) / UNCHANGED

    def removed(self, batch: str) -> Path:
        return self.batch(batch) / REMOVED

    @property
    def derived(self) -> Derived:
        return Derived(self.path / "derived")

    @property
    def verdicts(self) -> Path:
        return self.path / "verdicts" / "log.parquet"

    @property
    def context(self) -> Path:
        """A cache of what the next batch is judged beside."""
        return self.path / "context"

    @property
    def training(self) -> Path:
        """The newest training's plan.json and bins.json, and its rows as typed and binned Parquet."""
        return self.path / "training"

    def shards(self, model: str) -> Path:
        return self.path / "shards" / model

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def model(self, model: str) -> Path:
        """A folder with card.json, suspects.parquet and, until it is pruned, the detector."""
        return self.path / "models" / model

    def suspects(self, model: str) -> Path:
        return self.model(model) / "suspects.parquet"

    def detector(self, model: str) -> Path:
        return self.model(model) / "detector"

    @property
    def ledger(self) -> Path:
        return self.path / "ledger.json"

    @property
    def seen(self) -> Path:
        return self.path / "seen.json"

    @property
    def running(self) -> Path:
        """Exists from the start of a night until its record. It outlasts the lock only after a kill."""
        return self.path / "running"

    @property
    def alerted(self) -> Path:
        return self.path / "alerted.json"

    @property
    def nights(self) -> Path:
        """A file for each month, with a line for each scoring run that ended."""
        return self.path / "nights"

    @property
    def published(self) -> Path:
        return self.path / "published.json"

    @property
    def drift_check(self) -> Path:
        return self.path / "drift_check.json"

    @property
    def night_owed(self) -> Path:
        """Exists from a tick of the schedule until all that waits is scored."""
        return self.path / "night_owed"
