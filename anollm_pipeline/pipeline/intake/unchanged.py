"""Takes the rows that are stored already out of a batch that has just been read."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.pipeline.intake.raw import raw_shape, rechunked
from anollm_pipeline.store import parquet, sql, versions
from anollm_pipeline.store.layout import SAMPLE
from anollm_pipeline.store.records import Batch

_SAMPLE_ROWS = 200


def leave_out_unchanged(batch: Batch, folder: Path, db: sql.Connection) -> Batch:
    """Rewrite the folder's raw.parquet by the table `matches` of `versions.StoredRows`."""
    whole, shape = (folder / "raw.parquet").rename(folder / "whole.parquet"), raw_shape(batch.columns)
    unchanged = sql.value(db, "SELECT count(*) FROM matches WHERE unchanged")
    if unchanged:
        versions.write_unchanged(db, "FROM matches WHERE unchanged", folder)
    if 0 < batch.rows - unchanged < _SAMPLE_ROWS:
        every = parquet.count_rows(whole) // _SAMPLE_ROWS + 1
        sample = (rows.take(np.arange(0, len(rows), every)) for rows in parquet.chunks(whole))
        parquet.write(folder / SAMPLE, pa.concat_tables(sample))

    def changed(rows: pa.Table) -> pa.Table:
        """One that only gained a column keeps its `_cells`, and so its verdict."""
        db.register("chunk", rows.select(["_row_id"]))
        found = db.sql("FROM matches SEMI JOIN chunk USING (_row_id)").to_arrow_table()
        at = pc.index_in(rows["_row_id"], found["_row_id"].cast(pa.large_string()))
        cells = pc.coalesce(found["stored_cells"].cast(pa.large_string()).take(at), rows["_cells"])
        rows = parquet.table(shape, parquet.columns_of(rows) | {"_cells": cells}, len(rows))
        return rows.filter(pc.invert(found["unchanged"].take(at).fill_null(False)))

    with parquet.writer(folder / "raw.parquet", shape) as raw:
        for rows in rechunked(map(changed, parquet.chunks(whole)), len(batch.columns)):
            raw.write_table(rows)
    whole.unlink()
    return batch.but(rows_unchanged=unchanged)
