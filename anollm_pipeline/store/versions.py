"""Which rows a new batch shares with the stored ones. A row that has not changed is not stored again.

Its batch lists where the stored copy lies instead, so the whole content of each file stays known.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.store import headers, sql
from anollm_pipeline.store.layout import REMOVED, UNCHANGED
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

# With no key, fewer rows in common are no sign of a file that was sent again: they may be real duplicates.
_LEAST_RESENT = 10

# Given queries of new rows and of stored ones, a query of the `_line` and the stored `content` of those that are equal.
type Respelled = Callable[[str, str], str | None]


class Matched(NamedTuple):
    rows: int
    corrects: bool  # whether any row is a new version of an earlier one


class StoredRows:
    """The identities and hashes of one source's stored rows, for the length of one intake."""

    def __init__(self, table: Table, db: sql.Connection, name: str) -> None:
        self._table, self._db, self._name = table, db, name
        self._roles, self._ignored = headers.table_roles(table), headers.ignored(table)
        self._loaded: set[str] | None = None  # the batches in the DuckDB table `name`
        self._met: set[str] | None = None  # the same, for the table of their numbers
        self._typed, self._calls = table.typing() is not None, 0

    def match(self, batch: Batch, raw: Path, stored: list[Batch], respelled: Respelled) -> Matched:
        """Fill the table `matches` with the rows in `raw` that are stored already, in any spelling.

        Those not marked `unchanged` differ only in columns that the table does not have.
        """
        db, layout = self._db, self._table.layout
        earlier = [other for other in stored if other.seq < batch.seq]
        if not any(other.rows for other in earlier):
            return Matched(0, corrects=False)
        keyed = bool(self._table.settings.key)
        column = "_row_id" if keyed else "content"
        arrived = self._hashed([raw], batch.columns)
        shares_rows = self._may_match(batch, arrived, stored, column)
        namesakes = [other for other in earlier if other.file == batch.file][-1:]
        if not (shares_rows or (namesakes and not keyed)):
            return Matched(0, corrects=False)
        everything = self._everything(stored)
        db.execute(f"CREATE OR REPLACE TABLE arrived AS {arrived}")
        if not keyed:
            self._respell(respelled, *self._unmatched(everything, batch, namesakes))
        db.execute(f"""
            CREATE OR REPLACE TABLE current AS
            FROM (FROM {everything} WHERE _seq < {batch.seq} AND {column} IN (SELECT {column} FROM arrived))
                AS old
            ANTI JOIN ({Views(layout).removed(earlier)}) AS gone
                ON gone._row_id = old._row_id AND gone._seq > old._seq
            QUALIFY _seq = max(_seq) OVER (PARTITION BY _row_id)
        """)
        if keyed:
            old = "FROM current ANTI JOIN arrived USING (_row_id, content)"
            self._respell(respelled, f"FROM arrived SEMI JOIN ({old}) USING (_row_id)", old)
        db.execute("""
            CREATE OR REPLACE TABLE matches AS
            SELECT _row_id, arrived._line AS line, current._seq AS stored_seq, current._line AS stored_line,
                current._cells AS stored_cells, arrived.extra = current.extra AS unchanged
            FROM arrived JOIN current USING (_row_id, content)
        """)
        if not keyed:
            self._match_resent(earlier)
        elif later := [other for other in stored if other.seq > batch.seq and other.rows_unchanged]:
            self._match_outdated(later)
        corrected = "current SEMI JOIN arrived USING (_row_id) ANTI JOIN (FROM matches WHERE unchanged) USING (_row_id)"
        rows, corrections = (
            sql.value(db, f"SELECT count(*) FROM {found}") for found in ("matches", corrected)
        )
        return Matched(rows, corrects=corrections > 0)

    def _respell(self, respelled: Respelled, new: str, old: str) -> None:
        """A row whose values are those of a stored one takes its `content`, and is then matched like any other."""
        if same := respelled(new, old):
            self._db.execute(
                f"UPDATE arrived SET content = same.content FROM ({same}) AS same WHERE arrived._line = same._line"
            )

    def _unmatched(self, everything: str, batch: Batch, namesakes: list[Batch]) -> tuple[str, str]:
        """With no key: the rows whose text is new, and those that the file lacks of the batches that it may repeat."""
        holders = ["SELECT _seq FROM earlier SEMI JOIN arrived USING (content)"]
        for other in namesakes:
            holders.append(f"SELECT {other.seq}")
            if other.rows_unchanged:
                holders.append(
                    f"SELECT stored_seq FROM {sql.parquet([self._table.layout.unchanged(other.id)])}"
                )
        self._db.execute(f"""
            CREATE OR REPLACE TABLE repeated AS
            WITH earlier AS (FROM {everything} WHERE _seq < {batch.seq})
            FROM earlier WHERE _seq IN ({" UNION ALL ".join(holders)})
        """)
        return (
            "FROM arrived ANTI JOIN repeated USING (content)",
            "FROM repeated ANTI JOIN arrived USING (content)",
        )

    def under_other_ids(self, batch: Batch, raw: Path, stored: list[Batch]) -> int:
        """How many rows in `raw` were stored when the table had another key, and so got other ids."""
        others = self._of([other for other in stored if other.key != batch.key])
        if not batch.key or not others:
            return 0
        new = f"({self._hashed([raw], batch.columns)}) ANTI JOIN ({self._of(stored)}) USING (_row_id)"
        return sql.value(self._db, f"SELECT count(*) FROM {new} SEMI JOIN ({others}) USING (content)")

    def _may_match(self, batch: Batch, arrived: str, stored: list[Batch], column: str) -> bool:
        """Most files share no row with the others, which one number for each row can tell."""
        db, met = self._db, f"{self._name}_met"
        new = f"SELECT hash({column}) AS number FROM ({arrived})"
        unmet = self._of([other for other in stored if other.id not in (self._met or ())])
        old = f"SELECT hash({column}) AS number FROM ({unmet})"
        if self._met is None:  # a lone file is compared straight with the Parquet files
            self._met = set()
            return sql.value(db, f"SELECT EXISTS (FROM ({old}) SEMI JOIN ({new}) USING (number))")
        if unmet:
            db.execute(f"CREATE TABLE IF NOT EXISTS {met} (number UBIGINT, seq BIGINT)")
            db.execute(f"INSERT INTO {met} SELECT number, 0 FROM ({old})")
        self._met |= {batch.id, *(other.id for other in stored)}
        own, others = (f"(FROM {met} WHERE seq {test} {batch.seq})" for test in ("=", "<>"))
        return sql.value(
            db,
            f"""INSERT INTO {met} SELECT number, {batch.seq} FROM ({new});
            SELECT EXISTS (FROM {others} SEMI JOIN {own} USING (number))""",
        )

    def _match_resent(self, earlier: list[Batch]) -> None:
        """With no key an id holds the file's name, so a file that comes under a new name is known by its rows.

        Only rows that occur once are evidence: in a table of few values, any two files share most of theirs.
        """
        sizes = ", ".join(f"({batch.seq}, {batch.rows})" for batch in earlier)
        self._db.execute(f"""
            INSERT INTO matches
            WITH evidence AS (
                SELECT _seq, count(*) AS shared, sum(count(*)) OVER () AS total
                FROM (SELECT content, min(_seq) AS _seq FROM current GROUP BY content HAVING count(*) = 1)
                SEMI JOIN (SELECT content FROM arrived GROUP BY content HAVING count(*) = 1) USING (content)
                GROUP BY _seq
            ), resent AS (
                SELECT _seq FROM evidence JOIN (VALUES {sizes}) AS sizes(_seq, size) USING (_seq)
                WHERE total >= {_LEAST_RESENT} AND (2 * shared > size OR (
                    shared >= {_LEAST_RESENT} AND 2 * total > (SELECT count(*) FROM arrived)))
            ), old AS (
                SELECT *, row_number() OVER (PARTITION BY content ORDER BY _seq, _line) AS copy
                FROM current SEMI JOIN resent USING (_seq) ANTI JOIN matches USING (_row_id)
            ), fresh AS (
                SELECT *, row_number() OVER (PARTITION BY content ORDER BY _line) AS copy
                FROM arrived ANTI JOIN matches USING (_row_id)
            )
            SELECT fresh._row_id, fresh._line, old._seq, old._line, old._cells, true
            FROM fresh JOIN old USING (content, copy)
        """)

    def _match_outdated(self, later: list[Batch]) -> None:
        """A batch that was held comes late. It must not replace a row that a newer file has since confirmed."""
        confirmed = sql.parquet(self._table.layout.unchanged(batch.id) for batch in later)
        self._db.execute(f"""
            INSERT INTO matches
            SELECT arrived._row_id, arrived._line, current._seq, current._line, current._cells, true
            FROM arrived JOIN current USING (_row_id) ANTI JOIN matches USING (_row_id)
            SEMI JOIN {confirmed} ON stored_seq = current._seq AND stored_line = current._line
        """)

    def _everything(self, stored: list[Batch]) -> str:
        """One file is matched straight against the Parquet files. For a backlog, those are read once."""
        self._calls += 1
        if self._calls == 1:
            return f"({self._of(stored)})"
        if self._loaded is None or not self._loaded <= {batch.id for batch in stored}:
            self._db.execute(f"CREATE OR REPLACE TABLE {self._name} AS {self._of(stored)}")
        elif query := self._of([batch for batch in stored if batch.id not in self._loaded]):
            self._db.execute(f"INSERT INTO {self._name} {query}")
        self._loaded = {batch.id for batch in stored}
        return self._name

    def _of(self, batches: list[Batch]) -> str:
        alike: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for batch in batches:
            if batch.rows:
                alike[tuple(batch.columns)].append(self._table.layout.raw(batch.id))
        return " UNION ALL ".join(self._hashed(files, list(columns)) for columns, files in alike.items())

    def _hashed(self, files: list[Path], columns: list[str]) -> str:
        """`content` covers the table's columns and `extra` any others, both by the settings as they are now."""
        names = map(fold_name, headers.spelled(columns, self._roles, self._table.settings.files.aliases))
        counted = sorted(pair for pair in zip(names, columns, strict=True) if pair[0] not in self._ignored)
        known = set(map(fold_name, self._roles)) if self._typed else {name for name, _ in counted}

        def hashed(own: bool) -> str:
            return _hash_of_cells([(name, column) for name, column in counted if (name in known) == own])

        return f"""
            SELECT _row_id, _seq, _line, _cells, {hashed(True)} AS content, {hashed(False)} AS extra
            FROM {sql.parquet(files)}"""


