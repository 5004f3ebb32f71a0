"""Brings the published tables into line with the warehouse, by writing only the parts whose versions differ."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from anollm_pipeline.pipeline.publish import bulk
from anollm_pipeline.pipeline.publish.content import (
    CHUNK_ROWS,
    VERDICTS_IN_A_PART,
    Content,
    Part,
    awaited,
    replaced_rows,
)
from anollm_pipeline.pipeline.publish.findings import FindingChanges
from anollm_pipeline.pipeline.publish.tables import Tables


class Written(NamedTuple):
    transactions: int = 0
    scores: int = 0
    findings: int = 0
    verdicts: int = 0


def plan(wanted: dict[Part, str], published: dict[Part, str], batches: list[str]) -> list[list[Part]]:
    """The parts to write or remove in each transaction: one for each batch that is to be written, oldest first.

    Verdicts go with the first. A batch that has gone passes rows to others, so then all go in one.
    """
    changed = sorted(part for part in wanted | published if wanted.get(part) != published.get(part))
    scored = {part.name for part in changed if part.kind == "scores"}
    groups: dict[str, list[Part]] = {batch: [] for batch in batches if batch in scored}
    if not groups or len(groups) < len(scored):
        return [changed] if changed else []
    first = next(iter(groups.values()))
    for part in changed:
        (groups[part.name] if part.kind == "scores" else first).append(part)
    return list(groups.values())


class Writer:
    def __init__(self, connection: sa.Connection, tables: Tables, content: Content) -> None:
        self._connection, self._tables, self._content = connection, tables, content
        lines = connection.execute(tables.published.select())
        self._published = {Part(kind, name): version for kind, name, version in lines}

    def catch_up(self, at_once: bool = False) -> Written:
        """`at_once` is for tables that were just emptied, whose readers keep the old rows until the commit."""
        versions = self._content.versions
        if not (transactions := plan(versions, self._published, self._content.batches)):
            return Written()
        remaining = [part for parts in transactions for part in parts]
        self._content.check_keys([b for b in self._content.batches if Part("scores", b) in remaining])
        if at_once:
            transactions = [remaining]
        findings, counts = self._compare_findings(remaining), []
        # Rows that a later batch replaces are left out, so they must come back if it is dropped unwritten.
        self._record({p: awaited(versions[p]) for p in remaining[len(transactions[0]) :]})
        for parts in transactions:
            self._record({part: versions.get(part) for part in parts})
            remaining = remaining[len(parts) :]
            scores = self._scores([part.name for part in parts if part.kind == "scores"])
            found = self._findings(findings, later=[part.name for part in remaining])
            verdicts = self._verdicts([part.name for part in parts if part.kind == "verdicts"])
            self._connection.commit()
            counts.append((1, scores, found, verdicts))
        return Written(*map(sum, zip(*counts, strict=True)))

    def _record(self, versions: dict[Part, str | None]) -> None:
        """None removes a part's line."""
        table = self._tables.published
        lines = [{"kind": part.kind, "part": part.name, "version": v} for part, v in versions.items()]
        if lines:
            bulk.delete(
                self._connection, table, pa.Table.from_pylist(lines).drop_columns("version").to_batches()
            )
        if kept := [line for line in lines if line["version"]]:
            self._connection.execute(table.insert(), kept)

    def _compare_findings(self, changed: list[Part]) -> FindingChanges:
        changes, columns = FindingChanges(self._content), self._tables.findings.c
        all_new = all(part.kind == "scores" and part not in self._published for part in changed)
        if all_new:
            changes.compare_new([part.name for part in changed])
        else:
            self._fetch("published", sa.select(columns._finding, columns._batch, columns._version))
            changes.compare_all("published")
        return changes

    def _scores(self, batches: list[str]) -> int:
        table, content = self._tables.scores, self._content
        old = {b: version for b in batches if (version := self._published.get(Part("scores", b)))}
        uncovering = [b for b in old if replaced_rows(old[b]) and b not in content.batches]
        if uncovering:
            self._fetch("uncovered", sa.select(table.c._row_id).where(table.c._batch.in_(uncovering)))
        self._delete_batches(old)
        written = 0
        for batch in (batch for batch in content.batches if batch in batches):
            if corrections := content.corrections(batch):
                self._delete(table, corrections, table.primary_key)
                self._delete(table, content.withdrawn(batch), [table.c._row_id])
            written += self._insert(table, content.scores([batch]))
        if uncovering:
            written += self._restore([batch for batch in content.batches if batch not in batches])
        return written

    def _restore(self, batches: list[str]) -> int:
        """Bring back the rows of these batches that a dropped one had corrected, or withdrawn."""
        table, content = self._tables.scores, self._content
        written = self._insert(table, f"FROM ({content.scores(batches)}) SEMI JOIN uncovered USING (_row_id)")
        # A row that was withdrawn, or whose correction was never written, shows only in its batch's count.
        counts = sa.select(table.c._batch, sa.func.count()).group_by(table.c._batch)
        found = dict(self._connection.execute(counts).all())
        wanted = content.db.sql(f"SELECT _batch, count(*) FROM ({content.scores(batches)}) GROUP BY _batch")
        short = [batch for batch, rows in wanted.fetchall() if found.get(batch) != rows]
        self._delete_batches(short)
        return written + self._insert(table, content.scores(short))

    def _findings(self, changes: FindingChanges, later: list[str]) -> int:
        tables, taken = self._tables, changes.take(later)
        for table in (tables.findings, tables.finding_rows):
            self._delete(table, taken, [table.c._finding])
        self._insert(tables.finding_rows, changes.rows())
        return self._insert(tables.findings, changes.findings())

    def _verdicts(self, parts: list[str]) -> int:
        table, written = self._tables.verdicts, 0
        for part in parts:
            own = table.c.sequence.between(int(part), int(part) + VERDICTS_IN_A_PART - 1)
            self._connection.execute(table.delete().where(own))
            written += self._insert(table, self._content.verdicts(part))
        return written

    def _fetch(self, name: str, query: sa.Select) -> None:
        """Copy published columns of text into a new DuckDB table."""
        db, names = self._content.db, query.selected_columns.keys()
        db.execute(f"CREATE TABLE {name} ({', '.join(f'{column} VARCHAR' for column in names)})")
        for rows in self._connection.execute(query.execution_options(yield_per=CHUNK_ROWS)).partitions():
            db.from_arrow(pa.table(list(zip(*rows, strict=True)), names=names)).insert_into(name)

    def _insert(self, table: sa.Table, query: str) -> int:
        return bulk.insert(self._connection, table, self._content.read(query, table.c))

    def _delete(self, table: sa.Table, query: str, columns: Iterable[sa.Column]) -> None:
        bulk.delete(self._connection, table, self._content.read(query, columns))

    def _delete_batches(self, batches: Iterable[str]) -> None:
        table = self._tables.scores
        for batch in batches:
            self._connection.execute(table.delete().where(table.c._batch == batch))
