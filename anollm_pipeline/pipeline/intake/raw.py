"""From one file to its rows and rejects, with every cell still the text that arrived."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.columns.schema import NOT_LEARNED
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import Chunk, Content, ReadOptions, Reject
from anollm_pipeline.pipeline.intake.isolation import reader
from anollm_pipeline.pipeline.intake.renamed import new_names
from anollm_pipeline.pipeline.intake.row_ids import RowNamer
from anollm_pipeline.pipeline.prefetch import prefetch
from anollm_pipeline.settings import Role
from anollm_pipeline.sources.databases import unfit
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table

# A chunk is what is typed or scored at a time, so these bound a run's memory.
_CHUNK_ROWS = 100_000
_CHUNK_CELLS = 1_500_000


@dataclass(frozen=True)
class Reading:
    """What the table's settings and columns ask of a file."""

    roles: dict[str, Role]
    ignored: set[str]
    needed: list[str]
    is_again: bool = False

    @classmethod
    def of(cls, table: Table) -> Self:
        roles = headers.table_roles(table)
        features = [name for name, role in roles.items() if role not in NOT_LEARNED]
        return cls(roles, headers.ignored(table), list(dict.fromkeys([*table.settings.key, *features])))

    def again(self, table: Table, batch: Batch) -> Self:
        """A normal file may itself have given the table its drafted columns, under misread names."""
        listed = match_names(self.needed, [*table.settings.key, *table.settings.columns])
        return replace(self, needed=list(listed) if batch.source == "normal" else self.needed, is_again=True)


def write_raw(
    table: Table, batch: Batch, file: Path | Content, folder: Path, reading: Reading, dropped: list[range]
) -> Batch:
    """Fill a batch's folder, and return its record with the counts. A UserError says why it cannot be.

    The rows and rejects whose number in the file is in `dropped` stay out.
    """
    content = (
        file if isinstance(file, Content) else _open(file, batch.file, table.settings.files, reading.is_again)
    )
    columns = headers.spelled(content.columns, reading.roles, table.settings.files.aliases)

    def guess(missing: list[str], spare: list[str]) -> dict[str, str]:
        first = next(
            (pa.table(chunk.rows.columns, columns) for chunk in content.chunks if len(chunk.rows)), None
        )
        return new_names(table, reading.roles, missing, first.select(spare)) if first else {}

    headers.check_present(table, reading.needed, columns, reading.roles, guess)
    unaliased = headers.spelled(content.columns, reading.roles, {})
    key = list(match_names(table.settings.key, columns).values())
    origin = {"_batch": batch.id, "_source": batch.source, "_seq": batch.seq}
    shape, read, left_out, why_rejected = raw_shape(columns), 0, 0, Counter[str]()
    with (
        sql.reader() as db,
        parquet.writer(folder / "raw.parquet", shape) as raw,
        parquet.writer(folder / "rejects.parquet", shapes.REJECTS) as rejects,
    ):
        namer = RowNamer(db, batch.file, key, reading.ignored)

        def named(chunks: Iterable[Chunk]) -> Iterator[pa.Table]:
            nonlocal read, left_out
            for chunk in chunks:
                cells = pa.Table.from_batches([chunk.rows]).rename_columns(columns)
                ids, hashes, reasons = namer.name(cells)
                if batch.from_query:
                    reasons = unfit.with_reasons(cells, reasons)
                own = origin | {"_row_id": ids, "_cells": hashes, "_line": chunk.lines}
                rows = parquet.table(shape, parquet.columns_of(cells) | own, len(cells))
                faults = sorted([*chunk.rejects, *_as_rejects(cells, chunk.lines, reasons)])
                kept = reasons == ""
                if len(out := _dropped_lines(chunk, read, dropped)):
                    kept &= ~np.isin(chunk.lines, out)
                    faults = [fault for fault in faults if fault.line not in out]
                if faults:
                    rejects.write_table(_rejects_table(batch, faults))
                why_rejected.update(fault.reason for fault in faults)
                read, left_out = read + len(cells) + len(chunk.rejects), left_out + len(out)
                yield rows if kept.all() else rows.filter(kept)

        for rows in prefetch(
            rechunked(named(prefetch(content.chunks, batch.size)), len(columns)), batch.size
        ):
            raw.write_table(rows)
    # A query's batch may be one bad row, which comes again once it is mended.
    if why_rejected and why_rejected.total() == read - left_out and not batch.from_query:
        [(reason, _)] = why_rejected.most_common(1)
        raise UserError(f"Every one of its rows was rejected, mostly because {reason}. Export it again.")
    return batch.but(
        in_raw=True,
        held=None,
        columns=columns,
        aliased={
            name: own
            for name, own in zip(columns, unaliased, strict=True)
            if fold_name(name) != fold_name(own)
        },
        usual_decimal=content.usual_decimal,
        encoding=content.encoding,
        sheet=content.sheet,
        rows_read=read,
        rows_rejected=why_rejected.total(),
        rows_dropped=left_out,
    )


def raw_shape(columns: list[str]) -> shapes.Shape:
    return dict.fromkeys(columns, "VARCHAR") | shapes.ROW


def rechunked(pieces: Iterable[pa.Table], columns: int) -> Iterator[pa.Table]:
    """The same rows in chunks of the size that the warehouse stores."""
    size, pending = min(_CHUNK_ROWS, _CHUNK_CELLS // columns), None
    for piece in pieces:
        pending = piece if pending is None else pa.concat_tables([pending, piece])
        while len(pending) >= size:
            yield pending.slice(0, size)
            pending = pending.slice(size)
    if pending is not None and len(pending):
        yield pending


def _open(file: Path, name: str, options: ReadOptions, is_again: bool) -> Content:
    if is_again and options.encoding:  # an encoding that is set for one file must not garble the Unicode ones
        with suppress(UserError):
            content = reader.read_file(file, options.model_copy(update={"encoding": None}), name)
            if (content.encoding or "").startswith("utf"):
                return content
    return reader.read_file(file, options, name)


def _dropped_lines(chunk: Chunk, before: int, dropped: list[range]) -> np.ndarray:
    if not dropped:
        return np.empty(0, np.int64)
    lines = np.sort(np.append(chunk.lines, np.array([reject.line for reject in chunk.rejects], np.int64)))
    return np.concatenate(
        [lines[max(part.start - before, 0) : max(part.stop - before, 0)] for part in dropped]
    )


def _as_rejects(cells: pa.Table, lines: np.ndarray, reasons: np.ndarray) -> list[Reject]:
    bad = np.flatnonzero(reasons != "")
    texts = (json.dumps(row, ensure_ascii=False) for row in cells.take(bad).to_pylist())
    return list(map(Reject, lines[bad].tolist(), reasons[bad], texts, strict=True))


def _rejects_table(batch: Batch, faults: list[Reject]) -> pa.Table:
    lines, reasons, texts = map(list, zip(*faults, strict=True))
    columns = {"_batch": batch.id, "file": batch.file, "line": lines, "reason": reasons, "text": texts}
    return parquet.table(shapes.REJECTS, columns, len(faults))
