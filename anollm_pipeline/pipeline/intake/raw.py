"""From one file to its rows and rejects, with every cell still the text that arrived."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.files import Chunk, ReadOptions, Reject, read_file
from anollm_pipeline.pipeline.intake.row_ids import RowNamer
from anollm_pipeline.pipeline.prefetch import prefetch
from anollm_pipeline.settings import Role
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table

# A chunk is what is typed or scored at a time, so these bound a run's memory.
_CHUNK_ROWS = 100_000
_CHUNK_CELLS = 1_500_000


def write_raw(
    table: Table, batch: Batch, file: Path, folder: Path, roles: dict[str, Role], db: sql.Connection
) -> Batch:
    """Fill a batch's folder, and return its record with the counts. A UserError says why it cannot be."""
    options: ReadOptions = table.settings.files
    content = read_file(file, options, name=batch.file)
    columns = headers.spelled(content.columns, roles, options.aliases)
    needed = [name for name, role in roles.items() if role != "ignore"]
    headers.check_present(table, dict.fromkeys([*table.settings.key, *needed]), columns, roles)
    namer = RowNamer(db, batch.file, list(match_names(table.settings.key, columns).values()))
    shape = dict.fromkeys(columns, "VARCHAR") | shapes.ROW
    origin = {"_batch": batch.id, "_source": batch.source, "_seq": batch.seq}
    size = min(_CHUNK_ROWS, _CHUNK_CELLS // len(columns))
    read = rejected = 0
    with (
        parquet.writer(folder / "raw.parquet", shape) as raw,
        parquet.writer(folder / "rejects.parquet", shapes.REJECTS) as rejects,
    ):

        def named(chunks: Iterable[Chunk]) -> Iterator[pa.Table]:
            nonlocal read, rejected
            for chunk in chunks:
                cells = pa.Table.from_batches([chunk.rows]).rename_columns(columns)
                ids, hashes, reasons = namer.name(cells)
                own = origin | {"_row_id": ids, "_cells": hashes, "_line": chunk.lines}
                rows = parquet.table(shape, parquet.columns_of(cells) | own, len(cells))
                bad = reasons != ""
                faults = sorted([*chunk.rejects, *_as_rejects(cells, chunk.lines, reasons)])
                if faults:
                    rejects.write_table(_rejects_table(batch, faults))
                read, rejected = read + len(cells) + len(chunk.rejects), rejected + len(faults)
                yield rows.filter(~bad) if bad.any() else rows

        for rows in prefetch(_resized(named(prefetch(content.chunks)), size)):
            raw.write_table(rows)
    return batch.but(
        in_raw=True,
        held=None,
        columns=columns,
        usual_decimal=content.usual_decimal,
        rows_read=read,
        rows_rejected=rejected,
    )


def _resized(pieces: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Chunks of `size` rows. The last takes a small remainder, which alone may not show a file's notation."""
    pending = None
    for piece in pieces:
        pending = piece if pending is None else pa.concat_tables([pending, piece])
        while len(pending) >= size + size // 4:
            yield pending.slice(0, size)
            pending = pending.slice(size)
    if pending is not None and len(pending):
        yield pending


def _as_rejects(cells: pa.Table, lines: np.ndarray, reasons: np.ndarray) -> list[Reject]:
    bad = np.flatnonzero(reasons != "")
    texts = (json.dumps(row, ensure_ascii=False) for row in cells.take(bad).to_pylist())
    return list(map(Reject, lines[bad].tolist(), reasons[bad], texts))


def _rejects_table(batch: Batch, faults: list[Reject]) -> pa.Table:
    lines, reasons, texts = map(list, zip(*faults, strict=True))
    columns = {"_batch": batch.id, "file": batch.file, "line": lines, "reason": reasons, "text": texts}
    return parquet.table(shapes.REJECTS, columns, len(faults))
