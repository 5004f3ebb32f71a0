"""Keeps the stored rows in step with the keys that a database lists.

Deleted rows are withdrawn by a batch that has no rows and lists theirs. One that is listed again comes back as a
copy of its last version, since no query need bring it: its stamp may be old, or it may have been paid meanwhile.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_file
from anollm_pipeline.pipeline.intake.raw import raw_shape, rechunked
from anollm_pipeline.pipeline.intake.row_ids import RowNamer
from anollm_pipeline.pipeline.typed.chunks import text_cells
from anollm_pipeline.sources.existing_keys import Keys
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.layout import REMOVED
from anollm_pipeline.store.records import KEYS_QUERY, SOURCES, Batch, Record, Source, digest, next_seq, now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

_FEW_ROWS = 10  # whose deletion is not large by its share alone
_SPREAD_ROWS = 20  # a batch with fewer does not show how widely its times are spread


class _Unlisted(Record, frozen=True):
    seqs: list[int]  # of the batches whose rows the keys lacked as they came


def follow_keys(table: Table, keys: Keys, new: list[Batch], db: sql.Connection) -> Iterator[Batch]:
    """Yields the batches that bring rows back, and then those that withdraw rows.

    `new` are the batches that have just been taken in.
    """
    stored, key = table.stored(), list(table.settings.key)
    queried = [batch for batch in stored if batch.from_query and batch.rows and batch.key == key]
    if not queried:
        return
    existing = _write_row_ids(table, keys.path)
    newest = " UNION ALL ".join(_newest(table, source) for source in {batch.source for batch in queried})
    db.execute(f"""
        CREATE OR REPLACE TABLE queried AS
        SELECT *, _row_id IN (FROM {sql.parquet([existing])}) AS kept FROM ({newest})
        WHERE list_contains({[batch.seq for batch in queried]}, _seq)
    """)
    _check_new_rows(table, new, db)
    for source in _sources_of("queried WHERE kept AND withdrawn", db):
        yield _bring_back(table, source, db)
    [(kept, missing, withdrawn)] = db.sql("""
        SELECT count(*) FILTER (kept), count(*) FILTER (NOT kept AND NOT withdrawn),
            count(*) FILTER (NOT kept AND withdrawn)
        FROM queried
    """).fetchall()
    deleted = missing and _list_deleted(table, queried, db)
    keys.are_complete = not (withdrawn or deleted)
    if deleted:
        _check_share(table, deleted, kept)
        for source in _sources_of("deleted", db):
            yield _withdraw(table, source, db)


def _sources_of(rows: str, db: sql.Connection) -> list[Source]:
    found = db.sql(f"SELECT DISTINCT _source FROM {rows}").fetchall()
    return [source for source in SOURCES if (source,) in found]


def _check_share(table: Table, deleted: int, kept: int) -> None:
    """A table that is being reloaded, or a replica that lags, looks like one from which many rows were deleted."""
    share = deleted / (deleted + kept)
    if share > table.settings.source.max_deleted and deleted > min(_FEW_ROWS, kept):
        raise UserError(
            f"The {KEYS_QUERY} of {table.name} lacks {deleted:,} of {kept + deleted:,} stored rows, so their "
            "withdrawal is held. If the table is being reloaded, the next run goes on by itself. If they are "
            f"gone for good, set max_deleted = {-(-100 * deleted // (deleted + kept)) / 100:g} under "
            f"[tables.{table.name}.source] for one run."
        )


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


def _newest(table: Table, source: Source) -> str:
    """The newest version of each of a source's rows, and whether it has been withdrawn since."""
    batches = table.stored(source)
    raw = sql.parquet((table.layout.raw(batch.id) for batch in batches), by_name=True)
    gone = f"SELECT _row_id, max(_seq) AS _seq FROM ({Views(table.layout).removed(batches)}) GROUP BY ALL"
    return f"""
        SELECT own.*, coalesce(gone._seq > own._seq, false) AS withdrawn
        FROM (SELECT _row_id, _source, max(_seq) AS _seq FROM {raw} GROUP BY ALL) AS own
        LEFT JOIN ({gone}) AS gone USING (_row_id)"""


