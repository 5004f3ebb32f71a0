"""Gives each batch the table's types. New roles rebuild all that is typed from `raw`."""

from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake.isolation import blamed_on_file
from anollm_pipeline.pipeline.intake.renamed import new_names
from anollm_pipeline.pipeline.prefetch import prefetch
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.pipeline.typed.infer_schema import check_listed, settle
from anollm_pipeline.store import headers, parquet, shapes, warehouse
from anollm_pipeline.store.layout import Derived
from anollm_pipeline.store.records import Batch, Typing
from anollm_pipeline.store.scored_files import retype_scores
from anollm_pipeline.store.table import Table


def type_batches(table: Table) -> list[Batch]:
    """Returns the batches newly typed. Until there are normal rows, there are no types to give."""
    typing = table.typing()
    stale = typing is None or typing.settings != headers.typing_settings(table)
    if stale:
        check_listed(table)
    if stale and (normal := [b for b in table.batches() if b.source == "normal" and b.in_raw and b.rows]):
        typing = settle(table, normal, typing)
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
    fault, aliases = None, table.settings.files.aliases

    def guess(missing: list[str], spare: list[str]) -> dict[str, str]:
        if not batch.rows:
            return {}
        cells = chunks.text_cells(parquet.read_chunk(table.layout.raw(batch.id), 0), spare, aliases)
        return new_names(table, {name: typing.role(name) for name in missing}, missing, cells)

    try:
        present = headers.spelled(batch.columns, typing.columns, aliases)
        headers.check_present(table, typing.features, present, typing.columns, guess)
        with blamed_on_file(), table.work.file(table.layout.derived.typed(batch.id)) as draft:
            _write_typed(table, batch, typing, draft)
    except UserError as error:
        fault = str(error)
    if fault != batch.held:
        table.update(batch.but(held=fault))
    return fault is None


def _write_typed(table: Table, batch: Batch, typing: Typing, path: Path) -> None:
    with parquet.writer(path, chunks.user_shape(typing) | shapes.TYPED) as typed:
        raws, aliases = parquet.chunks(table.layout.raw(batch.id)), table.settings.files.aliases
        notation = chunks.notation_of(table.layout, batch.id, chunks.converting_schema(typing), aliases)
        for rows in prefetch((chunks.to_stored(raw, typing, notation, aliases) for raw in raws), batch.size):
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
    warehouse.check_rules_fit(table)
