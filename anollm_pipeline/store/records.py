"""The small JSON records that say what the warehouse holds. Times are UTC."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

Source = Literal["normal", "incoming"]
SOURCES: tuple[Source, ...] = ("normal", "incoming")
KEYS_QUERY = "keys_query"  # the setting, and the `file` of a batch that withdraws rows


def now() -> datetime:
    return datetime.now(UTC)


def digest(*facts: Any) -> str:
    """A short name for some facts, by which to notice that they have changed."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Record(BaseModel, frozen=True):
    @classmethod
    def read(cls, path: Path | str) -> Self | None:
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return cls.model_validate_json(file.read())
        except FileNotFoundError:
            return None

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Batch(Record, frozen=True):
    """One file's content, or one query's new rows."""

    id: str
    seq: int  # the order of arrival: of two rows with one id, that of the higher batch is the newer
    source: Source
    file: str
    digest: str
    size: int
    arrived_at: datetime
    modified_ns: int | None = None  # the file's
    mark: str | None = None  # the version of the file or object, as `Arrival.mark` names it
    read_with: dict[str, Any] | None = None  # the settings that decide how bytes become cells
    encoding: str | None = None
    sheet: str | None = None
    replaces: str | None = None  # the batch that an earlier reading of the same content made
    extends: str | None = None  # an earlier batch that is the start of this file, which has grown since
    in_raw: bool = False  # False if it was held before its rows could be read, and after a drop
    columns: list[str] = []
    aliased: dict[str, str] = {}  # the header in the file, for each column that an alias named
    usual_decimal: Literal["."] | None = "."
    # For a query: the `project.KeyType` of each column that is not text.
    source_types: dict[str, str] = {}
    key: list[str] | None = None  # the setting under which its rows got their ids, once they are read
    new_columns: list[str] = []
    rows_read: int = 0
    rows_rejected: int = 0
    rows_unchanged: int = 0  # which an earlier batch stores
    rows_dropped: int = 0  # which came in a dropped batch that this file has grown from
    rows_removed: int = 0  # which the last version of this file had, and which someone has deleted from it
    rows_rewritten: int = 0  # which it lacks beside new ones, and which only a key could show to be corrected
    corrects: bool = True  # False where it is known that no other batch has one of its ids
    held: str | None = None  # why it could not be taken in
    dropped: bool = False

    @property
    def stored(self) -> bool:
        """Whether its rows are in `raw` and fit for use."""
        return self.in_raw and not self.held

    @property
    def rows(self) -> int:
        """Those in its own `raw`."""
        return self.rows_read - self.rows_rejected - self.rows_unchanged - self.rows_dropped

    @property
    def only_withdraws(self) -> bool:
        return self.file == KEYS_QUERY

    @property
    def from_query(self) -> bool:
        return self.file == f"{self.source}_query"

    @property
    def event(self) -> str:
        return f"{self.id} {digest(self.held)}" if self.held else self.id


def next_seq(batches: list[Batch]) -> int:
    return batches[-1].seq + 1 if batches else 1


class Typing(Record, frozen=True):
    """How the table's text becomes typed rows. It stands until the settings behind it change."""

    settings: str  # their digest
    columns: dict[str, dict[str, Any]]  # the fields of a `columns.schema.Column`, by its name
    features: list[str]  # the columns that models read
    label: str | None

    def role(self, column: str) -> str:
        role = self.columns[column]["role"]
        return role if column in self.features or role == "id" else "ignore"


class Scoring(Record, frozen=True):
    """What a model made of a batch."""

    batch: str
    model: str
    sequence: int = 0  # the order of scorings
    scored_at: datetime
    rows: int
    flagged: int
    threshold: float
    alert_rate: float | None = None
    settings: str | None = None  # a digest of the limits and the rules, if there were any
    dropped: int | None = None  # how many earlier batches had been dropped, if those are its context
    histogram: list[tuple[float, int]]  # a bar's lowest score, and its rows
    causes: dict[str, int]  # how many flags each column leads
    kinds: dict[str, tuple[int, int]] = {}  # the flagged rows of each, and those of them over the threshold
    unlike: int | None = None  # the rows that are flagged for their own cells, if they were counted
    drift: str | None = None
    replaces_rows: bool = True  # False where its list of repeats is known to be empty

    @property
    def rows_over(self) -> int:
        """Those that score over the threshold. A rule or a scheme also flags rows under it."""
        return sum(rows for low, rows in self.histogram if low >= self.threshold)

    @property
    def event(self) -> str:
        return digest(self.batch, self.model, self.alert_rate, *filter(None, [self.settings, self.dropped]))


class Plan(Record, frozen=True):
    """What a training is to learn from."""

    model: str
    recipe: str  # a digest of the columns and the settings
    inputs: str  # a digest of the recipe, the batches and the verdicts
    planned_at: datetime
    batches: list[str]  # every normal batch at the time
    learned_from: list[str]  # the batches, of either source, that gave rows
    normal_rows: int
    known_anomalies: int
    last_verdict: int = 0  # the sequence number of the newest verdict at the time
    by_sensor: bool = False


class Quality(Record, frozen=True):
    """AUCs on the same rows, which none of the models learned from."""

    against: str  # what stood for anomalies
    wrong_rows: int
    auc: float
    baseline: str
    baseline_auc: float
    live_model: str | None = None  # None where there is no live model that can be compared
    live_auc: float | None = None


class Card(Record, frozen=True):
    """A trained model's history, which outlives its weights."""

    plan: Plan
    trained_at: datetime
    seconds: float
    settings: dict[str, Any]
    quality: Quality
    loss_curve: list[tuple[int, float, float]]
    suspects: int = 0  # normal rows that look wrong themselves
    format_version: int = 1

    @property
    def model(self) -> str:
        return self.plan.model


class Decision(Record, frozen=True):
    model: str
    decided_at: datetime
    refusal: str | None = None
    while_pinned: bool = False

    @property
    def event(self) -> str:
        return digest(self.model)


class DriftChecked(Record, frozen=True):
    """The sequence numbers of the scorings that the check for drift last looked at."""

    after: int = 0
    last: int = 0


class Alerted(Record, frozen=True):
    """What the webhook has been sent."""

    events: frozenset[str] = frozenset()  # of batches, decisions and scorings
    sent: dict[str, datetime] = {}  # when each failure or lasting problem last went out
    undelivered: list[str] = []  # failures, which unlike the rest cannot be found again in the warehouse
    tried_at: datetime | None = None  # of a try that is not known to have worked
    webhook_env: str | None = None  # for when the project file cannot be read


class Ledger(Record, frozen=True):
    """The one pointer that says which model is live, with what became of every candidate."""

    live: str | None = None
    pinned: bool = False  # by a rollback, until it is released
    decisions: list[Decision] = []

    def decision(self, model: str) -> Decision | None:
        return next((decision for decision in self.decisions if decision.model == model), None)
