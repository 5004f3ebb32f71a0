"""A table's columns as the page uses them. Its queries name them c0, c1 and so on, so none can clash with ours."""

from dataclasses import dataclass
from typing import Any, Self

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.pipeline.review.queue import drafted_columns, telling_columns
from anollm_pipeline.store import sql
from anollm_pipeline.store.table import Table


@dataclass(frozen=True)
class Columns:
    names: list[str]
    roles: dict[str, str]  # of those that the model reads
    numbers: list[str]  # those stored as numbers
    drafted: dict[str, Any]
    key: list[str]
    telling: list[str]  # by which a reviewer knows a row
    time: str | None
    amount: str | None
    parties: list[str]
    label: str | None

    @classmethod
    def of(cls, table: Table) -> Self:
        typing, drafted = table.typing(), drafted_columns(table)
        columns = typing.columns if typing else {}
        numbers = [
            name for name, each in columns.items() if each["role"] == "number" and not each.get("hours")
        ]
        numbers = [name for name in numbers if typing and name != typing.label]
        time, amount = drafted.get("time"), drafted.get("amount")
        return cls(
            names=list(columns),
            roles={name: typing.role(name) for name in typing.features} if typing else {},
            numbers=numbers,
            drafted=drafted,
            key=list(match_names(table.settings.key, columns).values()),
            telling=telling_columns(table),
            time=time if time in columns and columns[time]["role"] == "time" else None,
            amount=amount if amount in numbers else None,
            parties=[name for name in drafted.get("parties", []) if name in columns],
            label=typing.label if typing else None,
        )

    def __getitem__(self, name: str | None) -> str:
        """A column's name in the page's queries, or NULL for no column."""
        return "NULL" if name is None else f"c{self.names.index(name)}"

    def renamed(self, rows: str, *own: str) -> str:
        """A query of a relation of typed or scored rows, with some of the warehouse's own columns."""
        cells = (f"{sql.name(name)} AS {self[name]}" for name in self.names)
        return f"SELECT {', '.join(['_row_id', '_seq', '_batch', '_line', *own, *cells])} FROM {rows}"

    def listed(self) -> str:
        return ", ".join(self[name] for name in self.names)
