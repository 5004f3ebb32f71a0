"""Keeps the rows of a dropped batch that a later file brought again unchanged.

Such a row is stored once, in the dropped batch. It moves with its scores to the first batch that repeated it.
Each file is rewritten in a way that can be repeated, so a kill on the way does no harm.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.store import parquet, shapes, sql, versions
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table


def pass_on(table: Table, dropped: Batch) -> None:
    layout = table.layout
    later = [b for b in table.batches() if b.seq > dropped.seq and b.in_raw and b.rows_unchanged]
    if not later:
        return
    with table.work.scratch() as scratch, sql.connect(spill=scratch) as db:
        lists = (f"SELECT *, {b.seq} AS heir FROM {sql.parquet([layout.unchanged(b.id)])}" for b in later)
        db.execute(f"""
            CREATE TABLE heirs AS
            SELECT _row_id, stored_line, min(heir) AS heir, arg_min(line, heir) AS line
            FROM ({" UNION ALL ".join(lists)})
            JOIN (SELECT _row_id, _line AS stored_line FROM {sql.parquet([layout.raw(dropped.id)])})
                USING (stored_line)
            WHERE stored_seq = {dropped.seq} GROUP BY ALL
        """)
        for batch in reversed(later):  # who inherits depends on the older lists alone, so those change last
            _inherit(table, dropped, batch, db)


def _inherit(table: Table, dropped: Batch, heir: Batch, db: sql.Connection) -> None:
    layout, unchanged = table.layout, sql.parquet([table.layout.unchanged(heir.id)])
    if not db.sql(f"FROM {unchanged} WHERE stored_seq = {dropped.seq} LIMIT 1").fetchall():
        return
    lines = db.sql(f"SELECT _row_id, line FROM heirs WHERE heir = {heir.seq}").to_arrow_table()

    def passes(rows: pa.Table) -> pa.ChunkedArray:
        """A line of members.parquet for an earlier row goes with its finding, and not with that row."""
        found = pc.is_in(rows["_row_id"], lines["_row_id"])
        return pc.and_not(found, rows["_is_earlier"]) if "_claim" in rows.column_names else found

    def inherited(file: Path) -> Iterator[dict[str, Any]]:
        for chunk in parquet.chunks(file):
            rows = chunk.filter(passes(chunk))
            line = lines["line"].take(pc.index_in(rows["_row_id"], lines["_row_id"]))
            spellings = {found: name for name, found in match_names(heir.columns, rows.column_names).items()}
            cells = parquet.columns_of(rows)
            cells |= {name: cells[found] for found, name in spellings.items()}
            yield cells | {"_batch": heir.id, "_seq": heir.seq, "_line": line}

    def extend(target: Path, source: Path, draft: Path) -> None:
        schema = pq.read_schema(target)
        own = (rows.filter(pc.invert(passes(rows))) for rows in parquet.chunks(target))
        added = (parquet.conform(schema, cells, len(cells["_row_id"])) for cells in inherited(source))
        with pq.ParquetWriter(draft, schema) as writer:
            for piece in own, added:
                for rows in filter(len, piece):
                    writer.write_table(rows)

    if len(lines):
        _inherit_derived(table, dropped, heir, extend)
    with table.work.folder(layout.batch(heir.id), copy=True) as folder:
        extend(layout.raw(heir.id), layout.raw(dropped.id), folder / "raw.parquet")
        versions.write_unchanged(
            db,
            f"""SELECT coalesce(heir, stored_seq) AS stored_seq,
                    coalesce(heirs.line, own.stored_line) AS stored_line, own.line
                FROM {unchanged} AS own
                LEFT JOIN heirs ON stored_seq = {dropped.seq} AND heirs.stored_line = own.stored_line
                WHERE heir IS DISTINCT FROM {heir.seq}""",
            folder,
        )
        heir.but(rows_unchanged=heir.rows_unchanged - len(lines), corrects=True).write(folder / "batch.json")


def _inherit_derived(
    table: Table, dropped: Batch, heir: Batch, extend: Callable[[Path, Path, Path], None]
) -> None:
    """What the dropped batch had not reached, the next run does afresh for the heir."""
    derived, scoring = table.layout.derived, table.scoring(heir.id)
    if not derived.scored(dropped.id).exists():
        table.work.remove(derived.scored(heir.id))
    elif scoring:
        with table.work.folder(derived.scored(heir.id), copy=True) as folder:
            for name in (f"{file}.parquet" for file in shapes.SCORED_FILES if file != "findings"):
                extend(derived.scored(heir.id) / name, derived.scored(dropped.id) / name, folder / name)
            _inherit_findings(derived.scored(dropped.id), heir, folder)
            rows, flagged = (parquet.count_rows(folder / f"{file}.parquet") for file in ("scores", "flagged"))
            scoring.but(rows=rows, flagged=flagged, replaces_rows=True).write(folder / "scoring.json")
    if not derived.typed(dropped.id).exists():
        table.work.remove(derived.typed(heir.id))
    elif derived.typed(heir.id).exists():
        with table.work.file(derived.typed(heir.id)) as draft:
            extend(derived.typed(heir.id), derived.typed(dropped.id), draft)


def _inherit_findings(source: Path, heir: Batch, folder: Path) -> None:
    """Those of which the heir's folder now has a row, with the earlier rows that they rest on."""
    files = {name: f"{name}.parquet" for name in ("findings", "members")}
    own = {name: parquet.read(folder / file) for name, file in files.items()}
    lacking = own["members"].filter(
        pc.invert(pc.is_in(own["members"]["_finding"], own["findings"]["_finding"]))
    )
    for name, file in files.items():
        lines = parquet.read(source / file)
        lines = lines.filter(pc.is_in(lines["_finding"], lacking["_finding"]))
        lines = lines.filter(lines["_is_earlier"]) if name == "members" else lines
        moved = (
            parquet.columns_of(lines)
            | {"_seq": heir.seq}
            | ({"_batch": heir.id} if name == "findings" else {})
        )
        parquet.write(
            folder / file, pa.concat_tables([own[name], parquet.conform(own[name].schema, moved, len(lines))])
        )
