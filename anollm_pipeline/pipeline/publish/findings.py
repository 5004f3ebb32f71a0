"""Which published findings are out of date. A state is not stored, and may follow from a verdict on any batch."""

from dataclasses import replace

from anollm_pipeline.pipeline.publish.content import Content


class FindingChanges:
    """Each `compare` fills the DuckDB table `changes` with the findings to write or remove, and their batches."""

    def __init__(self, content: Content) -> None:
        self._content, self._db = content, content.db
        self._views = replace(content.views.findings, log="entries")

    def compare_new(self, batches: list[str]) -> None:
        """For when nothing has changed but that these batches are new. Only the findings that they make or
        correct can differ.
        """
        repeats = self._content.files(batches, "repeats")
        self._db.execute(f"""
            CREATE TABLE stored AS FROM {self._views.rows};
            CREATE TABLE touched AS
            SELECT _finding FROM {self._content.files(batches, "findings")} UNION
            SELECT _finding FROM ({self._content.views.every("members")}) SEMI JOIN {repeats} USING (_row_id)
        """)
        self._work_out(replace(self._views, rows="stored").only("touched"))
        self._db.execute("""
            CREATE TABLE changes AS
            SELECT _finding, _batch FROM (FROM touched UNION SELECT _finding FROM members)
            LEFT JOIN findings USING (_finding)
        """)

    def compare_all(self, published: str) -> None:
        """With the `_finding`, `_batch` and `_version` of each one in the DuckDB table `published`."""
        self._work_out(self._views.members())
        self._db.execute(f"""
            CREATE TABLE changes AS
            SELECT _finding, coalesce(findings._batch, old._batch) AS _batch
            FROM findings FULL JOIN {published} AS old USING (_finding)
            WHERE findings._version IS DISTINCT FROM old._version
        """)

    def _work_out(self, members: str) -> None:
        self._db.execute(f"""
            CREATE TABLE members AS {members};
            CREATE TABLE findings AS
            SELECT found.*, hash(found, own_rows)::VARCHAR AS _version
            FROM ({self._views.findings("members")}) AS found
            JOIN (
                SELECT _finding, sum(hash(_row_id, _seq, state, _replaced_in)) AS own_rows
                FROM members GROUP BY _finding
            ) USING (_finding)
        """)

    def take(self, later: list[str]) -> str:
        """The changes for one transaction: all that are left, but for those of the batches that come `later`."""
        self._db.execute(
            "CREATE OR REPLACE TABLE taken AS FROM changes WHERE list_contains(?::VARCHAR[], _batch) IS NOT true",
            [later],
        )
        self._db.execute("DELETE FROM changes WHERE _finding IN (SELECT _finding FROM taken)")
        return "FROM taken"

    def findings(self) -> str:
        """Of those that were last taken, the ones that still exist."""
        return "FROM findings SEMI JOIN taken USING (_finding)"

    def rows(self) -> str:
        own = f"FROM members SEMI JOIN ({self.findings()}) USING (_finding) WHERE _replaced_in IS NULL"
        holders = [batch for (batch,) in self._db.sql(f"SELECT DISTINCT _batch {own}").fetchall()]
        return f"""
            FROM (SELECT _finding, _row_id, _seq, state AS _state {own})
            JOIN ({self._content.keys_of_flagged(holders)}) USING (_row_id, _seq)"""
