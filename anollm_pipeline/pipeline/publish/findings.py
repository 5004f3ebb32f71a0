"""Which published findings are out of date. A state is not stored, and may follow from a verdict on any batch."""

from dataclasses import replace

from anollm_pipeline.pipeline.publish.content import Content
from anollm_pipeline.store import sql


class FindingChanges:
    """Each `compare` fills the DuckDB table `changes` with the findings to write or remove, and their batches."""

    def __init__(self, content: Content) -> None:
        self._content, self._db, self._views = content, content.db, content.views

    def compare_new(self, batches: list[str]) -> bool:
        """For when nothing has changed but that these batches are new. It looks only at the findings that they
        make or correct, and returns False if that would not do.
        """
        members, repeats = self._views.every("members"), self._content.files(batches, "repeats")
        self._db.execute(f"""
            CREATE TABLE touched AS
            SELECT _finding, min(_batch) AS _batch FROM (
                SELECT _finding, _batch FROM {self._content.files(batches, "members")} UNION ALL
                SELECT _finding, _batch FROM ({members}) SEMI JOIN {repeats} USING (_row_id)
            ) GROUP BY _finding;
            CREATE TABLE divided AS {replace(self._views.findings, stored=members, log="entries").divided()}
        """)
        if sql.value(self._db, "SELECT count(*) FROM touched SEMI JOIN divided USING (_finding)"):
            return False
        needed = "(SELECT _finding FROM touched UNION ALL FROM divided)"
        self._work_out(f"FROM ({self._views.findings.stored}) SEMI JOIN {needed} USING (_finding)")
        self._db.execute("""
            CREATE TABLE changes AS
            SELECT _finding, coalesce(findings._batch, touched._batch) AS _batch
            FROM touched LEFT JOIN findings USING (_finding)
        """)
        return True

    def compare_all(self, published: str) -> None:
        """With the `_finding`, `_batch` and `_version` of each one in the DuckDB table `published`."""
        self._work_out(self._views.findings.stored)
        self._db.execute(f"""
            CREATE TABLE changes AS
            SELECT _finding, coalesce(findings._batch, old._batch) AS _batch
            FROM findings FULL JOIN {published} AS old USING (_finding)
            WHERE findings._version IS DISTINCT FROM old._version
        """)

    def _work_out(self, stored: str) -> None:
        views = replace(self._views.findings, stored=stored, log="entries")
        self._db.execute(f"""
            CREATE TABLE members AS {views.members()};
            CREATE TABLE findings AS
            SELECT found.*, hash(found, own_rows)::VARCHAR AS _version FROM ({views.findings("members")}) AS found
            JOIN (SELECT _finding, sum(hash(_row_id, _seq, state)) AS own_rows FROM members GROUP BY _finding)
                USING (_finding)
        """)

    def take(self, later: list[str]) -> str:
        """The changes for one transaction: all that are left, but for those of the batches that come `later`."""
        self._db.execute(
            "CREATE OR REPLACE TABLE taken AS FROM changes WHERE NOT list_contains(?::VARCHAR[], _batch)",
            [later],
        )
        self._db.execute("DELETE FROM changes WHERE _finding IN (SELECT _finding FROM taken)")
        return "FROM taken"

    def findings(self) -> str:
        """Of those that were last taken, the ones that still exist."""
        return "FROM findings SEMI JOIN taken USING (_finding)"

    def rows(self) -> str:
        own = "FROM members SEMI JOIN taken USING (_finding)"
        holders = [batch for (batch,) in self._db.sql(f"SELECT DISTINCT _batch {own}").fetchall()]
        return f"""
            FROM (SELECT _finding, _row_id, _seq, state AS _state {own})
            JOIN ({self._content.keys_of_flagged(holders)}) USING (_row_id, _seq)"""
