"""Drafts a new table's roles from its first rows, and checks the columns that the user named."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.columns.names import match_names
from anollm_pipeline.columns.schema import Column, Schema
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.evidence.drifting import drifting_columns
from anollm_pipeline.files import read_file
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.pipeline.intake.bookkeeping import bookkeeping_columns
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.project import TableSettings
from anollm_pipeline.settings import Role
from anollm_pipeline.store import headers

_MOST_BAD_KEYS = 0.25
_ROLES: dict[str, Role] = {"time": "time", "key": "id", "label": "ignore"}


class Draft(NamedTuple):
    columns: dict[str, Column]
    finding_columns: FindingColumns  # which each training drafts anew, unless they are set


def draft_columns(settings: TableSettings, files: Sequence[Path], incoming: Path | None = None) -> Draft:
    """`incoming` has some of the incoming query's rows."""
    frames, in_doubt = _starts(settings, files)
    frame = pd.concat(frames, ignore_index=True)
    if frame.empty:
        empty = "The normal_query gives" if settings.source.normal_query else "The files have a header and"
        raise UserError(f"{empty} no rows. Give normal rows to learn from.")
    fixed = {name: Column(role="ignore", why=why) for name in frame if (why := _why_unusable(name, frames))}
    later = _starts(settings, [incoming])[0][0] if incoming else None
    for name, why in bookkeeping_columns(settings, frame, later).items():
        fixed[name] = Column(role="ignore", why=why)
    for setting, given in {"time": [settings.time], "key": settings.key, "label": [settings.label]}.items():
        for column in filter(None, given):
            if not (found := match_names([column], frame.columns).get(column)):
                raise UserError(
                    f'The rows have no column "{column}" for --{setting}.{did_you_mean(column, frame)}'
                )
            if setting == "label":
                read_labels(frame[found], found)
            fixed[found] = Column(role=_ROLES[setting], why=f"it is the table's {setting}")
    _check_key(settings.key, frames[0], files[0])
    schema = Schema.draft(
        frame,
        {name: column.role for name, column in fixed.items()},
        decimal=settings.files.decimal,
        date_format=settings.files.date_format,
        usual_decimal=None if in_doubt else ".",
    )
    rows = schema.apply(frame)
    drifting = drifting_columns(Cells(rows), schema.features)
    return Draft(schema.columns | fixed, FindingColumns.draft(schema, rows, settings, drifting))


def _starts(settings: TableSettings, files: Sequence[Path]) -> tuple[list[pd.DataFrame], bool]:
    """The first rows of each file, and whether any file leaves its decimal mark in doubt."""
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
        names = headers.spelled(content.columns, frames[0].columns if frames else [], settings.files.aliases)
        frames.append(pa.Table.from_batches(pieces, content.schema).rename_columns(names).to_pandas())
    return frames, in_doubt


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
    having = sum(column in frame for frame in frames)
    # One that only a few files lack was likely renamed there, and those files are held until it has an alias.
    # Where half of them lack it, the first file decides.
    lacking = len(frames) - having
    is_rare = lacking > having or (lacking == having and column not in frames[0])
    return "most of the files lack it" if is_rare else None
