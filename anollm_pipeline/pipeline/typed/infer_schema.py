"""Settles a table's columns and their types from its normal rows."""

import math

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import headers, parquet
from anollm_pipeline.store.records import Batch, Typing
from anollm_pipeline.store.table import Table


def settle(table: Table, normal: list[Batch], earlier: Typing | None) -> Typing:
    settings = table.settings
    roles = headers.roles(settings, earlier)
    first = headers.spelled(normal[0].columns, roles, settings.files.aliases)
    names = list(dict.fromkeys([*(name for name in first if name in roles or not earlier), *roles]))
    for name in names:
        if name.endswith(headers.OWN_SUFFIX):
            roles.setdefault(name, "ignore")
    features = {name for name in names if roles.get(name) != "ignore"}
    label = match_names([settings.label], names)[settings.label] if settings.label else None
    if label:
        _check_label(table, label, first)
    if settings.time:  # `window_days` needs it as a time, even where no model reads it
        roles[match_names([settings.time], names)[settings.time]] = "time"
    schema = Schema.draft(
        _sample(table, normal, names).to_pandas(),
        roles,
        decimal=settings.files.decimal,
        date_format=settings.files.date_format,
        usual_decimal="." if all(batch.usual_decimal for batch in normal) else None,
    )
    return Typing(
        settings=headers.typing_settings(settings),
        columns=schema.model_dump()["columns"],
        features=[name for name in schema.features if name in features],
        label=label,
    )


def _check_label(table: Table, label: str, first: list[str]) -> None:
    """A misspelt label would leave the real one among the features."""
    met = {fold_name(name) for batch in table.stored() for name in batch.columns}
    if fold_name(label) not in met | set(map(fold_name, table.settings.columns)):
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
