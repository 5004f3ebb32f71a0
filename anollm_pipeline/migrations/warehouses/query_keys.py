"""The hashes by which a query's rows are known. Format 2 left those of format 1 as they were."""

import duckdb

from anollm_pipeline.sources.known_keys import HashingZone
from anollm_pipeline.store import parquet, sql
from anollm_pipeline.store.layout import QUERY_KEYS
from anollm_pipeline.store.table import Table


def upgrade(table: Table) -> None:
    """Format 1 has no hash of the counted cells alone, and spelled times in the machine's zone without saying so."""
    files = sorted(table.layout.batch("").glob(f"*/{QUERY_KEYS}"))
    if not files:
        return
    with duckdb.connect() as db:
        if not (path := HashingZone.path(table)).exists():
            table.save(HashingZone(name=sql.value(db, "SELECT current_setting('TimeZone')")), path)
        for file in files:
            if "counted" not in parquet.column_names(file):
                with table.work.file(file) as draft:
                    columns = "key, cells, NULL::UBIGINT AS counted, seq"
                    sql.write(db, f"SELECT {columns} FROM {sql.parquet([file])}", draft)
