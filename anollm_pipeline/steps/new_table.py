"""Adds a table to a project: drafts its columns' roles from some files, and lands those files."""

import shutil
from collections.abc import Mapping, Sequence
from filecmp import cmp
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import tomlkit

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.columns.names import match_names
from anollm_pipeline.columns.schema import Column, Schema
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.files import read_file
from anollm_pipeline.project import Project, TableSettings
from anollm_pipeline.steps import headers
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.records import Source
from anollm_pipeline.store.table import Table

_MOST_BAD_KEYS = 0.25


def add_table(
    file: Path, name: str, given: Mapping[str, Any], files: Sequence[Path]
) -> tuple[Table, dict[str, Column]]:
    """`given` holds the table's first settings. Nothing is written unless all of it is in order."""
    text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
    if name in Project.parse(file, text).tables:
        raise UserError(
            f'{file.name} already has the table "{name}". To learn from more files, put them in '
            f"warehouse/landing/{name}/normal/."
        )
    settings = Project.parse(file, _with_table(text, name, given, {})).settings(name)
    columns = _draft(settings, files)
    text = _with_table(text, name, given, columns)
    table = Table(Project.parse(file, text), name)
    land(table, "normal", files)
    with warehouse.shared_work(table.project) as work:
        work.write(file, text)
    warehouse.prepare(table.project)
    return table, columns


def land(table: Table, source: Source, files: Sequence[Path]) -> None:
    with warehouse.shared_work(table.project) as work:
        for path in files:
            if not (place := _free_name(table.landing(source), path)).exists():
                with work.file(place) as draft:
                    shutil.copyfile(path, draft)


def _draft(settings: TableSettings, files: Sequence[Path]) -> dict[str, Column]:
    frames: list[pd.DataFrame] = []
    in_doubt = False
    for path in files:
        content = read_file(path, settings.files)
        in_doubt |= content.usual_decimal is None
        pieces: list[pa.RecordBatch] = []
        for chunk in content.chunks:
            pieces.append(chunk.rows)
            if sum(map(len, pieces)) * len(files) >= settings.retrain.max_rows:
                break
        names = headers.spelled(content.columns, frames[0].columns if frames else [], {})
        frames.append(pa.Table.from_batches(pieces, content.schema).rename_columns(names).to_pandas())
    frame = pd.concat(frames, ignore_index=True)
    if frame.empty:
        raise UserError("The files have a header and no rows. Give files with normal rows to learn from.")
    fixed = {name: Column(role="ignore", why=why) for name in frame if (why := _why_unusable(name, frames))}
    for setting, given in {"time": [settings.time], "key": settings.key, "label": [settings.label]}.items():
        for column in filter(None, given):
            if not (found := match_names([column], frame.columns).get(column)):
                raise UserError(
                    f'The files have no column "{column}" for --{setting}.{did_you_mean(column, frame)}'
                )
            if setting == "label":
                read_labels(frame[found], found)
            fixed[found] = Column(
                role="time" if setting == "time" else "ignore", why=f"it is the table's {setting}"
            )
    _check_key(settings.key, frames[0], files[0])
    schema = Schema.draft(
        frame,
        {name: column.role for name, column in fixed.items()},
        decimal=settings.files.decimal,
        date_format=settings.files.date_format,
        usual_decimal=None if in_doubt else ".",
    )
    return schema.columns | fixed


def _check_key(key: Sequence[str], frame: pd.DataFrame, file: Path) -> None:
    """A few bad keys are rejects. Many mean that the key is wrong, and would lose much of every batch."""
    cells = frame[list(match_names(key, frame.columns).values())]
    if not cells.empty and (share := (cells.duplicated() | cells.isna().any(axis=1)).mean()) > _MOST_BAD_KEYS:
        raise UserError(
            f"The key does not identify a row: it is missing or repeated in {share:.0%} of {file.name}, and "
            "those rows would be rejected. Add a column with another --key, or give no key."
        )


def _why_unusable(column: str, frames: list[pd.DataFrame]) -> str | None:
    if column.endswith(headers.OWN_SUFFIX):
        return "it is a column that this program writes"
    having = [column in frame for frame in frames]
    # One that only a few files lack was likely renamed there, and those files are held until it has an alias.
    return "most of the files lack it" if sum(having) + having[0] / 2 <= len(frames) / 2 else None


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
