"""What the published tables should hold, as queries on the warehouse. It comes in parts, each with a version."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish.keys import Key
from anollm_pipeline.store import sql
from anollm_pipeline.store.layout import EMPTY
from anollm_pipeline.store.records import digest
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

VERDICTS_IN_A_PART = 1000
_CHUNK_ROWS = 100_000
_REPLACES = "+"  # ends the version of a batch that replaces rows of older ones


class Part(NamedTuple):
    kind: Literal["scores", "findings", "verdicts"]
    name: str  # a batch, or the first sequence number of some verdicts


def replaced_rows(version: str) -> bool:
    return version.endswith(_REPLACES)


class Content:
    def __init__(self, table: Table, keys: list[Key], db: sql.Connection) -> None:
        self._layout, self.db = table.layout, db
        order = {batch.id: batch.seq for batch in table.batches()}
        scorings = sorted(table.scorings(), key=lambda scoring: order[scoring.batch])
        self.batches = [scoring.batch for scoring in scorings]  # oldest first
        self._replacing = [scoring.batch for scoring in scorings if scoring.replaces_rows]
        self._key_names = ", ".join(sql.name(key.name) for key in keys)
        self.versions = {
            Part("scores", s.batch): digest(s.event, s.scored_at, s.rows) + _REPLACES * s.replaces_rows
            for s in scorings
        }
        findings = Views(table.layout, self._replacing).findings
        db.execute(f"""
            SET TimeZone = 'UTC';
            CREATE TABLE members AS {findings.members()};
            CREATE TABLE findings AS {findings.findings("members")};
            CREATE TABLE finding_rows AS
            SELECT _finding, _row_id, state AS _state, findings_batch AS _batch, _seq, members._batch AS _row_batch
            FROM members JOIN (SELECT _finding, _batch AS findings_batch FROM findings) USING (_finding);
            CREATE TABLE verdicts AS
            SELECT * EXCLUDE (seen_reason), (sequence - sequence % {VERDICTS_IN_A_PART})::VARCHAR AS part
            FROM {findings.log}
        """)
        self._add_versions()

    def _add_versions(self) -> None:
        """A finding's state follows from verdicts on any batch, so its version is a hash of what it holds."""
        hashed = self.db.sql("""
            SELECT kind, part, sum(line)::VARCHAR FROM (
                SELECT 'findings' AS kind, _batch AS part, hash(findings) AS line FROM findings
                UNION ALL SELECT 'findings', _batch, hash(finding_rows) FROM finding_rows
                UNION ALL SELECT 'verdicts', part, hash(sequence, reviewed_at) FROM verdicts
            ) GROUP BY ALL
        """)
        self.versions |= {Part(kind, name): version for kind, name, version in hashed.fetchall()}

    def scores(self, batches: list[str]) -> str:
        """These batches' rows, but for those that a later one replaces."""
        return self._unreplaced(self._files(batches, "scores"), batches)

    def corrections(self, batch: str) -> str | None:
        """Its rows of which an older batch has a version."""
        if batch not in self._replacing:
            return None
        return f"FROM ({self.scores([batch])}) SEMI JOIN {self._files([batch], 'repeats')} USING (_row_id)"

    def withdrawn(self, batch: str) -> str:
        """The ids of older rows that it ends, and has no new version of."""
        listed = self._unreplaced(self._files([batch], "repeats"), [batch])
        return f"SELECT _row_id FROM ({listed}) ANTI JOIN {self._files([batch], 'scores')} USING (_row_id)"

    def findings(self, batches: list[str]) -> str:
        return f"FROM findings WHERE _batch IN {_listed(batches)}"

    def finding_rows(self, batches: list[str]) -> str:
        own = f"FROM finding_rows WHERE _batch IN {_listed(batches)}"
        holders = [batch for (batch,) in self.db.sql(f"SELECT DISTINCT _row_batch {own}").fetchall()]
        keys = f"SELECT {self._key_names}, _row_id, _seq FROM {self._files(holders, 'flagged')}"
        return f"FROM ({own}) JOIN ({keys}) USING (_row_id, _seq)"

    def verdicts(self, part: str) -> str:
        return f"FROM verdicts WHERE part = {sql.text(part)}"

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
        for chunk in self.db.sql(query).to_arrow_reader(_CHUNK_ROWS):
            if wrong := [key for key in keys.values() if chunk[key.name].null_count]:
                raise UserError(
                    f'The key "{wrong[0].name}" has a value that is no {wrong[0].kind}. Give it the type '
                    '"text" in publish.key_types.'
                )
            yield chunk

    def _unreplaced(self, rows: str, batches: list[str]) -> str:
        later = set(self.batches[min(map(self.batches.index, batches), default=len(self.batches)) + 1 :])
        if not (replacing := [batch for batch in self._replacing if batch in later]):
            return f"FROM {rows}"
        return f"""
            SELECT mine.* FROM {rows} AS mine ANTI JOIN {self._files(replacing, "repeats")} AS later
                ON later._row_id = mine._row_id AND later._seq > mine._seq"""

    def _files(self, batches: list[str], name: str) -> str:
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


def _listed(texts: list[str]) -> str:
    return f"({', '.join(map(sql.text, texts)) or 'NULL'})"