def _hash_of_cells(columns: list[tuple[str, str]]) -> str:
    """SQL for a hash of the filled cells, each under a name. It nests by halves, as DuckDB limits the depth."""
    if len(columns) > 1:
        middle = len(columns) // 2
        return f"xor({_hash_of_cells(columns[:middle])}, {_hash_of_cells(columns[middle:])})"
    for name, column in columns:
        cell = sql.name(column)
        return f"if({cell} IS NULL, 0::UBIGINT, hash(xor(hash({cell}), hash({sql.text(name)}))))"
    return "0::UBIGINT"


def write_unchanged(db: sql.Connection, query: str, folder: Path) -> None:
    """Runs of lines take next to no room as differences."""
    options = "PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 1, COMPRESSION zstd"
    columns = ", ".join(f"{name}::BIGINT AS {name}" for name in ("stored_seq", "stored_line", "line"))
    sql.write(db, f"SELECT {columns} FROM ({query}) ORDER BY line", folder / UNCHANGED, options)


def count_rewritten(table: Table, previous: Batch, db: sql.Connection) -> int:
    """With no key: the rows that a file lacks though it repeats most of its `previous` version, and brings others.

    Those at its ends may have rolled off, unless a new row has their line. It needs the tables of `StoredRows.match`.
    """
    layout = table.layout
    raw = sql.parquet([layout.raw(previous.id)])
    listed = f"SELECT _seq AS stored_seq, _line AS stored_line, _line AS line FROM {raw}"
    if previous.rows_unchanged:
        listed += f" UNION ALL FROM {sql.parquet([layout.unchanged(previous.id)])}"
    return sql.value(
        db,
        f"""
        WITH before AS (
            SELECT listed.line, matches.line IS NOT NULL AS kept FROM ({listed}) AS listed
            LEFT JOIN matches USING (stored_seq, stored_line)
        ), fresh AS (SELECT _line FROM arrived ANTI JOIN matches USING (_row_id))
        SELECT count(*)
        FROM before, (SELECT min(line) AS first, max(line) AS last, count(*) AS shared FROM before WHERE kept)
        WHERE NOT kept AND 2 * shared > (SELECT count(*) FROM before) AND EXISTS (FROM fresh)
            AND (line BETWEEN first AND last OR line IN (FROM fresh))""",
    )


