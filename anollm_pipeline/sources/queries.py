"""A query on a DuckDB file or a database server as a feed. A run takes the rows that are new or changed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.sources import known_keys
from anollm_pipeline.sources.bookmarks import Bookmark, reached_in
from anollm_pipeline.sources.databases import open_query
from anollm_pipeline.sources.databases.reader import Since
from anollm_pipeline.sources.protocol import Arrival, Delivery, Problems
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.records import Source, digest, now
from anollm_pipeline.store.table import Table

# The error of each query that has been run, or None.
_ALREADY_RUN: ContextVar[dict[tuple[str, str], str | None]] = ContextVar("already_run")


@contextmanager
def each_run_once() -> Iterator[None]:
    """For a command that takes in rows twice, before training and before scoring."""
    token = _ALREADY_RUN.set({})
    try:
        yield
    finally:
        _ALREADY_RUN.reset(token)


@contextmanager
def once(table: Table, query: str) -> Iterator[bool]:
    """Whether a query has yet to run. If it has failed already, it fails again in the same way."""
    already_run, name = _ALREADY_RUN.get({}), (table.name, query)
    if error := already_run.get(name):
        raise UserError(error)
    try:
        yield name not in already_run
    except UserError as failure:
        already_run[name] = str(failure)
        raise
    already_run[name] = None


@dataclass(frozen=True)
class Query:
    """A table's two are equal, so that once one has failed, no time goes on waiting for the other."""

    table: Table
    source: Source = field(compare=False)
    place = None

    def listing(self) -> list[Arrival]:
        return [NewRows(self.source, f"{self.source}_query", None, time.time_ns(), self.table)]

    def quick_listing(self) -> list[Arrival]:
        return []  # only a run asks the database

    def problems(self) -> Problems:
        return {}  # the run that fails reports them


@dataclass(frozen=True)
class NewRows(Arrival):
    table: Table

    def __str__(self) -> str:
        return f"The {self.name} of {self.table.name}"

    def version(self) -> tuple[object, ...]:
        return (self.modified_ns,)

    def quiet_seconds(self) -> float:
        return math.inf

    @contextmanager
    def fetch(self, folder: Path) -> Iterator[Delivery | None]:
        with (
            once(self.table, self.name) as is_first,
            self._run(folder) if is_first else nullcontext() as delivery,
        ):
            yield delivery

    @contextmanager
    def _run(self, folder: Path) -> Iterator[Delivery | None]:
        """The bookmark moves only after the batch is committed, so a kill can make rows come twice but not never."""
        table, settings = self.table, self.table.settings.source
        result, path = folder / "result.parquet", table.layout.path / f"{self.name}.json"
        with open_query(settings, self.source, table.name, table.project.root, folder) as reader:
            columns, types = reader.columns, reader.types
            changed = check_selected(table, self.source, columns)
            asked = (
                reader.database,
                settings.query(self.source),
                table.settings.key,
                sorted(table.settings.columns),
            )
            question = digest(*asked, columns, types, changed)
            bookmark, since, open_transactions = Bookmark.read(path), None, []
            if not bookmark or bookmark.question != question:
                bookmark = Bookmark(question=question, read_whole_at=now())
            if changed is not None:
                open_transactions = reader.open_transactions()
                if (start := bookmark.start(settings)) is not None and not self._is_held():
                    since = Since(changed, start)
            reader.write(result, since)
            key_types = {name: kind for name, kind in zip(columns, reader.key_types(), strict=True) if kind}
        with sql.connect(spill=folder) as db:
            if changed is not None:
                reached = reached_in(result, changed, settings, db)
                bookmark = bookmark.after(reached, open_transactions, whole=since is None)
            delivery = known_keys.new_rows(table, self.source, result, types, db)
            yield delivery and delivery._replace(types=key_types)
        if changed is not None:
            table.save(bookmark, path)

    def _is_held(self) -> bool:
        """The mending of a column that holds a batch need not stamp its rows, so all are read until then."""
        return any(batch.file == self.name and batch.source == self.source for batch in self.table.held())


def check_key(table: Table, query: str, columns: list[str]) -> list[str]:
    """That a query selects the key. Returns its columns as the table spells them."""
    key = table.settings.key
    spelled = headers.spelled(columns, key, table.settings.files.aliases)
    if missing := [name for name in key if name not in match_names(key, spelled)]:
        raise UserError(
            f'The {query} of {table.name} does not select the key "{missing[0]}".{did_you_mean(missing[0], columns)}'
        )
    return spelled


def check_selected(table: Table, source: Source, columns: list[str]) -> int | None:
    """That a query selects the key and the `changed` column. Returns the position of the second."""
    settings, lacks = table.settings, f"The {source}_query of {table.name} does not select"
    spelled = check_key(table, f"{source}_query", columns)
    if not (changed := settings.source.changed):
        return None
    for names in columns, spelled:
        if found := match_names([changed], names):
            return names.index(found[changed])
    raise UserError(f'{lacks} "{changed}", which the setting changed names.{did_you_mean(changed, columns)}')
