"""Format 2's findings and verdicts: their columns, and the states that its release gave them."""

from anollm_pipeline.store.shapes import Shape

_CAUSE: Shape = {"_cause": "VARCHAR", "_wide_cause": "VARCHAR", "_low": "DOUBLE", "_high": "DOUBLE"}
# A finding was only its rows, each of which repeated its words.
MEMBERS: Shape = {
    **dict.fromkeys(["_finding", "kind", "reason", "_row_id", "_batch", "_cells", "_model"], "VARCHAR"),
    **dict.fromkeys(["priority", "amount", "_size"], "DOUBLE"),
    **dict.fromkeys(["_rows", "_seq"], "BIGINT"),
    "_arrived_at": "TIMESTAMP",
    **_CAUSE,
}
# An entry held for every finding of its row but those that `_spares` named.
VERDICTS: Shape = {
    **dict.fromkeys(["_row_id", "verdict", "note", "reviewer", "_finding", "owner", "ended_by"], "VARCHAR"),
    **dict.fromkeys(["seen_batch", "seen_model", "seen_reason", "_cells", "_flagged_by"], "VARCHAR"),
    **dict.fromkeys(["_spares", "_export"], "VARCHAR"),
    **dict.fromkeys(["reviewed_at", "ended_at", "_undone_at"], "TIMESTAMP"),
    **dict.fromkeys(["sequence", "_seq"], "BIGINT"),
    **dict.fromkeys(["standing", "_teaches"], "BOOLEAN"),
    "until": "DATE",
    "seen_score": "DOUBLE",
    **_CAUSE,
}
# The name by which `_spares` knew a member's finding. It is the `topic` of today.
SCOPE = "if(kind IN ('rule', 'change', 'burst'), kind || _wide_cause, kind)"


def settled(members: str, log: str) -> str:
    """The findings that awaited no verdict. `members` is a relation of the newest rows' lines."""
    return f"""
        WITH in_force AS (FROM {log} WHERE _undone_at IS NULL), live AS (
            SELECT *, {SCOPE} AS _scope FROM {members}
            QUALIFY kind != 'duplicate' OR count(*) OVER (PARTITION BY _finding) >= least(_rows, 2)
        ), own AS (
            SELECT live._finding, _row_id, kind, verdict FROM live JOIN in_force USING (_row_id, _cells)
            WHERE NOT list_has_any(string_split(coalesce(_spares, ''), ' '), [_scope, live._finding])
            QUALIFY row_number() OVER (PARTITION BY live._finding, _row_id ORDER BY sequence DESC) = 1
        ), precedents AS (
            SELECT *, unnest([_cause, if(standing OR _cause = _wide_cause, _wide_cause, NULL)]) AS shared
            FROM (
                FROM in_force WHERE _cause IS NOT NULL
                QUALIFY row_number() OVER (PARTITION BY _finding ORDER BY sequence DESC) = 1
            )
            WHERE standing OR verdict != 'normal'
                OR _finding NOT IN (SELECT _finding FROM own WHERE verdict = 'anomaly' AND kind != 'change')
        ), later AS (
            SELECT DISTINCT _finding, kind, _seq, _arrived_at, _size, unnest([_cause, _wide_cause]) AS shared FROM live
        ), inherited AS (
            SELECT later._finding, verdict, standing, kind FROM later JOIN precedents USING (shared)
            WHERE later._finding != precedents._finding AND later._seq + standing::INTEGER > precedents._seq
                AND coalesce(_arrived_at <= ended_at, true) AND coalesce(_arrived_at::DATE <= "until", true)
                AND (_size IS NULL OR _size BETWEEN _low AND _high)
            QUALIFY row_number() OVER (PARTITION BY later._finding ORDER BY standing DESC, sequence DESC) = 1
        )
        SELECT _finding FROM live LEFT JOIN own USING (_finding, _row_id)
        LEFT JOIN (
            SELECT _finding, _row_id, verdict FROM inherited JOIN live USING (_finding)
            ANTI JOIN in_force USING (_row_id)
            WHERE standing OR (verdict = 'normal' AND inherited.kind IN ('row', 'check', 'change'))
        ) AS reached USING (_finding, _row_id)
        GROUP BY _finding HAVING bool_and(coalesce(own.verdict, reached.verdict, 'pending') != 'pending')"""
