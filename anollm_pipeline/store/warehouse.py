"""anollm.duckdb, which holds only views. Nothing writes to it in place, so a reader never blocks a run."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from anollm_pipeline.errors import UserError
from anollm_pipeline.migrations import warehouses
from anollm_pipeline.project import Project
from anollm_pipeline.store import headers, shapes, sql
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.layout import EMPTY, FORMAT_VERSION, Derived, Layout
from anollm_pipeline.store.records import SOURCES, Ledger, digest
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

# A project often lies in a team's repository, and its rows must not be committed with it.
_GIT_IGNORED = [
    ".gitignore",
    "anollm.duckdb*",
    "dagster",
    "landing",
    "locks",
    "tables",
    "views.stamp",
    "work",
]


def database(project: Project) -> Path:
    return project.warehouse / "anollm.duckdb"


def prepare(project: Project) -> None:
    """Upgrade old tables and lay out new ones. Rebuild the views if the folder has moved or columns changed."""
    tables = _tables(project)
    if project.warehouse.exists() and not os.access(project.warehouse, os.W_OK):
        if any(table.format_version() < FORMAT_VERSION for table in tables):
            raise UserError(f"{project.warehouse} is read-only and needs an upgrade. Use a writable copy.")
        return
    for table in tables:
        warehouses.upgrade(table)
        if table.work.unfinished():
            with table.locked_if_free() as free:
                if free:
                    table.work.finish()
    if _stamp(tables) == _stamped(project):
        return
    with shared_work(project.warehouse) as work:
        tables = _tables(project)
        if not (ignored := project.warehouse / ".gitignore").exists():
            work.write(ignored, "".join(f"/{name}\n" for name in _GIT_IGNORED))
        for table in tables:
            if not table.layout.path.exists():
                for source in SOURCES:
                    table.landing(source).mkdir(parents=True, exist_ok=True)
                with work.folder(table.layout.path) as folder:
                    _lay_out(Layout(folder))
        stamp = _stamp(tables)
        with work.file(database(project)) as draft:
            _write_views(draft, tables)
            database(project).with_suffix(".duckdb.wal").unlink(missing_ok=True)
        work.write(project.warehouse / "views.stamp", stamp)


def check_rules_fit(table: Table) -> None:
    """Refuse a rule that does not fit the table's columns, as soon as those are known."""
    typing = table.typing() if table.settings.rules else None
    if typing is None or typing.settings != headers.typing_settings(table):
        return
    import pyarrow.parquet as pq

    from anollm_pipeline.findings.rules import check_rules

    try:
        typed = pq.read_table(table.layout.derived.typed(EMPTY), columns=list(typing.columns))
        check_rules(table.settings.rules, typed.schema)
    except UserError as error:
        raise UserError(f"{table.project.file}: tables.{table.name}.rules: {error}") from None


def copy_views(project: Project, folder: Path) -> Path:
    """A private anollm.duckdb. The project's own may be locked by a client, or stale in a read-only copy."""
    tables, copy = _tables(project), folder / database(project).name
    if _stamp(tables) == _stamped(project):
        shutil.copy(database(project), copy)
    else:
        _write_views(copy, tables)
    return copy


def _tables(project: Project) -> list[Table]:
    """By the project file as it is now, since a table may have been added during a long run.

    One with a mistake in its settings keeps its views, but is neither laid out nor upgraded.
    """
    with suppress(UserError):  # it is being edited
        project = Project.load(project.file)
    tables = [Table(replace(project, mistakes={}), name) for name in project.tables]
    return [
        table
        for table in tables
        if table.name not in project.mistakes
        or (table.layout.path.exists() and table.format_version() == FORMAT_VERSION)
    ]


def lay_out_derived(derived: Derived, columns: shapes.Shape) -> None:
    _write_empty(derived.typed(EMPTY), columns | shapes.TYPED)
    for file, shape in shapes.SCORED_FILES.items():
        _write_empty(
            derived.scored(EMPTY) / f"{file}.parquet", columns | shape if shape is shapes.SCORES else shape
        )
    (derived.scored(EMPTY) / "scoring.json").touch()


def _lay_out(layout: Layout) -> None:
    lay_out_derived(layout.derived, {})
    _write_empty(layout.raw(EMPTY), shapes.ROW)
    _write_empty(layout.rejects(EMPTY), shapes.REJECTS)
    _write_empty(layout.verdicts, shapes.VERDICTS)
    _write_empty(layout.training / "binned.parquet", shapes.BINNED)
    (layout.batch(EMPTY) / "batch.json").touch()
    _write_empty(layout.suspects(EMPTY), shapes.SUSPECTS)
    (layout.model(EMPTY) / "card.json").touch()
    Ledger().write(layout.ledger)
    layout.format.write_text(json.dumps({"version": FORMAT_VERSION}), encoding="utf-8")


def _write_empty(path: Path, shape: shapes.Shape) -> None:
    from anollm_pipeline.store import parquet  # pyarrow, which commands that only read do without

    parquet.write_empty(path, shape)


@sql.retried
def _write_views(path: Path, tables: list[Table]) -> None:
    with TemporaryDirectory() as scratch, sql.connect() as connection:
        draft = Path(scratch, path.name)  # DuckDB cannot attach a path that holds a backslash
        connection.execute(f"ATTACH {sql.text(draft)} AS views (STORAGE_VERSION 'v1.0.0')")  # for 1.x clients
        for table in tables:
            schema = f"views.{sql.name(table.name)}"
            connection.execute(f"CREATE SCHEMA {schema}")
            for view, query in Views(table.layout).public().items():
                connection.execute(f"CREATE VIEW {schema}.{view} AS {query}")
        connection.execute("DETACH views")
        shutil.copyfile(draft, path)
    path.chmod(0o444)  # or a table that an analyst made in it would be lost at the next rebuild


def _stamp(tables: list[Table]) -> str:
    """Changes with the views' SQL, which holds the paths, and with their columns, which the file records."""
    return digest(*([table.name, Views(table.layout).public(), _columns_mark(table)] for table in tables))


def _columns_mark(table: Table) -> list[object]:
    shaping = table.layout.derived.typed(EMPTY), table.layout.training / "binned.parquet"
    raw_columns = {name for batch in table.stored() for name in batch.columns}
    return [sorted(raw_columns), *(path.exists() and path.stat().st_mtime_ns for path in shaping)]


def _stamped(project: Project) -> str | None:
    stamp = project.warehouse / "views.stamp"
    return stamp.read_text(encoding="utf-8") if stamp.exists() and database(project).exists() else None
