"""Withdraws the rows that were deleted from a database, by a batch that has no rows and lists theirs."""

from pathlib import Path

import pyarrow as pa

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_file
from anollm_pipeline.pipeline.intake.raw import raw_shape
from anollm_pipeline.pipeline.intake.row_ids import RowNamer
from anollm_pipeline.sources import known_keys
from anollm_pipeline.sources.existing_keys import Keys
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.layout import REMOVED
from anollm_pipeline.store.records import KEYS_QUERY, SOURCES, Batch, Record, Source, digest, next_seq, now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


class _Unlisted(Record, frozen=True):
    seqs: list[int]  # of the batches whose rows the keys lacked as they came


def withdraw_deleted(table: Table, keys: Keys, new: list[Batch], db: sql.Connection) -> list[Batch]:
    """Returns a batch for each source whose query once brought a row that is not among `keys`.

    `new` are the batches that have just been taken in.
    """
    stored, key = table.stored(), list(table.settings.key)
    queried = [batch for batch in stored if batch.from_query and batch.rows and batch.key in (None, key)]
    if not queried:
        return []
    existing = _write_row_ids(table, keys.path)
    current = " UNION ALL ".join(_current(table, source) for source in {batch.source for batch in queried})
    db.execute(f"""
        CREATE OR REPLACE TABLE queried AS
        SELECT *, _row_id IN (FROM {sql.parquet([existing])}) AS kept FROM ({current})
        WHERE list_contains({[batch.seq for batch in queried]}, _seq)
    """)
    _check_new_rows(table, new, db)
    [(kept, missing)] = db.sql(
        "SELECT count(*) FILTER (kept), count(*) FILTER (NOT kept) FROM queried"
    ).fetchall()
    if not missing:
        return []
    db.execute(
        f"CREATE OR REPLACE TABLE deleted AS FROM queried WHERE NOT kept AND {_not_aged(table, queried)}"
    )
    counts = dict(db.sql("SELECT _source, count(*) FROM deleted GROUP BY ALL").fetchall())
    if (deleted := sum(counts.values())) > kept:
        raise UserError(
            f"The {KEYS_QUERY} of {table.name} lacks {deleted:,} of {kept + deleted:,} stored rows, so none was "
            "withdrawn. It must give the key of every row, as the other queries write it. If the rows are "
            "gone for good, drop their batches."
        )
    return [_store(table, source, counts[source], keys, db) for source in SOURCES if source in counts]


def _check_new_rows(table: Table, new: list[Batch], db: sql.Connection) -> None:
    """Rows that a query has just brought exist, so keys that lack most of them are wrong, in later runs too."""
    path = table.layout.path / "unlisted.json"
    earlier = _Unlisted.read(path)
    seqs = [batch.seq for batch in new] + (earlier.seqs if earlier else [])
    unlisted = db.sql(f"""
        SELECT _seq FROM queried WHERE list_contains({seqs}::BIGINT[], _seq)
        GROUP BY _seq HAVING count(*) FILTER (NOT kept) > count(*) FILTER (kept)
    """).fetchall()
    if not unlisted:
        path.unlink(missing_ok=True)
        return
    table.save(_Unlisted(seqs=[seq for (seq,) in unlisted]), path)
    batch = next(batch for batch in table.stored() if (batch.seq,) in unlisted)
    raise UserError(
        f"The {KEYS_QUERY} of {table.name} lacks most of the rows that the {batch.file} had just brought, so "
        "none was withdrawn. It must give the key of every row, as the other queries write it. If the rows are "
        f"gone for good: anollm drop {table.name} {batch.id}"
    )


def _write_row_ids(table: Table, keys: Path) -> Path:
    """The keys are read and named as a batch's rows are."""
    content, key, path = read_file(keys), table.settings.key, keys.with_name("row_ids.parquet")
    columns = headers.spelled(content.columns, key, table.settings.files.aliases)
    with sql.reader() as db, parquet.writer(path, {"_row_id": "VARCHAR"}) as ids:
        for chunk in content.chunks:
            cells = pa.Table.from_batches([chunk.rows]).rename_columns(columns)
            named, _, _ = RowNamer(db, KEYS_QUERY, list(match_names(key, columns).values())).name(cells)
            ids.write_table(parquet.table({"_row_id": "VARCHAR"}, {"_row_id": named}, len(cells)))
    return path


def _current(table: Table, source: Source) -> str:
    """The newest version of each of a source's rows that has not been withdrawn."""
    batches = table.stored(source)
    raw = sql.parquet((table.layout.raw(batch.id) for batch in batches), by_name=True)
    return f"""
        FROM (SELECT _row_id, _source, max(_seq) AS _seq FROM {raw} GROUP BY ALL) AS own
        ANTI JOIN ({Views(table.layout).removed(batches)}) AS gone
            ON gone._row_id = own._row_id AND gone._seq > own._seq"""


def _not_aged(table: Table, batches: list[Batch]) -> str:
    """A condition. A row that is older than all that remain was archived, as from a rolling export."""
    typed = [file for batch in batches if (file := table.layout.derived.typed(batch.id)).exists()]
    if not (typed and (time := headers.time_column(table))):
        return "true"
    times = f"""queried JOIN (SELECT _row_id, _seq, {sql.name(time)} AS time FROM {sql.parquet(typed)})
        USING (_row_id, _seq)"""
    return f"_row_id NOT IN (SELECT _row_id FROM {times} WHERE time < (SELECT min(time) FROM {times} WHERE kept))"


def _store(table: Table, source: Source, rows: int, keys: Keys, db: sql.Connection) -> Batch:
    seq, last = next_seq(table.batches()), [batch for batch in table.stored(source) if batch.from_query][-1]
    batch = Batch(
        id=f"keys-query-{digest(source, seq)[:10]}",
        seq=seq,
        source=source,
        file=KEYS_QUERY,
        digest=digest(seq),
        size=0,
        arrived_at=now(),
        in_raw=True,
        columns=last.columns,
        key=list(table.settings.key),
        rows_removed=rows,
        corrects=False,
    )
    with table.work.folder(table.layout.batch(batch.id)) as folder:
        parquet.write_empty(folder / "raw.parquet", raw_shape(batch.columns))
        parquet.write_empty(folder / "rejects.parquet", shapes.REJECTS)
        sql.write(db, f"SELECT _row_id FROM deleted WHERE _source = {sql.text(source)}", folder / REMOVED)
        known_keys.write_forgotten(table, batch, keys.path, keys.types, folder, db)
        batch.write(folder / "batch.json")
    return batch
