"""Adds a table to a project: writes its section of the project file, and lands its first files."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from filecmp import cmp
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from anollm_pipeline.columns.schema import Column
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake.draft import Draft, draft_columns
from anollm_pipeline.project import Project
from anollm_pipeline.sources import samples
from anollm_pipeline.sources.existing_keys import draft_keys_query
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.records import KEYS_QUERY, Source
from anollm_pipeline.store.table import Table

_INCOMING_ROWS = 1000


def add_table(file: Path, name: str, given: Mapping[str, Any], files: Sequence[Path]) -> tuple[Table, Draft]:
    """`given` holds the table's first settings. Nothing is written unless all of it is in order."""
    text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
    if name in Project.parse(file, text).tables:
        raise UserError(
            f'{file.name} already has the table "{name}". To learn from more files, put them in '
            f"warehouse/landing/{name}/normal/."
        )
    table = Table(Project.parse(file, _with_table(text, name, given, {})), name)
    draft = _draft(table, files)
    with TemporaryDirectory() as folder:
        if query := draft_keys_query(table, Path(folder)):
            given = {**given, "source": given["source"] | {KEYS_QUERY: query}}
    text = _with_table(text, name, given, draft.columns)
    table = Table(Project.parse(file, text), name)
    land(table, "normal", files)
    with shared_work(table.project.warehouse) as work:
        work.write(file, text)
    warehouse.prepare(table.project)
    return table, draft


def land(table: Table, source: Source, files: Sequence[Path]) -> None:
    with shared_work(table.project.warehouse) as work:
        for path in files:
            if not (place := _free_name(table.landing(source), path)).exists():
                with work.file(place) as draft:
                    shutil.copyfile(path, draft)


def _draft(table: Table, files: Sequence[Path]) -> Draft:
    """From the files, or else from the table's own normal source."""
    settings = table.settings
    with ExitStack() as stack:
        folder, incoming = Path(stack.enter_context(TemporaryDirectory())), None
        if settings.source.normal_query:
            files = [samples.of_query(table, "normal", folder, settings.retrain.max_rows), *files]
        elif settings.source.normal:
            files = samples.of_places(table, folder, stack)
        if settings.source.incoming_query:
            incoming = samples.of_query(table, "incoming", folder, _INCOMING_ROWS)
        return draft_columns(settings, files, incoming)


def _with_table(text: str, name: str, given: Mapping[str, Any], columns: Mapping[str, Column]) -> str:
    """Appended as text, which leaves the user's own comments and order alone."""
    section = tomlkit.table(is_super_table=False)
    section.update(given)
    roles = tomlkit.table()
    for column_name, column in columns.items():
        roles.add(column_name, tomlkit.item(column.role).comment(" ".join(column.why.split())))
    if columns:
        section["columns"] = roles
    tables = tomlkit.table(is_super_table=True).add(name, section)
    return f"{text.rstrip()}\n\n{tomlkit.dumps({'tables': tables})}".lstrip()


def _free_name(folder: Path, file: Path) -> Path:
    """Two files of one name must not overwrite each other."""
    places = (folder / (file.name if n == 1 else f"{n}-{file.name}") for n in count(1))
    return next(place for place in places if not place.exists() or cmp(place, file, shallow=False))
