"""A query on the user's own DuckDB file as a source. A run takes only the keys that are new or changed."""

from pathlib import Path

import duckdb

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.layout import QUERY_KEYS
from anollm_pipeline.store.records import Record, Source
from anollm_pipeline.store.table import Table

# Parquet would round these or keep their bytes, so they travel as the text that the database shows.
_WHOLE = {"HUGEINT", "UHUGEINT"}
_AS_TEXT = _WHOLE | {"INTERVAL", "BIGNUM", "BIT", "TIME WITH TIME ZONE"}


class _Zone(Record, frozen=True):
    name: str


def query_of(table: Table, source: Source) -> str | None:
    return getattr(table.settings.source, f"{source}_query")


def changed_rows(table: Table, source: Source, seq: int, folder: Path, db: sql.Connection) -> Path | None:
    """Write those rows and their `QUERY_KEYS` into `folder`. Returns the rows' file, or None if there are none."""
    if not (query := query_of(table, source)):
        return None
    folder.mkdir()
    result, rows, keys = folder / "result.parquet", folder / f"{source}_query.parquet", folder / QUERY_KEYS
    types = _run(table, f"{source}_query", query, result)
    columns = db.sql(f"FROM {sql.parquet([result])}").columns
    texts = {name: _spelled(name, kind) for name, kind in zip(columns, types, strict=True)}
    db = db.cursor().execute(f"SET SESSION TimeZone = {sql.text(_hashing_zone(table))}")
    spelled = headers.spelled(columns, table.settings.key, table.settings.files.aliases)
    found = match_names(table.settings.key, spelled)
    if missing := [name for name in table.settings.key if name not in found]:
        raise UserError(f'The {source}_query of {table.name} does not select the key "{missing[0]}".')
    key = _hash([texts[columns[spelled.index(name)]] for name in found.values()])
    files = [table.layout.batch(batch.id) / QUERY_KEYS for batch in table.batches() if batch.source == source]
    known = [file for file in files if file.exists()]
    ignored = headers.ignored(table)
    counted = [name for name, ours in zip(columns, spelled, strict=True) if fold_name(ours) not in ignored]
    every, some = (_hash([texts[name] for name in sorted(names)]) for names in (columns, counted))
    # The hash of all cells, which is all that format 1 stored, still holds when other columns are ignored.
    unchanged = f"""ANTI JOIN (
        SELECT key, arg_max(cells, seq) AS cells, arg_max(counted, seq) AS counted
        FROM (FROM {sql.parquet(known, by_name=True)} UNION ALL BY NAME SELECT NULL::VARCHAR AS counted) GROUP BY key
    ) taken ON new.key = taken.key AND (new.cells = taken.cells OR new.counted = taken.counted)"""
    # Summing over a key's rows means that a repeated or missing key is rejected once, and not every night.
    db.sql(f"""
        SELECT *, {seq} AS seq FROM (
            SELECT {key} AS key, sum({every})::VARCHAR AS cells, sum({some})::VARCHAR AS counted
            FROM {sql.parquet([result])} GROUP BY 1
        ) new {unchanged if known else ""}
    """).write_parquet(str(keys))
    if not db.sql(f"FROM {sql.parquet([keys])} LIMIT 1").fetchall():
        return None
    db.sql(f"""
        SELECT * FROM {sql.parquet([result])}
        WHERE {key} IN (SELECT key FROM {sql.parquet([keys])}) ORDER BY ALL
    """).write_parquet(str(rows))
    return rows


def _run(table: Table, setting: str, query: str, result: Path) -> list[str]:
    """Write the query's rows, and return the types that their columns have in the database."""
    database = table.project.root / Path(table.settings.source.database or "").expanduser()
    try:
        connection = duckdb.connect(database, read_only=True, config={"temp_directory": str(result.parent)})
    except duckdb.Error as error:
        raise UserError(
            f"The database of {table.name} cannot be opened. It must exist, and no program may hold it for "
            f"writing. {error}"
        ) from None
    with connection:
        connection.execute(f"SET file_search_path = {sql.text(f'{table.project.root},{database.parent}')}")
        try:
            relation = connection.sql(query)
        except duckdb.Error as error:
            raise UserError(f"The {setting} of {table.name} is wrong. {error}") from None
        types = list(map(str, relation.types))
        cells = (
            f"#{number}{'::VARCHAR' * (kind in _AS_TEXT)} AS {sql.name(name)}"
            for number, (name, kind) in enumerate(zip(relation.columns, types, strict=True), 1)
        )
        try:
            relation.project(", ".join(cells)).write_parquet(str(result))
        except (duckdb.DataError, duckdb.InvalidInputException) as error:  # whose messages quote cells
            raise UserError(
                f"The {setting} of {table.name} failed on a row with a {type(error).__name__}. Run it in "
                f"{database.name} to see which."
            ) from None
    return types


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
        if kind in _WHOLE
        else f"{cell}::VARCHAR"
    )


def _hash(texts: list[str]) -> str:
    return f"md5_number_lower([{', '.join(texts)}]::VARCHAR)"
