"""One request of a reviewer, about one table."""

from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import FormData
from starlette.responses import RedirectResponse, Response

from anollm_pipeline.store.table import Table
from anollm_pipeline.web.inbox import Filters
from anollm_pipeline.web.index import Index
from anollm_pipeline.web.links import Links
from anollm_pipeline.web.rendering import render
from anollm_pipeline.web.tables import Tables


@dataclass
class Visit:
    tables: Tables
    links: Links
    index: Index
    reviewer: str
    query: dict[str, str]  # with the parts of the path
    form: FormData
    # For a page that answers a post. It keeps what was typed.
    status: int = 200
    error: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def table(self) -> Table:
        return self.index.table

    @property
    def filters(self) -> Filters:
        return Filters.parse(self.query)

    def number(self, name: str, default: int = 0) -> int:
        given = self.query.get(name) or self.typed(name)
        return int(given) if given.isascii() and given.isdecimal() and len(given) < 10 else default

    def typed(self, name: str) -> str:
        return next(iter(self.ticked(name)), "")

    def ticked(self, name: str) -> list[str]:
        return [as_text(value).strip() for value in self.form.getlist(name) if isinstance(value, str)]

    @property
    def ticked_rows(self) -> list[str]:
        """Those on other pages of the finding's rows come in one field."""
        return list(dict.fromkeys([*self.ticked("row"), *self.typed("more_rows").split()]))

    def url(self, path: str = "", **more: object) -> str:
        """Of one of the table's pages, under the same filters."""
        return f"/{self.table.name}/{path}{self.filters.query(**more)}"

    def redirect(self, path: str = "", **more: object) -> Response:
        return RedirectResponse(self.url(path, **more), 303)

    def render(self, template: str, **values: Any) -> Response:
        zone, names = self.table.settings.timezone, list(self.tables.indexes())
        return render(
            template, self.status, visit=self, table=self.table.name, tables=names, zone=zone, **values
        )


def as_text(given: str) -> str:
    """DuckDB would end a statement at a NUL."""
    return given.replace("\0", "")
