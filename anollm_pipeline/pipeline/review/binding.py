"""Binds verdicts to what the reviewer saw: a finding's claim on each row, that row's version, and its score."""

from anollm_pipeline.findings import kinds
from anollm_pipeline.store import sql
from anollm_pipeline.store.finding_views import AWAITING, DECIDED, FindingViews, precedents, with_corrections
from anollm_pipeline.store.layout import EMPTY
from anollm_pipeline.store.reach import coverage
from anollm_pipeline.store.shapes import FINDING_PREFIX
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

# Over a finding's members. It changes with its rows and their versions, and not with DuckDB's releases.
CONTENT = "left(md5(bit_xor(md5_number_lower(concat(_claim, _cells, _ended_in)))::VARCHAR), 8)"
CHANGED = "its rows have been corrected or deleted"
GONE = "its finding has been dropped, or has changed in a rescore"
UNKNOWN = "its _batch has no such row"
_REACH = ("_kind", "_newest", "_cause", "_wide_cause", "_low", "_high", "_total", "_parties")
_OF_STANDING = ("standing", '"until"', "ended_at", "ended_by", "covers")


class Binding:
    """Of the verdicts in the table `given`, each with a `number`. It makes the tables `members` and `lines`."""

    def __init__(self, table: Table, db: sql.Connection) -> None:
        scorings = table.scorings()
        self._table, self._db, self._scored = table, db, {scoring.batch for scoring in scorings}
        self.views = Views(table.layout, [scoring.batch for scoring in scorings if scoring.replaces_rows])
        db.execute(f"""
            CREATE TABLE touched AS
            WITH stored AS MATERIALIZED (
                SELECT _finding, _row_id, _batch FROM ({self.views.every("members")}) WHERE NOT _is_earlier
            ), named AS (FROM stored WHERE _finding IN (SELECT coalesce(finding, row_id) FROM given))
            SELECT DISTINCT _finding, _batch FROM stored WHERE _finding IN (
                SELECT _finding FROM named UNION ALL SELECT _finding FROM stored
                WHERE _row_id IN (SELECT row_id FROM given UNION ALL SELECT _row_id FROM named)
            )
        """)
        lines, rows = (
            f"(FROM {self._files(name, 'touched')} SEMI JOIN touched USING (_finding))"
            for name in ("findings", "members")
        )
        self.findings = FindingViews("lines", "all_rows", "entries")
        db.execute(f"""
            CREATE TABLE lines AS SELECT * EXCLUDE (parts, figures) FROM {lines};
            CREATE TABLE all_rows AS {with_corrections(rows, f"({self.views.repeats})")};
            CREATE TABLE entries AS {FindingViews("lines", "all_rows", self.views.findings.log).bearing()};
            CREATE TABLE members AS {self.findings.members()}
        """)

    def refusals(self) -> dict[int, str]:
        """By `number`, why a verdict is on something that is no longer as it was seen."""
        found = self._db.sql(f"""
            SELECT number, '{CHANGED}' FROM given JOIN members ON _finding = row_id
            GROUP BY number HAVING bool_and(state = 'changed')
            UNION ALL
            SELECT number, if(state IS NULL, '{GONE}', '{CHANGED}')
            FROM given LEFT JOIN members ON _finding = finding AND _row_id = row_id
            WHERE finding IS NOT NULL AND coalesce(state, 'changed') = 'changed'
        """).fetchall()
        versioned = (
            f"(FROM given WHERE finding IS NULL AND batch IS NOT NULL AND NOT row_id ^@ '{FINDING_PREFIX}')"
        )
        if sql.value(self._db, f"SELECT count(*) FROM {versioned}"):
            found += self._db.sql(f"""
                SELECT number, if(_cells IS NULL, '{UNKNOWN}', '{CHANGED}') FROM {versioned}
                LEFT JOIN ({self.views.typed()}) ON _row_id = row_id AND _batch = batch
                ANTI JOIN (SELECT _row_id, _cells FROM ({self.views.newest("scores")})) USING (_row_id, _cells)
                WHERE _source IS DISTINCT FROM 'normal'
            """).fetchall()
        return dict(found)

    def bind(self, standing: bool) -> None:
        """Make `bound`, with a line for each row in each finding, and `lasting`. An unknown id has no `_cells`."""
        self._pair()
        self._add_what_was_seen()
        self._reach(standing)

    def _pair(self) -> None:
        """A verdict is on the rows of a finding, or the findings of a row, that await one. With none, on all anew."""
        own = "_finding, _row_id, _batch, _seq, _cells, _claim, _place, _host, priority"
        self._db.execute(f"""
            CREATE TABLE pairs AS
            WITH of_rows AS (
                SELECT given.*, {own}, false AS is_named FROM given
                JOIN members ON _row_id = row_id AND coalesce(finding = _finding, _replaced_in IS NULL)
                WHERE state != 'changed'
                QUALIFY state IN {AWAITING} OR NOT bool_or(state IN {AWAITING}) OVER (PARTITION BY number)
            ), of_findings AS (
                SELECT * EXCLUDE (is_due) FROM (
                    SELECT given.*, {own}, true AS is_named,
                        state IN {AWAITING} OR coalesce(sequence > exported, false) AS is_due
                    FROM given JOIN members ON _finding = row_id WHERE state != 'changed'
                ) QUALIFY is_due OR NOT bool_or(is_due) OVER (PARTITION BY number)
            )
            SELECT *, dense_rank() OVER (ORDER BY number, _seq, if(is_named, _place, 0)) AS entry FROM (
                FROM of_rows UNION ALL FROM of_findings ANTI JOIN of_rows USING (_claim, _cells)
                UNION ALL BY NAME FROM given ANTI JOIN (FROM of_rows UNION ALL FROM of_findings) USING (number)
            )
        """)

    def _add_what_was_seen(self) -> None:
        own = "_row_id, _batch, _seq, _cells"
        scores = f"{own}, _model, anomaly_score, anomaly_reason, anomaly_flag"
        versions = (
            f"SELECT {scores} FROM {self._files('flagged', 'pairs')} SEMI JOIN pairs USING (_row_id, _seq)"
        )
        alone = "(SELECT row_id AS _row_id, batch FROM pairs WHERE _claim IS NULL)"
        newest = f"{versions} LIMIT 0"
        if sql.value(self._db, f"SELECT count(*) FROM {alone}"):  # only then are all other files opened
            newest = f"""
                FROM (
                    SELECT {scores} FROM ({self.views.newest("scores")}) UNION ALL BY NAME
                    SELECT {own} FROM ({self.views.typed()}) WHERE _source = 'normal'
                ) SEMI JOIN {alone} USING (_row_id)
                QUALIFY row_number() OVER (PARTITION BY _row_id ORDER BY _model IS NULL, _seq DESC) = 1"""
        teaching = kinds.names(lambda kind: kind.teaches)
        self._db.execute(f"""
            CREATE TABLE bound AS
            WITH seen AS (
                SELECT pairs.*, anomaly_score, anomaly_flag, line._model, list_contains({teaching}, kind) AS _teaches,
                    coalesce(anomaly_reason, line.reason) AS anomaly_reason
                FROM pairs JOIN lines AS line USING (_finding, _seq) LEFT JOIN ({versions}) USING (_row_id, _seq)
                UNION ALL BY NAME
                FROM (SELECT * EXCLUDE ({own}) FROM pairs WHERE _claim IS NULL) LEFT JOIN ({newest}) ON _row_id = row_id
            ), counted AS (SELECT _row_id, _cells, count(*) AS findings FROM members GROUP BY ALL)
            SELECT entry, number, row_id, verdict, note, reviewer, owner, is_named, mark AS _export,
                _finding, _claim, _row_id, _cells, _seq, _teaches,
                row_number() OVER (PARTITION BY entry ORDER BY _host IS NOT NULL, priority DESC, _finding) > 1 AS _also,
                count(*) OVER (PARTITION BY entry) >= coalesce(findings, 0) AS _on_row,
                _batch AS seen_batch, coalesce(model, _model) AS seen_model,
                if(seen_model != _model, try_cast(replace(score, ',', '.') AS DOUBLE), anomaly_score) AS seen_score,
                if(seen_model != _model, reason, anomaly_reason) AS seen_reason,
                if(anomaly_flag OR seen_model != _model, seen_model, NULL) AS _flagged_by
            FROM seen LEFT JOIN counted USING (_row_id, _cells)
        """)

    def _reach(self, standing: bool) -> None:
        """`lasting` has each finding whose verdict may hold for later ones, as far as the rows that it is on.

        That is a standing one, or one on the whole finding. To repeat a standing verdict leaves it as it stands.
        """
        newest = max((batch.seq for batch in self._table.batches() if batch.id in self._scored), default=0)
        self._db.execute(f"""
            CREATE TABLE lasting AS
            WITH chosen AS (
                SELECT _finding, entry, verdict, is_named FROM bound WHERE _claim IS NOT NULL
                QUALIFY row_number() OVER (PARTITION BY _finding ORDER BY is_named DESC, entry DESC) = 1
            ), covered AS (
                SELECT _finding, bool_and(is_on) AS is_whole, sum(_weight) FILTER (is_on) AS total,
                    list(DISTINCT _party ORDER BY _party) FILTER (is_on) AS parties
                FROM (
                    SELECT members.*, chosen.verdict IS NOT DISTINCT FROM
                        coalesce(bound.verdict, if(verdict_of IS NULL, state, NULL)) AS is_on
                    FROM members JOIN chosen USING (_finding) LEFT JOIN bound USING (_finding, _claim, _cells)
                    WHERE state != 'changed'
                ) GROUP BY _finding
            ), new AS (
                SELECT chosen.*, is_whole, kind AS _kind, {newest} AS _newest, _cause, _wide_cause, _low, _high,
                    total AS _total, if(_parties IS NULL, NULL, parties) AS _parties, {standing} AS standing,
                    _like, _size, if(len(lines._parties) = 1, subject, NULL) AS party
                FROM chosen JOIN covered USING (_finding) JOIN lines USING (_finding)
                QUALIFY row_number() OVER (PARTITION BY _finding ORDER BY _seq DESC) = 1
            ), old AS ({precedents("entries")}), kept AS (
                SELECT _finding, entry, {", ".join(f"old.{name}" for name in (*_REACH, *_OF_STANDING))}
                FROM new JOIN old USING (_finding, verdict)
                WHERE old.standing AND NOT new.standing AND (is_whole OR is_named)
            )
            FROM kept UNION ALL BY NAME
            SELECT new.* EXCLUDE (verdict) FROM new ANTI JOIN kept USING (_finding) LEFT JOIN old USING (_finding)
            WHERE new.standing OR is_whole OR (is_named AND old.standing IS NOT true)
        """)
        if standing:
            reaches = "SELECT _finding, _like, party, len(_parties), _total, _size FROM lasting"
            words = {finding: coverage(*reach) for finding, *reach in self._db.sql(reaches).fetchall()}
            columns = {"finding": list(words), "words": list(words.values())}
            import pyarrow as pa  # slow to import, and a quiet night needs none

            self._db.register(
                "worded", pa.table({n: pa.array(cells, pa.string()) for n, cells in columns.items()})
            )
            self._db.execute("UPDATE lasting SET covers = words FROM worded WHERE _finding = finding")

    def entries(self, signature: str, at: str, until: str) -> str:
        """A query of what the log gains. All three are SQL. A finding keeps its owner, unless another is named."""
        reach = ", ".join(
            f"if(lasting.entry = bound.entry, {name}, NULL) AS {name}" for name in (*_REACH, "covers")
        )
        return f"""
            SELECT bound.* EXCLUDE (reviewer, owner), coalesce(bound.reviewer, {signature}) AS reviewer,
                coalesce(
                    bound.owner, owned.owner,
                    if(standing OR verdict NOT IN {DECIDED}, coalesce(bound.reviewer, {signature}), NULL)
                ) AS owner,
                {at} AS reviewed_at, coalesce(standing, false) AS standing, coalesce("until", {until}) AS "until",
                ended_at, ended_by, {reach}
            FROM bound LEFT JOIN lasting USING (_finding)
            LEFT JOIN (
                SELECT _finding, arg_max(owner, sequence) AS owner FROM members WHERE verdict_of IS NULL GROUP BY ALL
            ) AS owned USING (_finding)"""

    def _files(self, name: str, rows: str) -> str:
        """One file of each batch that a table of rows has."""
        batches = self._db.sql(f"SELECT DISTINCT _batch FROM {rows} WHERE _batch IS NOT NULL").fetchall()
        scored = self._table.layout.derived.scored
        return sql.parquet(scored(batch) / f"{name}.parquet" for (batch,) in [(EMPTY,), *batches])
