"""A query on the user's own DuckDB file."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from anollm_pipeline.errors import UserError
from anollm_pipeline.project import SourceSettings
from anollm_pipeline.redaction import raise_unchained
from anollm_pipeline.sources.databases import unfit
from anollm_pipeline.sources.databases.reader import Since
from anollm_pipeline.store import sql

# Parquet would round these or keep their bytes, so they travel as the text that the database shows.
WIDE_INTEGERS = {"HUGEINT", "UHUGEINT"}
_AS_TEXT = WIDE_INTEGERS | {"INTERVAL", "BIGNUM", "BIT", "TIME WITH TIME ZONE"}
_KEY_TYPES = {
    r"U?(TINY|SMALL)INT|U?INTEGER|BIGINT": "integer",
    r"DECIMAL\(.*\)|UBIGINT|U?HUGEINT": "decimal",
    "DOUBLE": "double",
    "FLOAT": "real",
    "BLOB": "binary",
    "UUID": "uuid",
    "DATE": "date",
    r"TIMESTAMP(_\w+)?": "timestamp",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
}


class DuckDBReader:
    def __init__(self, relation: duckdb.DuckDBPyRelation, database: str) -> None:
        self._relation, self.database = relation, database
        self.columns, self.types = relation.columns, list(map(str, relation.types))

    def key_types(self) -> list[str | None]:
        return [
            next((_KEY_TYPES[p] for p in _KEY_TYPES if re.fullmatch(p, kind)), None) for kind in self.types
        ]

    def open_transactions(self) -> list[str]:
        return []  # a reader is admitted only while there is no writer

    def write(self, path: Path, since: Since | None = None, limit: int | None = None) -> None:
        cells = (
            f"{unfit.marked_in_sql(f'#{number}', kind)}{'::VARCHAR' * (kind in _AS_TEXT)} AS {sql.name(name)}"
            for number, (name, kind) in enumerate(zip(self.columns, self.types, strict=True), 1)
        )
        rows = self._relation.filter(since.condition(f"#{since.position + 1}")) if since else self._relation
        (rows.limit(limit) if limit else rows).project(", ".join(cells)).write_parquet(str(path))


@contextmanager
def open_file(
    settings: SourceSettings, query: str, name: str, root: Path, scratch: Path
) -> Iterator[DuckDBReader]:
    file = root / Path(settings.database or "").expanduser()
    try:
        connection = duckdb.connect(file, read_only=True, config={"temp_directory": str(scratch)})
    except duckdb.Error:
        fault = f"{name} failed, since {file.name} cannot be opened."
        raise_unchained(
            UserError(f"{fault} It must be a DuckDB file, and no program may hold it for writing.")
        )
    with connection:
        connection.execute(f"SET file_search_path = {sql.text(f'{root},{file.parent}')}")
        time_limit = threading.Timer(settings.timeout_seconds, connection.interrupt)
        time_limit.start()
        try:
            if (relation := connection.sql(query)) is None:
                raise UserError(f"{name} is wrong. It must be a SELECT.")
            yield DuckDBReader(relation, settings.database or "")
        except duckdb.InterruptException:
            raise UserError(
                f"{name} took over {settings.timeout_seconds:g} seconds. Mend it, or raise timeout_seconds."
            ) from None
        except duckdb.Error as error:
            from anollm_pipeline.database.failures import of_statement  # SQLAlchemy comes with it

            fault = f"{name} could not be read. The database {file.name} {of_statement(error, query)}"
            raise_unchained(UserError(fault))
        finally:
            time_limit.cancel()