def note_removed(table: Table, batch: Batch, folder: Path, previous: Batch, db: sql.Connection) -> Batch:
    """List in `folder` the rows that were deleted from the file since its `previous` version.

    A file that has only grown can lack nothing but a line that had been cut short.
    """
    grown = batch.extends == previous.id
    if not previous.in_raw or not (grown or batch.source == "normal"):
        return batch
    layout = table.layout
    stored = [other for other in table.stored(batch.source) if other.seq < batch.seq]
    if not any(other.rows for other in stored):
        return batch
    every = f"(SELECT _row_id, _seq, _line FROM {sql.parquet(layout.raw(other.id) for other in stored)})"
    db.execute(f"""
        CREATE OR REPLACE TABLE listed AS {_content(batch, folder, every)};
        CREATE OR REPLACE TABLE was_listed AS
        SELECT *, _row_id IN (SELECT _row_id FROM listed) AS kept
        FROM ({_content(previous, layout.batch(previous.id), every)})
    """)
    [(kept, total, gained)] = db.sql(
        "SELECT count(*) FILTER (kept), count(*), (SELECT count(*) FROM listed) > count(*) FILTER (kept) "
        "FROM was_listed"
    ).fetchall()
    if not grown and (not kept or (gained and 2 * kept < total)):  # another export under the same name
        return batch
    db.execute("CREATE OR REPLACE TABLE removed AS SELECT _row_id FROM was_listed WHERE NOT kept")
    others = {other.file: other for other in stored if other.file != batch.file}  # each in its newest version
    if kept < total and others and not grown:  # a row that was moved to another file is still there
        contents = " UNION ALL ".join(_content(b, layout.batch(b.id), every) for b in others.values())
        db.execute(f"DELETE FROM removed WHERE _row_id IN (SELECT _row_id FROM ({contents}))")
    if count := sql.value(db, "SELECT count(*) FROM removed"):
        sql.write(db, "FROM removed", folder / REMOVED)
    return batch.but(rows_removed=count)


def _content(batch: Batch, folder: Path, every: str) -> str:
    """All the rows of a batch's file, with the batch that stores each."""
    own = f"SELECT _row_id, _seq, _line AS line FROM {sql.parquet([folder / 'raw.parquet'])}"
    if not batch.rows_unchanged:
        return own
    return f"""{own} UNION ALL SELECT _row_id, _seq, line FROM {sql.parquet([folder / UNCHANGED])}
        JOIN {every} ON _seq = stored_seq AND _line = stored_line"""
