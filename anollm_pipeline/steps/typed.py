"""Settles a table's types from its normal rows, and types each batch. New roles rebuild it from `raw`."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.steps import chunks, headers
from anollm_pipeline.steps.ahead import ahead
from anollm_pipeline.steps.scored_files import retype_scores
from anollm_pipeline.store import parquet, shapes, warehouse
from anollm_pipeline.store.layout import Derived
from anollm_pipeline.store.records import Batch, Typing, now
from anollm_pipeline.store.table import Table


def type_batches(table: Table) -> list[Batch]:
    """Returns the batches newly typed. Until there are normal rows, there are no types to give."""
    typing = table.typing()
    stale = typing is None or typing.settings != headers.typing_settings(table.settings)
    if stale and (normal := [b for b in table.batches() if b.source == "normal" and b.in_raw and b.rows]):
        typing = _draft(table, normal, typing)
        _rebuild(table, typing)
    if typing is None:
        return []
    untyped = [
        batch
        for batch in table.batches()
        if batch.in_raw and (batch.held or not table.layout.derived.typed(batch.id).exists())
    ]
    return [batch for batch in untyped if _type_or_hold(table, batch, typing)]


def _type_or_hold(table: Table, batch: Batch, typing: Typing) -> bool:
    fault = None
    try:
        present = headers.spelled(batch.columns, typing.columns, table.settings.files.aliases)
        headers.check_present(table, typing.features, present, typing.columns)
        with table.work.file(table.layout.derived.typed(batch.id)) as draft:
            _write_typed(table, batch, typing, draft)
    except UserError as error:
        fault = str(error)
    if fault != batch.held:
        table.update(batch.but(held=fault, changed_at=now()))
    return fault is None


def _write_typed(table: Table, batch: Batch, typing: Typing, path: Path) -> None:
    with parquet.writer(path, chunks.user_shape(typing) | shapes.TYPED) as typed:
        raws, aliases = parquet.chunks(table.layout.raw(batch.id)), table.settings.files.aliases
        for rows in ahead(chunks.to_stored(raw, typing, aliases) for raw in raws):
            typed.write_table(rows)


def _rebuild(table: Table, typing: Typing) -> None:
    """Old scores keep their figures and get the new types. Readers see all of the old or all of the new."""
    old = table.layout.derived
    with table.work.folder(old.path) as folder:
        new, shape = Derived(folder), chunks.user_shape(typing)
        warehouse.lay_out_derived(new, shape)
        typing.write(new.typing)
        for batch in table.stored():
            if old.typed(batch.id).exists():
                try:
                    _write_typed(table, batch, typing, new.typed(batch.id))
                except UserError as error:
                    raise UserError(f"The new column settings do not suit {batch.file}. {error}") from None
            if old.scored(batch.id).exists():
                retype_scores(old.scored(batch.id), new.typed(batch.id), new.scored(batch.id), shape)
    warehouse.prepare(table.project)


def _draft(table: Table, normal: list[Batch], earlier: Typing | None) -> Typing:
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
