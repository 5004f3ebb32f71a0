"""What a query's feed asks of a database."""

from collections.abc import Set
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol


class Since(NamedTuple):
    """The rows in which a column is at least `value`, or NULL."""

    position: int  # the column's, from 0
    value: datetime | int

    def condition(self, column: str) -> str:
        """For a database that reads a quoted time as whichever type the column has."""
        bound = f"'{self.value}'" if isinstance(self.value, datetime) else self.value
        return f"{column} >= {bound} OR {column} IS NULL"


def common_key_type(kinds: Set[str | None]) -> str | None:
    """The `project.KeyType` that holds the values of all these. None stands for text."""
    others = kinds - {"integer"}
    if others in ({"decimal"}, {"double"}):
        kinds = others
    return next(iter(kinds)) if len(kinds) == 1 else None


class QueryReader(Protocol):
    @property
    def database(self) -> str:
        """Tells it from other databases, and holds no secret."""

    @property
    def columns(self) -> list[str]: ...

    @property
    def types(self) -> list[str]:
        """The columns', in the database's own terms."""

    def key_types(self) -> list[str | None]:
        """Each column's as in `Batch.source_types`, or None. Call it after `write`."""

    def open_transactions(self) -> list[str]:
        """Names for those that may yet commit rows with old stamps, where the database tells."""

    def write(self, path: Path, since: Since | None = None, limit: int | None = None) -> None:
        """The rows as Parquet, in the order in which they come and in bounded memory."""
