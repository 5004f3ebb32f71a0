"""Tells which rows hold the values of a stored row in another spelling, as after a save in another program.

`90000.50` is `90000.5`, and a date is the timestamp of its midnight. Cells are read as typing reads them, each in
its own file's notation.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import headers, parquet, shapes, sql
from anollm_pipeline.store.records import Batch, Typing
from anollm_pipeline.store.table import Table

_PROBED_ROWS = 200


def respelled(table: Table, batch: Batch, folder: Path, db: sql.Connection, new: str, old: str) -> str | None:
    """A query of the `_line` of each such row in `new`, and the `content` of the row in `old` that it equals.

    Both are queries of rows whose text differs. `folder` is the new batch's.
    """
    if not (typing := table.typing()):
        return None
    listed = {fold_name(name) for name, role in table.settings.columns.items() if role != "ignore"}
    if (listed - set(map(fold_name, chunks.stored_schema(typing).columns))) & set(
        map(fold_name, batch.columns)
    ):
        return None  # a column that was listed since has no type yet, and its cells are news
    db.execute(f"CREATE OR REPLACE TABLE new_rows AS {new}; CREATE OR REPLACE TABLE old_rows AS {old}")
    if not sql.value(db, "SELECT EXISTS (FROM new_rows) AND EXISTS (FROM old_rows)"):
        return None
    keyed = bool(table.settings.key)
    same = f"""
        SELECT _line, min(content) AS content FROM new_values AS new
        JOIN (SELECT * EXCLUDE (_line) FROM old_values) AS old USING (value{", _row_id" * keyed})
        WHERE new.signs = old.signs OR '' IN (new.signs, old.signs) GROUP BY _line"""
    values = _Values(table, typing, db)
    try:
        values.of_stored()
        # Most files with no key that keep their name are new throughout, which a few of their rows show.
        if not keyed and sql.value(db, "SELECT count(*) FROM new_rows") > _PROBED_ROWS:
            values.of_new(batch, folder, f"(FROM new_rows ORDER BY content LIMIT {_PROBED_ROWS})")
            if not sql.value(db, f"SELECT EXISTS ({same})"):
                return None
        values.of_new(batch, folder, "new_rows")
    except UserError:  # a file that cannot be typed, and will be held for it
        return None
    return same


class _Values:
    """Makes tables with a hash of each row's values, and the currency signs beside its numbers."""

    def __init__(self, table: Table, typing: Typing, db: sql.Connection) -> None:
        self._table, self._typing, self._db = table, typing, db
        ignored, columns = headers.ignored(table), chunks.stored_schema(typing).columns
        self._columns = {name: column for name, column in columns.items() if fold_name(name) not in ignored}

    def of_new(self, batch: Batch, folder: Path, rows: str) -> None:
        self._db.execute(f"CREATE OR REPLACE TABLE new_values AS {self._of_raw(batch, folder, rows)}")

    def of_stored(self) -> None:
        layout, db = self._table.layout, self._db
        holders = {seq for (seq,) in db.sql("SELECT DISTINCT _seq FROM old_rows").fetchall()}
        batches = [batch for batch in self._table.stored() if batch.seq in holders]
        typed = [batch for batch in batches if layout.derived.typed(batch.id).exists()]
        shape = "_row_id VARCHAR, _line BIGINT, value UBIGINT, signs VARCHAR, content UBIGINT"
        db.execute(f"CREATE OR REPLACE TABLE old_values ({shape})")
        for columns in {tuple(batch.columns) for batch in typed}:
            alike = [batch for batch in typed if tuple(batch.columns) == columns]
            values, raw = (
                sql.parquet(path(b.id) for b in alike) for path in (layout.derived.typed, layout.raw)
            )
            self._add_old(self._hashed(values, raw, alike[0], "old_rows"))
        for batch in (batch for batch in batches if batch not in typed):  # it came in this very run
            self._add_old(self._of_raw(batch, layout.batch(batch.id), "old_rows"))

    def _add_old(self, values: str) -> None:
        self._db.execute(f"""
            INSERT INTO old_values
            SELECT _row_id, _line, value, signs, content FROM ({values}) JOIN old_rows USING (_row_id, _seq, _line)
        """)

    def _of_raw(self, batch: Batch, folder: Path, rows: str) -> str:
        """The rows are typed into a scratch table, a chunk at a time."""
        db, typing, aliases = self._db, self._typing, self._table.settings.files.aliases
        lines = db.sql(f"SELECT _line FROM {rows} WHERE _seq = {batch.seq}").to_arrow_table()["_line"]
        notation = chunks.notation_in(folder, chunks.converting_schema(typing), aliases)
        db.register("chunk", parquet.table(chunks.user_shape(typing) | shapes.TYPED, {}, 0))
        db.execute("CREATE OR REPLACE TABLE typed_rows AS FROM chunk")
        for raw in parquet.chunks(folder / "raw.parquet"):
            if len(raw := raw.filter(pc.is_in(raw["_line"], lines.cast(pa.int64())))):
                db.register("chunk", chunks.to_stored(raw, typing, notation, aliases))
                db.execute("INSERT INTO typed_rows FROM chunk")
        return self._hashed("typed_rows", sql.parquet([folder / "raw.parquet"]), batch, rows)

    def _hashed(self, typed: str, raw: str, batch: Batch, rows: str) -> str:
        """`batch` has the columns of `raw`."""
        spelled = headers.spelled(batch.columns, self._columns, self._table.settings.files.aliases)
        numbers = [
            sql.name(header)
            for header, name in zip(batch.columns, spelled, strict=True)
            if name in self._columns and self._columns[name].sql_type == "DOUBLE"
        ]
        signs = (
            rf"""regexp_replace(concat('', {", ".join(numbers) or "''"}), '[^\p{{Sc}}\p{{L}}%]', '', 'g')"""
        )
        values = ", ".join([*map(self._value, self._columns), "_unreadable"])
        chosen = f"SEMI JOIN {rows} USING (_seq, _line)"
        return f"""
            FROM (SELECT _row_id, _seq, _line, hash(row({values})::VARCHAR) AS value FROM {typed} {chosen})
            JOIN (SELECT _seq, _line, {signs} AS signs FROM {raw} {chosen}) USING (_seq, _line)"""

    def _value(self, name: str) -> str:
        """Words are stored as they were written. A code may gain `.0`, and true may become 1."""
        column, cell = self._columns[name], sql.name(name)
        if column.sql_type != "VARCHAR" or name == self._typing.label:
            return cell
        text = rf"regexp_replace(nullif(trim({cell}), ''), '^(-?\d+)\.0$', '\1')"
        return f"coalesce(try_cast({text} AS BOOLEAN)::VARCHAR, {text})" if column.boolean else text
