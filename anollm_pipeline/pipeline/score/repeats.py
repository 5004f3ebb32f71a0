"""Finds the rows that replace a row of an older batch. Doing so once spares each query of `scores` a sort."""

from collections import Counter
from pathlib import Path

from anollm_pipeline.store import parquet, shapes, sql
from anollm_pipeline.store.records import Batch
from anollm_pipeline.store.table import Table


def _may_repeat(table: Table, batches: list[Batch]) -> bool:
    """Intake has told whether each corrects an older batch. It could not for one that was then held."""
    return any(batch.corrects or table.layout.derived.scored(batch.id).exists() for batch in batches)


class Repeats:
    """For the incoming batches from `since` on, the ids that an older one has too."""

    def __init__(self, table: Table, since: int, db: sql.Connection) -> None:
        self._db, self._layout = db, table.layout
        batches = [batch for batch in table.stored("incoming") if batch.rows]
        self._raw = {batch.id: table.layout.raw(batch.id) for batch in batches}
        if not table.settings.key:  # ids then hold the file's name, so only namesakes can share any
            names = Counter(batch.file for batch in batches)
            shared = {batch.file for batch in batches if batch.seq >= since and names[batch.file] > 1}
            batches = [batch for batch in batches if batch.file in shared]
        self.found: set[int] = set()
        if len(batches) < 2 or not _may_repeat(table, [batch for batch in batches if batch.seq >= since]):
            return
        new = sql.parquet(self._raw[batch.id] for batch in batches if batch.seq >= since)
        every = sql.parquet(self._raw[batch.id] for batch in batches)
        db.execute(f"""
            CREATE TABLE repeats AS
            SELECT _row_id, _seq, _cells FROM (SELECT _row_id, _seq, _cells FROM {new}) JOIN (
                SELECT _row_id, min(_seq) AS oldest FROM (SELECT _row_id, _seq FROM {every})
                SEMI JOIN (SELECT _row_id FROM {new}) USING (_row_id)
                GROUP BY _row_id HAVING count(*) > 1
            ) USING (_row_id) WHERE _seq > oldest ORDER BY _seq
        """)
        self.found = {seq for (seq,) in db.sql("SELECT DISTINCT _seq FROM repeats").fetchall()}

    def write(self, batch: Batch, path: Path) -> None:
        queries = [f"FROM repeats WHERE _seq = {batch.seq}"] if batch.seq in self.found else []
        if batch.rows_removed:  # a line that had been cut short, in a file that has grown since
            removed = sql.parquet([self._layout.removed(batch.id)])
            queries.append(f"SELECT _row_id, {batch.seq}::BIGINT AS _seq FROM {removed}")
        if queries:
            first = f"SELECT NULL::VARCHAR AS _row_id, {batch.seq}::BIGINT AS _seq, NULL::VARCHAR AS _cells"
            self._db.sql(" UNION ALL BY NAME ".join([first, *queries])).write_parquet(str(path))
        else:
            parquet.write(path, parquet.table(shapes.REPEATS, {"_seq": batch.seq}, 1))
