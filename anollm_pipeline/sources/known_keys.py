"""Which of a query's rows are new or changed. Each batch keeps hashes of the keys and cells that it took."""

from pathlib import Path

import duckdb

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.sources.databases.duckdb_file import WIDE_INTEGERS
from anollm_pipeline.sources.protocol import Delivery
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.layout import QUERY_KEYS
from anollm_pipeline.store.records import Record, Source, digest, next_seq
from anollm_pipeline.store.table import Table

_PLAIN = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"  # hashes do not shrink


class _Zone(Record, frozen=True):
    name: str


def new_rows(
    table: Table, source: Source, result: Path, types: list[str], db: sql.Connection
) -> Delivery | None:
    """The rows of `result` whose key is new or has other cells. Its files are written beside that one."""
    batches, everything = table.batches(), sql.parquet([result])
    if not db.sql(f"FROM {everything} LIMIT 1").fetchall():
        return None
    db = db.cursor().execute(f"SET SESSION TimeZone = {sql.text(_hashing_zone(table))}")
    seq, rows, keys = next_seq(batches), result, result.with_name(QUERY_KEYS)
    key, cells, counted = _hashes(table, db.sql(f"FROM {everything}").columns, types)
    hashed = f"SELECT {key} AS key, {cells} AS cells, {counted} AS counted, {seq} AS seq FROM {everything}"
    sql.write(db, hashed, keys, _PLAIN)
    files = [table.layout.batch(batch.id) / QUERY_KEYS for batch in batches if batch.source == source]
    if known := [file for file in files if file.exists()]:
        fetched, rows = keys.rename(keys.with_name("fetched.parquet")), result.with_name("changed.parquet")
        sql.write(db, _changed(fetched, known), keys, _PLAIN)
        if not db.sql(f"FROM {sql.parquet([keys])} LIMIT 1").fetchall():
            return None
        theirs = f"{key} IN (SELECT key FROM {sql.parquet([keys])})"
        sql.write(db, f"FROM {everything} WHERE {theirs} ORDER BY file_row_number", rows)
    rows = rows.rename(rows.with_name(f"{source}_query.parquet"))
    return Delivery(rows, rows.stat().st_size, digest(seq), keys)  # rows that change back are news again


def _hashes(table: Table, columns: list[str], types: list[str]) -> tuple[str, str, str]:
    """SQL for the hashes of a row's key, of all its cells, and of those that are not ignored.

    The second is all that format 1 stored, and still holds when other columns come to be ignored.
    """
    texts = {name: _spelled(name, kind) for name, kind in zip(columns, types, strict=True)}
    spelled = headers.spelled(columns, table.settings.key, table.settings.files.aliases)
    key = [columns[spelled.index(name)] for name in match_names(table.settings.key, spelled).values()]
    ignored = headers.ignored(table)
    counted = [name for name, ours in zip(columns, spelled, strict=True) if fold_name(ours) not in ignored]

    def hashed(names: list[str]) -> str:
        return f"md5_number_lower([{', '.join(texts[name] for name in names)}]::VARCHAR)"

    return hashed(key), hashed(sorted(columns)), hashed(sorted(counted))


def _changed(fetched: Path, known: list[Path]) -> str:
    """Summing over a key's rows means that a repeated or missing key is rejected once, and not every night."""
    new = sql.parquet([fetched])
    old = f"(FROM {sql.parquet(known, by_name=True)} UNION ALL BY NAME SELECT NULL::UBIGINT AS counted)"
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


def _hashing_zone(table: Table) -> str:
    """A TIMESTAMPTZ is hashed as text, so in one zone for good: this machine's, in which format 1 hashed it."""
    path = table.layout.path / "query_zone.json"
    if not (zone := _Zone.read(path)):
        with duckdb.connect() as fresh:
            zone = _Zone(name=fresh.sql("SELECT current_setting('TimeZone')").fetchall()[0][0])
        table.save(zone, path)
    return zone.name


def _spelled(column: str, kind: str) -> str:
    """Format 1 hashed a HUGEINT as a DOUBLE, which can stay so as far as it is exact."""
    cell = sql.name(column)
    return (
        f"if(abs({cell}::DOUBLE) < 2 ^ 53, {cell}::DOUBLE::VARCHAR, {cell})"
        if kind in WIDE_INTEGERS
        else f"{cell}::VARCHAR"
    )
