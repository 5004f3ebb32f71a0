"""Settles a table's columns and their types from its normal rows."""

import math

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.columns.schema import NOT_LEARNED, Schema
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.pipeline.intake.bookkeeping import bookkeeping_columns
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import headers, parquet
from anollm_pipeline.store.records import Batch, Typing
from anollm_pipeline.store.table import Table


def check_listed(table: Table) -> None:
    """Refuse a column in the settings that no file has. A model would learn it as always blank."""
    settings, met = table.settings, headers.met_columns(table)
    listed = [name for name, role in settings.columns.items() if role not in NOT_LEARNED]
    for name in filter(None, [*listed, settings.time] if met else []):
        if fold_name(name) not in met:
            known = {column for batch in table.batches() for column in batch.columns}
            raise UserError(
                f'No file of {table.name} has the column "{name}".{did_you_mean(name, known)} Correct it under '
                f"[tables.{table.name}] in {table.project.file.name}, or add an alias that leads to it."
            )


def settle(table: Table, normal: list[Batch], earlier: Typing | None) -> Typing:
    settings = table.settings
    roles = headers.table_roles(table)
    first = headers.spelled(normal[0].columns, roles, settings.files.aliases)
    drafting = not earlier or normal[0].replaces
    names = list(dict.fromkeys([*(name for name in first if name in roles or drafting), *roles]))
    for name in names:
        if name.endswith(headers.OWN_SUFFIX):
            roles.setdefault(name, "ignore")
    sample = _sample(table, normal, names).to_pandas()
    for name in bookkeeping_columns(settings, sample):
        roles.setdefault(name, "ignore")
    features = {name for name in names if roles.get(name) != "ignore"}
    label = match_names([settings.label], names)[settings.label] if settings.label else None
    if label:
        _check_label(table, label, first)
    if settings.time:  # `window_days` needs it as a time, even where no model reads it
        roles[match_names([settings.time], names)[settings.time]] = "time"
    schema = Schema.draft(
        sample,
        roles,
        decimal=settings.files.decimal,
        date_format=settings.files.date_format,
        usual_decimal="." if all(batch.usual_decimal for batch in normal) else None,
        zone=settings.timezone,
    )
    return Typing(
        settings=headers.typing_settings(table),
        columns=schema.model_dump()["columns"],
        features=[name for name in schema.features if name in features],
        label=label,
    )


def _check_label(table: Table, label: str, first: list[str]) -> None:
    """A misspelt label would leave the real one among the features."""
    if fold_name(label) not in headers.met_columns(table) | set(map(fold_name, table.settings.columns)):
        raise UserError(
            f'No file of {table.name} has the label column "{label}".{did_you_mean(label, first)} '
            f'If only later files will have it, list it as "ignore" under [tables.{table.name}.columns].'
        )


def _sample(table: Table, normal: list[Batch], columns: list[str]) -> pa.Table:
    """All the normal rows or, past `max_rows`, the start of every chunk: a running id shows only in a run."""
    share = min(table.settings.retrain.max_rows / sum(batch.rows for batch in normal), 1)
    pieces = [
        chunks.text_cells(
            raw.take(np.arange(math.ceil(len(raw) * share))), columns, table.settings.files.aliases
        )
        for batch in normal
        for raw in parquet.chunks(table.layout.raw(batch.id))
    ]
    return pa.concat_tables(pieces)
