"""Reads a stored batch again after one of its aliases was corrected. Its file may be long gone."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from anollm_pipeline.files import Chunk, Content, Reject
from anollm_pipeline.pipeline.intake.raw import Reading, write_raw
from anollm_pipeline.store import headers, parquet
from anollm_pipeline.store.drop import finish_drops
from anollm_pipeline.store.layout import SAMPLE
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table


def realias(table: Table, old: Batch, new_id: str) -> Batch:
    """The new batch replaces the old one, so it is typed and scored afresh, and no model keeps the old."""
    source, names = table.layout.batch(old.id), headers.corrected(table, old)
    content = Content(names, _chunks(table, old), old.usual_decimal, old.encoding, old.sheet)
    reading = replace(Reading.of(table), needed=list(table.settings.key))  # typing holds it for any other
    with table.work.folder(table.layout.batch(new_id)) as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        new = write_raw(table, old.but(id=new_id, replaces=old.id), content, folder, reading, [])
        spelled = dict(zip(old.columns, new.columns, strict=True))
        if (source / SAMPLE).exists():
            sample = parquet.read(source / SAMPLE)
            parquet.write(
                folder / SAMPLE, sample.rename_columns([spelled.get(n, n) for n in sample.column_names])
            )
        known = set(reading.roles)
        new = new.but(
            aliased={
                name: header
                for was, name in spelled.items()
                if (header := old.aliased.get(was, was)) != name and (was in old.aliased or was != name)
            },
            new_columns=[
                n for was, n in spelled.items() if n not in known and (was in old.new_columns or n != was)
            ],
            rows_read=old.rows_read,
            rows_dropped=old.rows_dropped,
            corrects=True,
        )
        new.write(folder / "batch.json")
    finish_drops(table)
    return new


def _chunks(table: Table, batch: Batch) -> Iterator[Chunk]:
    rejects = parquet.read(table.layout.rejects(batch.id)).select(["line", "reason", "text"]).to_pylist()
    faults = [Reject(*fault.values()) for fault in rejects]
    file = table.layout.raw(batch.id)
    for raw in parquet.chunks(file) if batch.rows else [parquet.read(file)]:
        cells = pa.record_batch([raw[name].combine_chunks() for name in batch.columns], batch.columns)
        yield Chunk(cells, raw["_line"].to_numpy(), faults)
        faults = []
