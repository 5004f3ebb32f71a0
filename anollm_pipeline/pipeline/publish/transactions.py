"""Brings the published tables into line with the warehouse, by writing only the parts whose versions differ."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from anollm_pipeline.pipeline.publish import bulk
from anollm_pipeline.pipeline.publish.content import VERDICTS_IN_A_PART, Content, Part, replaced_rows
from anollm_pipeline.pipeline.publish.tables import Tables

_CHUNK_ROWS = 100_000


class Written(NamedTuple):
    transactions: int = 0
    scores: int = 0
    findings: int = 0
    verdicts: int = 0


def plan(wanted: dict[Part, str], published: dict[Part, str], batches: list[str]) -> list[list[Part]]:
    """The parts to write or remove in each transaction: one for each batch that is to be written, oldest first.

    What changed besides goes with the first. A batch that has gone passes rows to others, so then all go in one.
    """
    changed = sorted(part for part in wanted | published if wanted.get(part) != published.get(part))
    scored = {part.name for part in changed if part.kind == "scores"}
    groups: dict[str, list[Part]] = {batch: [] for batch in batches if batch in scored}
    if not groups or len(groups) < len(scored):
        return [changed] if changed else []
    first = next(iter(groups.values()))
    for part in changed:
        groups.get(part.name, first).append(part)
    return list(groups.values())


class Writer:
    def __init__(self, connection: sa.Connection, tables: Tables, content: Content) -> None:
        self._connection, self._tables, self._content = connection, tables, content
        lines = connection.execute(tables.published.select())
        self._published = {Part(kind, name): version for kind, name, version in lines}

    def catch_up(self) -> Written:
        counts = []
        for parts in plan(self._content.versions, self._published, self._content.batches):
            self._record(parts)
            scores, findings, verdicts = (
                [part.name for part in parts if part.kind == kind]
                for kind in ("scores", "findings", "verdicts")
            )
            counts.append((1, self._scores(scores), self._findings(findings), self._verdicts(verdicts)))
            self._connection.commit()
        return Written(*map(sum, zip(*counts, strict=True)))

    def _record(self, parts: list[Part]) -> None:
        """First, so that a session that was cut off in its commit has ended before any row is touched."""
        table, versions = self._tables.published, self._content.versions
        old = [{"kind": part.kind, "part": part.name} for part in parts if part in self._published]
        bulk.delete(self._connection, table, pa.Table.from_pylist(old).to_batches())
        if new := [{"kind": p.kind, "part": p.name, "version": versions[p]} for p in parts if p in versions]:
            self._connection.execute(table.insert(), new)

    def _scores(self, batches: list[str]) -> int:
        table, content = self._tables.scores, self._content
        old = {b: version for b in batches if (version := self._published.get(Part("scores", b)))}
        uncovering = [b for b in old if replaced_rows(old[b]) and b not in content.batches]
        if uncovering:
            self._list_ids(uncovering)
        self._delete_batches(table, old)
        written = 0
        for batch in (batch for batch in content.batches if batch in batches):
            if corrections := content.corrections(batch):
                self._delete(table, corrections, table.primary_key)
                self._delete(table, content.withdrawn(batch), [table.c._row_id])
            written += self._insert(table, content.scores([batch]))
        if uncovering:
            written += self._restore([batch for batch in content.batches if batch not in batches])
        return written

    def _list_ids(self, batches: list[str]) -> None:
        """Copy the ids of these batches' published rows to the DuckDB table `uncovered`."""
        table, db = self._tables.scores, self._content.db
        db.execute("CREATE TABLE uncovered (_row_id VARCHAR)")
        query = sa.select(table.c._row_id).where(table.c._batch.in_(batches))
        for ids in self._connection.scalars(query.execution_options(yield_per=_CHUNK_ROWS)).partitions():
            db.from_arrow(pa.table({"_row_id": ids})).insert_into("uncovered")

    def _restore(self, batches: list[str]) -> int:
        """Bring back the rows of these batches that a dropped one had corrected, or withdrawn."""
        table, content = self._tables.scores, self._content
        written = self._insert(table, f"FROM ({content.scores(batches)}) SEMI JOIN uncovered USING (_row_id)")
        # A withdrawn row left no id behind. It shows in its batch's count.
        counts = sa.select(table.c._batch, sa.func.count()).group_by(table.c._batch)
        found = dict(self._connection.execute(counts).all())
        wanted = content.db.sql(f"SELECT _batch, count(*) FROM ({content.scores(batches)}) GROUP BY _batch")
        short = [batch for batch, rows in wanted.fetchall() if found.get(batch) != rows]
        self._delete_batches(table, short)
        return written + self._insert(table, content.scores(short))

    def _findings(self, batches: list[str]) -> int:
        if not batches:
            return 0
        tables, findings = self._tables, self._content.findings(batches)
        for table in (tables.findings, tables.finding_rows):
            self._delete_batches(table, [b for b in batches if Part("findings", b) in self._published])
            self._delete(table, findings, [table.c._finding])  # which may have been another batch's
        self._insert(tables.finding_rows, self._content.finding_rows(batches))
        return self._insert(tables.findings, findings)

    def _verdicts(self, parts: list[str]) -> int:
        table, written = self._tables.verdicts, 0
        for part in parts:
            own = table.c.sequence.between(int(part), int(part) + VERDICTS_IN_A_PART - 1)
            self._connection.execute(table.delete().where(own))
            written += self._insert(table, self._content.verdicts(part))
        return written

    def _insert(self, table: sa.Table, query: str) -> int:
        return bulk.insert(self._connection, table, self._content.read(query, table.c))

    def _delete(self, table: sa.Table, query: str, columns: Iterable[sa.Column]) -> None:
        bulk.delete(self._connection, table, self._content.read(query, columns))

    def _delete_batches(self, table: sa.Table, batches: Iterable[str]) -> None:
        for batch in batches:
            self._connection.execute(table.delete().where(table.c._batch == batch))
