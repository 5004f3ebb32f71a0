"""Which of a query's rows are new or changed. Each batch keeps hashes of the keys and cells that it took."""

import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.sources.databases.duckdb_file import WIDE_INTEGERS
from anollm_pipeline.sources.protocol import Delivery
from anollm_pipeline.store import hashes, headers, sql
from anollm_pipeline.store.layout import QUERY_KEYS
from anollm_pipeline.store.records import Batch, Record, Source, digest, next_seq
from anollm_pipeline.store.table import Table

_PLAIN = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"  # hashes do not shrink


class HashingZone(Record, frozen=True):
    """A TIMESTAMPTZ is hashed as text, so in one zone for good."""

    name: str = "UTC"

    @staticmethod
    def path(table: Table) -> Path:
        return table.layout.path / "query_zone.json"


class _Hashes(NamedTuple):
    """SQL for each of a row's hashes."""

    key: str
    cells: str  # ignored ones too, so it still holds when columns come to be ignored
    counted: str  # of those that are not ignored

    def of(self, file: Path, seq: int) -> str:
        columns = ", ".join(f"{expression} AS {name}" for name, expression in self._asdict().items())
        return f"SELECT {columns}, {seq} AS seq FROM {sql.parquet([file])}"


def new_rows(
    table: Table, source: Source, result: Path, types: list[str], db: sql.Connection
) -> Delivery | None:
    """The rows of `result` whose key is new or has other cells. Its files are written beside that one."""
    everything, keys = sql.parquet([result]), result.with_name(QUERY_KEYS)
    if not db.sql(f"FROM {everything} LIMIT 1").fetchall():
        return None
    zone = HashingZone.read(HashingZone.path(table)) or HashingZone()
    db = db.cursor().execute(f"SET SESSION TimeZone = {sql.text(zone.name)}")
    columns = db.sql(f"FROM {everything}").columns
    hashed, seq = _hashes(table, columns, types), next_seq(table.batches())
    rows = result.with_name(f"{source}_query.parquet")
    if earlier := [batch for batch in table.batches() if batch.source == source]:
        sql.write(db, hashed.of(result, seq), keys, _PLAIN)
        files = (
            table.layout.batch(batch.id) / QUERY_KEYS for batch in earlier if _counts(table, batch, columns)
        )
        if known := [file for file in files if file.exists()]:
            sql.write(db, _changed(keys.rename(keys.with_name("fetched.parquet")), known), keys, _PLAIN)
        if not db.sql(f"FROM {sql.parquet([keys])} LIMIT 1").fetchall():
            return None
        theirs = f"{hashed.key} IN (SELECT key FROM {sql.parquet([keys])})"
        sql.write(db, f"FROM {everything} WHERE {theirs} ORDER BY file_row_number", rows)
        add_keys = partial(copy_keys, result.parent)
    else:
        add_keys = partial(_first_keys, table, result.rename(rows), hashed, seq, db)
    return Delivery(rows, rows.stat().st_size, digest(seq), add_keys)  # rows that change back are news again


def copy_keys(source: Path, target: Path) -> None:
    """From one folder to another, if there are any."""
    if (source / QUERY_KEYS).exists():
        shutil.copyfile(source / QUERY_KEYS, target / QUERY_KEYS)


def _counts(table: Table, batch: Batch, columns: list[str]) -> bool:
    """The rows of a batch that was held for its columns, and never read, must come again once those change."""
    if batch.rows_read or batch.rows_removed or not batch.columns:
        return True
    then, now = (
        headers.spelled(names, [], table.settings.files.aliases) for names in (batch.columns, columns)
    )
    return set(map(fold_name, then)) == set(map(fold_name, now))


def _first_keys(
    table: Table, rows: Path, hashed: _Hashes, seq: int, db: sql.Connection, folder: Path
) -> None:
    """The first batch is the largest. If its `raw` has all the rows, that has hashed them already."""

    def count(file: Path) -> int:
        return sql.value(db, f"SELECT count(*) FROM {sql.parquet([file])}")

    if (
        table.settings.source.url_env
        and (raw := folder / "raw.parquet").exists()
        and count(raw) == count(rows)
    ):
        cells = hashes.as_number("_cells")
        rows, hashed = raw, _Hashes(hashes.as_number("right(_row_id, 16)"), cells, cells)
    sql.write(db, hashed.of(rows, seq), folder / QUERY_KEYS, _PLAIN)


def _hashes(table: Table, columns: list[str], types: list[str]) -> _Hashes:
    """For a server they equal `_row_id` and `_cells`. They are stored, so their formulas cannot change."""
    spelled = headers.spelled(columns, table.settings.key, table.settings.files.aliases)
    ours, ignored = dict(zip(columns, map(fold_name, spelled), strict=True)), headers.ignored(table)
    key = [columns[spelled.index(name)] for name in match_names(table.settings.key, spelled).values()]
    # A column that is added to a team's table must not bring all its rows back.
    own = set(map(fold_name, headers.table_roles(table) if table.typing() else spelled))
    counted = [name for name in columns if ours[name] in own - ignored]
    if table.settings.source.url_env:
        every = [name for name in columns if ours[name] in own]
        cells = (map(sql.name, sorted(names, key=ours.__getitem__)) for names in (every, counted))
        parts = [f"trim({sql.name(name)})" for name in key], *cells
        return _Hashes(*(hashes.as_number(hashes.of_texts(texts)) for texts in parts))
    texts = {name: _spelled(name, kind) for name, kind in zip(columns, types, strict=True)}
    lists = (", ".join(texts[name] for name in names) for names in (key, sorted(columns), sorted(counted)))
    return _Hashes(*(f"md5_number_lower([{each}]::VARCHAR)" for each in lists))


def _changed(fetched: Path, known: list[Path]) -> str:
    """Summing over a key's rows means that a repeated or missing key is rejected once, and not every night."""
    new, old = sql.parquet([fetched]), sql.parquet(known)
    sums = "sum(cells::HUGEINT) AS cells, sum(counted::HUGEINT) AS counted"
    return f"""
        WITH taken AS (
            SELECT key, arg_max(cells, seq) AS cells, arg_max(counted, seq) AS counted
            FROM (SELECT key, seq, {sums} FROM {old} WHERE key IN (SELECT key FROM {new}) GROUP BY key, seq)
            GROUP BY key
        )
        FROM {new} WHERE key IN (
            SELECT key FROM (SELECT key, {sums} FROM {new} GROUP BY key) AS now LEFT JOIN taken USING (key)
            WHERE (now.cells = taken.cells OR now.counted = taken.counted) IS NOT TRUE
        )"""


def _spelled(column: str, kind: str) -> str:
    """A HUGEINT is hashed as a DOUBLE as far as that is exact."""
    cell = sql.name(column)
    return (
        f"if(abs({cell}::DOUBLE) < 2 ^ 53, {cell}::DOUBLE::VARCHAR, {cell})"
        if kind in WIDE_INTEGERS
        else f"{cell}::VARCHAR"
    )
