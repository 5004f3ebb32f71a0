"""Compares a batch's spare columns with the stored cells of those that it lacks."""

from collections.abc import Mapping

import pyarrow as pa

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.columns.renames import renames
from anollm_pipeline.pipeline.typed.chunks import text_cells
from anollm_pipeline.store import headers, parquet
from anollm_pipeline.store.table import Table

_ROWS = 10_000


def new_names(table: Table, roles: Mapping[str, str], missing: list[str], spare: pa.Table) -> dict[str, str]:
    """For each missing column of which it can be told. `spare` holds the batch's first rows."""
    aliases = table.settings.files.aliases
    whole = [
        batch
        for batch in table.stored()
        if batch.rows and set(missing) <= set(headers.spelled(batch.columns, missing, aliases))
    ]
    if not whole:
        return {}
    roles = {fold_name(name): role for name, role in roles.items()}
    raw = parquet.read_chunk(table.layout.raw(max(whole, key=lambda batch: batch.rows).id), 0)
    return renames(
        text_cells(raw[:_ROWS], missing, aliases).to_pandas(),
        {name: roles[fold_name(name)] for name in missing},
        spare[:_ROWS].to_pandas(),
    )