def _list_deleted(table: Table, batches: list[Batch], db: sql.Connection) -> int:
    """Fill the table `deleted`, and count its rows."""
    typed = [file for batch in batches if (file := table.layout.derived.typed(batch.id)).exists()]
    rows = "FROM queried WHERE NOT kept AND NOT withdrawn"
    if typed and (time := headers.time_column(table)):
        rows += f" AND _row_id NOT IN ({_archived(typed, time)})"
    db.execute(f"CREATE OR REPLACE TABLE deleted AS {rows}")
    return sql.value(db, "SELECT count(*) FROM deleted")


def _archived(typed: list[Path], time: str) -> str:
    """The rows that are older than all that remain, as a database that keeps only recent rows leaves them.

    A date says nothing of a row's age if it is mistyped. It is taken to be so if, when it came, it already lay
    further back than the database keeps rows, and far outside the spread of its own batch.
    """
    return f"""
        WITH times AS (
            FROM queried JOIN (SELECT _row_id, _seq, epoch({sql.name(time)}) AS time FROM {sql.parquet(typed)})
                USING (_row_id, _seq)
        ), arrivals AS (
            SELECT _seq, max(median(time)) OVER (ORDER BY _seq) AS present,
                if(count(time) < {_SPREAD_ROWS}, 0, quantile(time, 0.75) - quantile(time, 0.25)) AS spread
            FROM times GROUP BY _seq
        ), believed AS (
            FROM times JOIN arrivals USING (_seq)
            WHERE present - time <= greatest(
                4 * spread, (SELECT quantile(time, 0.9) - quantile(time, 0.1) FROM times WHERE kept))
        )
        SELECT _row_id FROM believed WHERE time < (SELECT min(time) FROM believed WHERE kept)"""


def _withdraw(table: Table, source: Source, db: sql.Connection) -> Batch:
    ids = f"SELECT _row_id FROM deleted WHERE _source = {sql.text(source)}"
    rows = sql.value(db, f"SELECT count(*) FROM ({ids})")
    batch = _blank(table, source, KEYS_QUERY).but(rows_removed=rows, corrects=False)
    with _storing(table, batch) as folder:
        parquet.write_empty(folder / "raw.parquet", raw_shape(batch.columns))
        sql.write(db, ids, folder / REMOVED)
    return batch


def _bring_back(table: Table, source: Source, db: sql.Connection) -> Batch:
    back = f"FROM queried WHERE kept AND withdrawn AND _source = {sql.text(source)}"
    counts = dict(db.sql(f"SELECT _seq, count(*) {back} GROUP BY _seq").fetchall())
    batch = _blank(table, source, f"{source}_query").but(rows_read=sum(counts.values()))
    shape, aliases = raw_shape(batch.columns), table.settings.files.aliases

    def copies() -> Iterator[pa.Table]:
        line = 1
        for old in (old for old in table.stored(source) if old.seq in counts):
            wanted = f"SEMI JOIN ({back}) USING (_row_id, _seq) ORDER BY _line"
            for chunk in db.sql(f"FROM {sql.parquet([table.layout.raw(old.id)])} {wanted}").to_arrow_reader():
                rows = pa.table(chunk)
                cells = parquet.columns_of(text_cells(rows, batch.columns, aliases))
                own = {"_batch": batch.id, "_seq": batch.seq, "_line": line + np.arange(len(rows))}
                yield parquet.table(shape, parquet.columns_of(rows) | cells | own, len(rows))
                line += len(rows)

    with _storing(table, batch) as folder, parquet.writer(folder / "raw.parquet", shape) as raw:
        for rows in rechunked(copies(), len(batch.columns)):
            raw.write_table(rows)
    return batch


def _blank(table: Table, source: Source, file: str) -> Batch:
    seq, last = next_seq(table.batches()), [batch for batch in table.stored(source) if batch.from_query][-1]
    return Batch(
        id=f"{file.replace('_', '-')}-{digest(source, seq)[:10]}",
        seq=seq,
        source=source,
        file=file,
        digest=digest(seq),
        size=0,
        arrived_at=now(),
        in_raw=True,
        columns=last.columns,
        aliased=last.aliased,
        key=list(table.settings.key),
    )


@contextmanager
def _storing(table: Table, batch: Batch) -> Iterator[Path]:
    with table.work.folder(table.layout.batch(batch.id)) as folder:
        yield folder
        parquet.write_empty(folder / "rejects.parquet", shapes.REJECTS)
        batch.write(folder / "batch.json")
