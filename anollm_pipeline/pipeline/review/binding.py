"""Binds verdicts to what the reviewer saw: a version of each row, its score, and the findings that it was in."""

from anollm_pipeline.pipeline.review.narrowing import narrowed
from anollm_pipeline.store import sql
from anollm_pipeline.store.finding_views import AWAITING, FindingViews
from anollm_pipeline.store.layout import EMPTY
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

# Over a finding's members. It changes with its rows, with its reason, and with any verdict that holds for it.
VERSION = "hash(any_value(reason), bit_xor(hash(_row_id, _cells, _model, state, sequence)))::VARCHAR"


def bind(table: Table, db: sql.Connection) -> None:
    """From the table `given`, make `bound`, with a line for each row. One for an unknown id has no `_cells`."""
    views = Views(table.layout, [scoring.batch for scoring in table.scorings() if scoring.replaces_rows])
    db.execute(f"CREATE TABLE stored AS {views.findings.stored}")
    db.execute("""
        CREATE TABLE touched AS
        SELECT DISTINCT _finding FROM stored WHERE _row_id IN (
            SELECT row_id FROM given UNION ALL SELECT _row_id FROM stored WHERE _finding IN (SELECT row_id FROM given)
        )
    """)
    stored = FindingViews("FROM stored", views.findings.log)
    db.execute(f"CREATE TABLE members AS {narrowed(stored, 'FROM touched')}")
    # A finding stands for its rows that await a verdict, or for all of them if it is being decided anew.
    db.execute(f"""
        CREATE TABLE wanted AS
        WITH of_findings AS (
            SELECT given.* REPLACE (_row_id AS row_id, _batch AS batch, _finding AS finding), true AS is_named
            FROM given JOIN members ON _finding = row_id
            QUALIFY state IN {AWAITING} OR NOT bool_or(state IN {AWAITING}) OVER (PARTITION BY _finding)
        )
        FROM given ANTI JOIN members ON _finding = row_id
        UNION ALL BY NAME FROM of_findings ANTI JOIN given USING (row_id)
    """)
    _bind_versions(table, views, db)
    _bind_findings(db)


def _bind_versions(table: Table, views: Views, db: sql.Connection) -> None:
    wanted = "_row_id IN (SELECT row_id FROM wanted)"
    own = "_row_id, _batch, _seq, _cells"
    scored = views.every("scores")
    normal = f"UNION ALL BY NAME SELECT {own} FROM ({views.typed()}) WHERE _source = 'normal' AND {wanted}"
    # The rows of a finding are flagged and are the newest versions, so all other files can stay shut.
    if sql.value(db, "SELECT count(*) = count(finding || batch) FROM wanted"):
        batches = db.sql("SELECT DISTINCT batch FROM wanted").fetchall()
        files = (table.layout.derived.scored(batch) / "flagged.parquet" for (batch,) in [(EMPTY,), *batches])
        scored, normal = f"FROM {sql.parquet(files)}", ""
    db.execute(f"""
        CREATE TABLE seen AS
        WITH versions AS (
            SELECT *, row_number() OVER newest_first = 1 AS is_newest,
                first(_cells) OVER newest_first AS newest_cells
            FROM (
                SELECT {own}, _model, anomaly_score, anomaly_reason, anomaly_flag
                FROM ({scored}) WHERE {wanted} {normal}
            )
            WINDOW newest_first AS (PARTITION BY _row_id ORDER BY _model IS NULL, _seq DESC)
        )
        SELECT wanted.*, _cells, _seq, _cells != newest_cells AS outdated,
            coalesce(model != _model, false) AS rescored, _batch AS seen_batch, coalesce(model, _model) AS seen_model,
            if(rescored, try_cast(replace(score, ',', '.') AS DOUBLE), anomaly_score) AS seen_score,
            if(rescored, reason, anomaly_reason) AS seen_reason,
            CASE WHEN anomaly_flag OR rescored THEN seen_model END AS _flagged_by,
            row_number() OVER (ORDER BY finding, row_id, batch) AS entry
        FROM wanted LEFT JOIN versions ON _row_id = row_id AND coalesce(_batch = batch, is_newest)
    """)


def _bind_findings(db: sql.Connection) -> None:
    """A verdict on a row is on all of its findings. One on a finding spares the row's others.

    Those are named by their scope, which outlasts a rescore, or by their id if they share this finding's scope.
    A verdict takes a finding's cause with it, once all the rows of that finding have this verdict.
    """
    db.execute("""
        CREATE TABLE bound AS
        WITH pairs AS (
            SELECT entry, members.*, coalesce(finding = _finding, true) AS is_meant, verdict,
                if(bool_or(is_meant) OVER (PARTITION BY entry, _scope), _finding, _scope) AS spared
            FROM seen JOIN members ON (_row_id, members._cells) = (row_id, seen._cells)
        ), others AS (
            SELECT entry, string_agg(spared, ' ' ORDER BY spared) FILTER (NOT is_meant) AS _spares,
                bool_or(is_meant AND kind IN ('row', 'check', 'change')) AS _teaches
            FROM pairs GROUP BY entry
        ), worst AS (
            FROM pairs WHERE is_meant
            QUALIFY row_number() OVER (PARTITION BY entry ORDER BY priority DESC, _finding) = 1
        ), divided AS (
            SELECT DISTINCT _finding, verdict, true AS is_divided
            FROM (SELECT DISTINCT _finding, verdict FROM worst) JOIN members USING (_finding)
            LEFT JOIN (SELECT _finding, _row_id, verdict AS given FROM pairs WHERE is_meant) USING (_finding, _row_id)
            WHERE coalesce(given, state) != verdict
        )
        SELECT seen.*, _spares, _teaches, _finding, _low, _high, _cause, _wide_cause,
            is_named IS NOT NULL OR is_divided IS NULL AS is_whole
        FROM seen LEFT JOIN others USING (entry) LEFT JOIN worst USING (entry, verdict)
        LEFT JOIN divided USING (_finding, verdict) ORDER BY entry
    """)
