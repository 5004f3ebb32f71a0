"""The queries that join findings to verdicts. No state is stored, so a verdict acts on every batch at once."""

from dataclasses import dataclass

AWAITING = "('open', 'pending')"  # the states of the review queue
# For these kinds, calling a row normal says what the model would learn, so it holds for later rows like it.
_LEARNABLE = "('row', 'check', 'change')"


@dataclass(frozen=True)
class FindingViews:
    stored: str  # the newest rows' lines of members.parquet
    log: str  # the verdicts

    def live(self) -> str:
        """A duplicate is no more once one of its two rows is corrected."""
        return f"""
            FROM ({self.stored}) WHERE kind != 'duplicate'
            UNION ALL FROM ({self.stored}) WHERE kind = 'duplicate'
            QUALIFY count(*) OVER (PARTITION BY _finding) >= least(_rows, 2)"""

    def members(self) -> str:
        """A line for each row of each finding, with its `state`, its `owner`, and `verdict_of`.

        That is the row's own verdict, or else the verdict on an earlier finding with the same cause.
        """
        return f"""
            WITH in_force AS (FROM {self.log}), live AS (
                SELECT *, if(kind IN ('rule', 'change', 'burst'), kind || _wide_cause, kind) AS _scope
                FROM ({self.live()})
            ), own AS (
                SELECT live._finding, _row_id, kind, verdict, owner, sequence
                FROM live JOIN in_force USING (_row_id, _cells)
                WHERE NOT list_has_any(string_split(coalesce(_spares, ''), ' '), [_scope, live._finding])
                QUALIFY row_number() OVER (PARTITION BY live._finding, _row_id ORDER BY sequence DESC) = 1
            ), precedents AS (
                SELECT *, unnest([_cause, if(standing OR _cause = _wide_cause, _wide_cause, NULL)]) AS shared
                FROM (
                    FROM in_force WHERE _cause IS NOT NULL
                    QUALIFY row_number() OVER (PARTITION BY _finding ORDER BY sequence DESC) = 1
                )
                -- Rows like a confirmed anomaly keep coming. One in a change is wrong for a reason of its own.
                WHERE standing OR verdict != 'normal'
                    OR _finding NOT IN (SELECT _finding FROM own WHERE verdict = 'anomaly' AND kind != 'change')
            ), later AS (
                SELECT DISTINCT _finding, kind, _seq, _arrived_at, _size, unnest([_cause, _wide_cause]) AS shared
                FROM live
            ), inherited AS (
                SELECT later._finding, verdict, owner, sequence, precedents._finding AS verdict_of, standing, kind
                FROM later JOIN precedents USING (shared)
                WHERE later._finding != precedents._finding AND later._seq + standing::INTEGER > precedents._seq
                    AND coalesce(_arrived_at <= ended_at, true)
                    AND coalesce(_arrived_at::DATE <= "until", true) AND (_size IS NULL OR _size BETWEEN _low AND _high)
                QUALIFY row_number() OVER (PARTITION BY later._finding ORDER BY standing DESC, sequence DESC) = 1
            )
            SELECT live.*, coalesce(own.verdict, inherited.verdict, 'open') AS state,
                if(own.verdict IS NULL, inherited.owner, own.owner) AS owner,
                if(own.verdict IS NULL, verdict_of, NULL) AS verdict_of,
                coalesce(own.sequence, inherited.sequence) AS sequence
            FROM live
            LEFT JOIN (SELECT * EXCLUDE (kind) FROM own) AS own USING (_finding, _row_id)
            LEFT JOIN (
                SELECT _row_id, inherited.* FROM inherited JOIN live USING (_finding)
                ANTI JOIN in_force USING (_row_id)  -- a row that was corrected is reviewed afresh
                WHERE standing OR (verdict = 'normal' AND inherited.kind IN {_LEARNABLE})
            ) AS inherited USING (_finding, _row_id)"""

    def divided(self) -> str:
        """The only findings whose rows bear on another's state in `members`: one was called normal, one wrong."""
        return f"""
            SELECT DISTINCT _finding FROM ({self.stored})
            WHERE _finding IN (SELECT _finding FROM {self.log} WHERE verdict = 'normal')
                AND _row_id IN (SELECT _row_id FROM {self.log} WHERE verdict = 'anomaly')"""

    def findings(self, members: str | None = None) -> str:
        """A finding awaits a verdict until each of its rows has one. `members` names a table of them."""
        return f"""
            SELECT _finding, any_value(kind) AS kind, any_value(priority) AS priority, any_value(reason) AS reason,
                count(*) AS "rows", round(sum(amount), 6) AS amount,
                coalesce(
                    ['open', 'pending', 'anomaly', 'accepted'][
                        min(list_position(['open', 'pending', 'anomaly', 'accepted'], state))
                    ], 'normal'
                ) AS state,
                arg_max(owner, sequence) AS owner, min(_batch) AS _batch, any_value(_model) AS _model,
                max(verdict_of) AS verdict_of
            FROM {members or f"({self.members()})"} GROUP BY _finding"""

    def awaiting(self) -> str:
        """Each row that awaits a verdict, with the worst finding in which it does."""
        return f"""
            SELECT _row_id, _seq, _finding, priority FROM ({self.members()})
            WHERE state IN {AWAITING}
            QUALIFY row_number() OVER (PARTITION BY _row_id, _seq ORDER BY priority DESC, _finding) = 1"""

    def row_verdicts(self) -> str:
        """For each version of a row that has a verdict: normal, anomaly, or `open` if it is not to be learned.

        A row that is in several findings is normal only if it is so in all. A confirmed duplicate looks like
        any other row, so it teaches a model nothing.
        """
        return f"""
            WITH current AS (
                SELECT _row_id, _cells, verdict, sequence, _flagged_by, _teaches FROM {self.log}
                QUALIFY row_number() OVER (PARTITION BY _row_id, _cells, _spares ORDER BY sequence DESC) = 1
                    AND sequence >= coalesce(
                        max(sequence) FILTER (_spares IS NULL) OVER (PARTITION BY _row_id, _cells), 0
                    )
            ), unsettled AS (
                SELECT _row_id, _cells, 'open' AS verdict FROM ({self.members()})
                WHERE state != 'normal' AND verdict_of IS NOT NULL
                    OR state = 'open' AND (_row_id, _cells) IN (SELECT (_row_id, _cells) FROM current)
            )
            SELECT _row_id, _cells, max(sequence) AS sequence, arg_max(_flagged_by, sequence) AS _flagged_by,
                CASE WHEN bool_or(verdict = 'anomaly' AND coalesce(_teaches, true)) THEN 'anomaly'
                    WHEN bool_and(verdict = 'normal') THEN 'normal' ELSE 'open' END AS verdict,
                bool_or(verdict = 'anomaly') AS is_confirmed,
                bool_or(verdict IN ('normal', 'anomaly', 'accepted')) AS is_decided
            FROM (FROM current UNION ALL BY NAME FROM unsettled) GROUP BY _row_id, _cells"""
