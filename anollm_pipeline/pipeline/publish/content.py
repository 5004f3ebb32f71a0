"""What the published tables should hold, as queries on the warehouse. It comes in parts, each with a version."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.keys import Key
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.layout import EMPTY
from anollm_pipeline.store.records import digest
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

VERDICTS_IN_A_PART = 1000
CHUNK_ROWS = 100_000
_PART = f"(sequence - sequence % {VERDICTS_IN_A_PART})::VARCHAR"
_REPLACES = "+"  # ends the version of a batch that replaces rows of older ones


class Part(NamedTuple):
    kind: Literal["scores", "verdicts"]
    name: str  # a batch, or the first sequence number of some verdicts


def awaited(version: str) -> str:
    """The version of a batch that is still to be written, but that those before it have made room for."""
    return "awaited" + _REPLACES * replaced_rows(version)


def replaced_rows(version: str) -> bool:
    return version.endswith(_REPLACES)


class Content:
    """A snapshot, for one publishing under the table's lock."""

    def __init__(self, table: Table, keys: list[Key], db: sql.Connection) -> None:
        self._layout, self._keys, self.db = table.layout, keys, db
        order = {batch.id: batch.seq for batch in table.batches()}
        scorings = sorted(table.scorings(), key=lambda scoring: order[scoring.batch])
        self.batches = [scoring.batch for scoring in scorings]  # oldest first
        self._replacing = [scoring.batch for scoring in scorings if scoring.replaces_rows]
        self._key_names = ", ".join(sql.name(key.name) for key in keys)
        self.versions = {
            Part("scores", s.batch): digest(s.event, s.scored_at, s.rows) + _REPLACES * s.replaces_rows
            for s in scorings
        }
        self.views = Views(table.layout, self._replacing)
        # The log is read once, since a verdict may come at any time.
        db.execute("SET TimeZone = 'UTC'")
        verdict_log.copied(table, db)
        hashed = db.sql(f"SELECT {_PART}, sum(hash(entries))::VARCHAR FROM entries GROUP BY ALL")
        self.versions |= {Part("verdicts", name): version for name, version in hashed.fetchall()}

    def scores(self, batches: list[str]) -> str:
        """These batches' rows, but for those that a later one replaces."""
        return self._unreplaced(self.files(batches, "scores"), batches)

    def corrections(self, batch: str) -> str | None:
        """Its rows of which an older batch has a version."""
        if batch not in self._replacing:
            return None
        return f"FROM ({self.scores([batch])}) SEMI JOIN {self.files([batch], 'repeats')} USING (_row_id)"

    def withdrawn(self, batch: str) -> str:
        """The ids of older rows that it ends, and has no new version of."""
        listed = self._unreplaced(self.files([batch], "repeats"), [batch])
        named = f"({listed}) ANTI JOIN {self.files([batch], 'scores')} USING (_row_id)"
        return f"SELECT _row_id FROM {named} WHERE _row_id IS NOT NULL"

    def keys_of_flagged(self, batches: list[str]) -> str:
        return f"SELECT {self._key_names}, _row_id, _seq FROM {self.files(batches, 'flagged')}"

    def verdicts(self, part: str) -> str:
        return f"FROM entries WHERE NOT _also AND {_PART} = {sql.text(part)}"

    def read(self, query: str, columns: Iterable[sa.Column]) -> Iterator[pa.RecordBatch]:
        """A query's rows as those columns of a published table take them."""
        columns = list(columns)
        keys: dict[str, Key] = {column.name: column.info["key"] for column in columns if column.info}
        cells = (
            f"{keys[c.name].cell if c.name in keys else _cell(c)} AS {sql.name(c.name)}" for c in columns
        )
        # A row from before a change of the key may lack it.
        keyed = " AND ".join(["true", *(f"{sql.name(name)} IS NOT NULL" for name in keys)])
        query = f"SELECT {', '.join(cells)} FROM (FROM ({query}) WHERE {keyed})"
        yield from self.db.sql(query).to_arrow_reader(CHUNK_ROWS)

    def check_keys(self, batches: list[str]) -> None:
        """That each key in these batches can be published exactly."""
        for key in (key for key in self._keys if batches and not key.takes_any_value):
            inexact = f"{sql.name(key.name)} IS NOT NULL AND {key.cell} IS NULL"
            if sql.value(self.db, f"SELECT EXISTS (FROM ({self.scores(batches)}) WHERE {inexact})"):
                raise UserError(key.refusal)

    def _unreplaced(self, rows: str, batches: list[str]) -> str:
        later = set(self.batches[min(map(self.batches.index, batches), default=len(self.batches)) + 1 :])
        if not (replacing := [batch for batch in self._replacing if batch in later]):
            return f"FROM {rows}"
        return f"""
            SELECT mine.* FROM {rows} AS mine ANTI JOIN {self.files(replacing, "repeats")} AS later
                ON later._row_id = mine._row_id AND later._seq > mine._seq"""

    def files(self, batches: list[str], name: str) -> str:
        scored = self._layout.derived.scored
        return sql.parquet(scored(batch) / f"{name}.parquet" for batch in batches or [EMPTY])


def _cell(column: sa.Column) -> str:
    """PostgreSQL has no NUL in text, and MySQL no infinity."""
    name = sql.name(column.name)
    if isinstance(column.type, sa.UnicodeText):
        return f"replace({name}, chr(0), '')"
    if isinstance(column.type, sa.Double):
        return f"if(isfinite({name}), {name}, NULL)"
    return f"make_timestamptz(epoch_us({name}))" if isinstance(column.type, sa.DateTime) else name
