"""Every finding's state and money, from the stored findings and the log of verdicts.

No state is stored, so a verdict acts on every batch at once. The SQL views, the review page, the workbook, the
report, the alerts and the published tables all read `FindingViews.members`.
"""

from dataclasses import dataclass, replace

from anollm_pipeline.findings import kinds

AWAITING = "('open', 'pending')"  # the states of the review queue
DECIDED = "('anomaly', 'accepted', 'normal')"
FURTHEST = 3  # times the money that a verdict was on, up to which it holds for a later finding
# A finding has the first of these states that any of its rows has.
_STATES = ["open", "pending", "anomaly", "accepted", "normal", "changed"]
_OF_A_ROW = """_finding, _row_id, _batch, _seq, _cells, _claim, _place, priority, amount, _weight, _party, _host,
    _case, _payment, _is_earlier"""


def with_corrections(members: str, repeats: str) -> str:
    """The lines of members.parquet, with what has become of their rows.

    `_replaced_in` is the first batch that corrected or deleted the row, and `_now_in` the last. `_ended_in` is set
    too for a row that is still there, once its case has lost so many that it is no longer one. A row that was only
    stored again, with the same values, is left out, since its new batch has its findings.
    """
    return f"""
        WITH stored AS MATERIALIZED (SELECT {_OF_A_ROW}, _repeats FROM {members}), replaced AS (
            SELECT stored._row_id, stored._seq, min(later._seq) AS first_in, max(later._seq) AS _now_in,
                arg_max(coalesce(later._cells, ''), later._seq) AS cells_now
            FROM stored JOIN {repeats} AS later ON later._row_id = stored._row_id AND later._seq > stored._seq
            GROUP BY ALL
        ), versions AS MATERIALIZED (
            SELECT stored.*, if(cells_now = _cells, NULL, first_in) AS _replaced_in, _now_in
            FROM stored LEFT JOIN replaced USING (_row_id, _seq)
        ), cases AS (
            SELECT _finding, _seq, _case,
                if(count(DISTINCT _payment) FILTER (_replaced_in IS NULL) < 2, max(_replaced_in), NULL) AS broken_in,
                bool_or(_is_earlier AND _replaced_in IS NULL) AS has_earlier, bool_or(_is_earlier) AS had_earlier
            FROM versions WHERE _case IS NOT NULL GROUP BY ALL
        )
        SELECT {_OF_A_ROW}, _replaced_in, _now_in, coalesce(_replaced_in, broken_in) AS _ended_in,
            _repeats AND NOT if(broken_in IS NULL, has_earlier, had_earlier) AS _may_be_due
        FROM versions LEFT JOIN cases USING (_finding, _seq, _case)
        WHERE _now_in IS NULL OR _replaced_in IS NOT NULL"""


def at_stake(members: str) -> str:
    """The rows and the money of some findings, as a query with one line. `members` is a relation of their rows.

    A row counts once, at its largest stake and with no regard to sign, so that a refund cancels no payment.
    """
    return f"""
        SELECT count(_row_id), sum(stake) FROM (
            SELECT _row_id, max(abs(stake)) AS stake FROM {members} WHERE counts
            GROUP BY _row_id, if(_row_id IS NULL, _claim, 0)
        )"""


@dataclass(frozen=True)
class FindingViews:
    """Each field is a relation."""

    lines: str  # those of findings.parquet
    rows: str  # from `with_corrections`
    log: str  # the entries that were not undone

    def members(self) -> str:
        """A line for each row of each finding, with its `state`, `owner`, `verdict_of` and `stake`.

        One payment of each duplicate is due, and so has no stake. It is not one that was confirmed as wrong, while
        there is another. A changed row `counts` only where the finding has no other. A row of a folded finding
        `is_shown` by its host as long as the two are in one state.
        """
        return f"""
            WITH judged AS MATERIALIZED ({self._judged()}), due AS (
                SELECT _finding, _seq, _case, arg_min(
                    _payment, _payment + CASE state WHEN 'anomaly' THEN 2e9 WHEN 'changed' THEN 1e9 ELSE 0 END
                ) AS due
                FROM judged WHERE _may_be_due GROUP BY ALL
            ), hosts AS (
                SELECT _finding AS _host, _row_id, _seq, state AS host_state FROM judged
                WHERE _finding IN (SELECT _host FROM judged WHERE _host IS NOT NULL)
            ), changed AS (
                SELECT _finding, bool_and(state = 'changed') AS is_changed FROM judged
                WHERE _finding IN (SELECT _finding FROM judged WHERE state = 'changed') GROUP BY ALL
            )
            SELECT judged.*, if(_payment = due, 0, amount) AS stake, state != 'changed' OR is_changed AS counts,
                coalesce(state = host_state OR (state = 'open' AND host_state = 'pending'), false) AS is_shown
            FROM judged LEFT JOIN due USING (_finding, _seq, _case) LEFT JOIN hosts USING (_host, _row_id, _seq)
            LEFT JOIN changed USING (_finding)"""

    def _judged(self) -> str:
        """A row has the verdict on its own claim and version, or else one that reaches its finding.

        A row that was corrected is judged afresh, though it stays pending with its owner.
        """
        return f"""
            WITH stored AS (FROM {self.rows} WHERE NOT _is_earlier), log AS MATERIALIZED (
                SELECT _finding, _claim, _cells, _seq, verdict, owner, sequence, standing, "until", ended_at,
                    _kind, _newest, _cause, _wide_cause, _low, _high, _total, _parties
                FROM {self.log}
            ), own AS MATERIALIZED (
                SELECT _claim, _cells, verdict, owner, sequence, _seq FROM log WHERE _claim IS NOT NULL
                QUALIFY row_number() OVER (PARTITION BY _claim, _cells ORDER BY sequence DESC) = 1
            ), any_version AS (
                SELECT _claim, min(_seq) AS since, max(sequence) AS sequence,
                    arg_max(if(verdict = 'pending', owner, ''), sequence) AS pending_with
                FROM own GROUP BY ALL
            ), inherited AS ({self._inherited()}), sourced AS (
                SELECT stored.*, own, any_version, inherited, CASE
                    WHEN own.verdict IS NOT NULL THEN 'own'
                    WHEN since < stored._seq THEN if(pending_with != '', 'earlier', NULL)
                    WHEN inherited.verdict IS NOT NULL AND coalesce(_newest < _ended_in, true) THEN 'inherited'
                    END AS source
                FROM stored LEFT JOIN own USING (_claim, _cells) LEFT JOIN any_version USING (_claim)
                LEFT JOIN inherited ON inherited._finding = stored._finding AND inherited._seq = stored._seq
            )
            SELECT * EXCLUDE (own, any_version, inherited, source, _is_earlier, verdict),
                if(verdict IN {DECIDED}, verdict, if(_ended_in IS NULL, coalesce(verdict, 'open'), 'changed')) AS state
            FROM (
                SELECT *,
                    CASE source WHEN 'own' THEN own.verdict WHEN 'earlier' THEN 'pending'
                        WHEN 'inherited' THEN inherited.verdict END AS verdict,
                    CASE source WHEN 'own' THEN own.owner WHEN 'earlier' THEN any_version.pending_with
                        WHEN 'inherited' THEN inherited.owner END AS owner,
                    CASE source WHEN 'own' THEN own.sequence WHEN 'earlier' THEN any_version.sequence
                        WHEN 'inherited' THEN inherited.sequence END AS sequence,
                    if(source = 'inherited', inherited.verdict_of, NULL) AS verdict_of
                FROM sourced
            )"""

    def _inherited(self) -> str:
        """For each finding, the verdict on another that holds for it: of its kind, cause and parties, and no smaller.

        Of several, a standing one wins and then the newest, so rows like a confirmed anomaly keep coming. A plain
        `normal` lapses once one of its rows is called otherwise, but for a row of a change, whose fault is its own.
        """
        return f"""
            WITH overturned AS (
                SELECT log._finding FROM log JOIN own USING (_claim, _cells) WHERE own.verdict != 'normal'
            ), precedents AS (
                SELECT *, unnest([_cause, if(standing, _wide_cause, NULL)]) AS shared, standing OR (
                    verdict = 'normal' AND _kind IN {_listed(kinds.names(lambda kind: kind.teaches))} AND (
                        _kind NOT IN {_listed(kinds.names(lambda kind: kind.is_per_row))}
                        OR _finding NOT IN (FROM overturned)
                    )
                ) AS holds
                FROM ({precedents("log")})
            )
            SELECT later._finding, later._seq, verdict, owner, sequence, _newest, seen._finding AS verdict_of
            FROM (
                SELECT _finding, _seq, kind, _arrived_at, _size, _total, _parties,
                    unnest([_cause, _wide_cause]) AS shared
                FROM {self.lines}
            ) AS later
            JOIN precedents AS seen ON seen.shared = later.shared AND _kind = kind
            WHERE (later._seq > seen._seq OR (standing AND later._seq = seen._seq AND later._finding != seen._finding))
                AND coalesce(_arrived_at <= ended_at, true) AND coalesce(_arrived_at::DATE <= "until", true)
                AND (_size IS NULL OR _size BETWEEN _low AND _high)
                AND coalesce(later._total, 0) <= {FURTHEST} * coalesce(seen._total, 0)
                AND (seen._parties IS NULL OR list_has_all(seen._parties, later._parties))
            QUALIFY holds AND 1 = row_number()
                OVER (PARTITION BY later._finding, later._seq ORDER BY standing DESC, sequence DESC)"""

    def every(self, members: str | None = None) -> str:
        """A line for each finding, as its newest batch words it. `members` names a table of them.

        `folded_into` is the finding that shows it, if any. `_version` changes with all that a reviewer sees of it.
        """
        return f"""
            SELECT _finding, kind, line.priority, reason, "rows", amount, state, owner, _batch, _model, verdict_of,
                subject, folded_into, hash(reason, _model, its_rows)::VARCHAR AS _version, _seq
            FROM (
                SELECT _finding, max(_seq) AS _seq, count(_row_id) FILTER (counts) AS "rows",
                    round(sum(stake) FILTER (counts), 6) AS amount,
                    {_STATES}[min(list_position({_STATES}, state))] AS state,
                    arg_max(owner, sequence) AS owner, max(verdict_of) AS verdict_of,
                    if(bool_and(is_shown), min(_host), NULL) AS folded_into,
                    bit_xor(hash(_claim, _cells, state, sequence)) AS its_rows
                FROM {members or f"({self.members()})"} GROUP BY _finding
            ) JOIN {self.lines} AS line USING (_finding, _seq)"""

    def findings(self, members: str | None = None) -> str:
        """Those that are not folded into another."""
        own = "* EXCLUDE (folded_into, _version, _seq)"
        return f"SELECT {own} FROM ({self.every(members)}) WHERE folded_into IS NULL"

    def shown_rows(self, members: str | None = None) -> str:
        """The `members` of the findings that are not folded into another."""
        if members is None:
            return f"WITH every_row AS MATERIALIZED ({self.members()}) {self.shown_rows('every_row')}"
        return f"""
            FROM {members} WHERE _finding NOT IN (
                SELECT _finding FROM {members} WHERE _host IS NOT NULL GROUP BY ALL HAVING bool_and(is_shown)
            )"""

    def changed_rows(self, members: str | None = None) -> str:
        """The rows whose correction or deletion changed a finding before it was decided."""
        return f"""
            WITH changed AS MATERIALIZED (FROM ({self.shown_rows(members)}) WHERE state = 'changed')
            SELECT _finding, _row_id, _batch, _now_in, _place FROM changed WHERE _replaced_in IS NOT NULL
            UNION ALL
            SELECT _finding, _row_id, _batch, _now_in, 0 FROM {self.rows}
            SEMI JOIN (FROM changed WHERE _replaced_in IS NULL) USING (_finding, _case)
            WHERE _is_earlier AND _replaced_in IS NOT NULL"""

    def reached_by(self, entries: str) -> str:
        """The findings whose state may change when a relation's entries join the log, or leave it."""
        return f"""
            WITH causes AS MATERIALIZED (
                SELECT unnest([_cause, _wide_cause]) AS cause FROM (
                    FROM {entries} UNION ALL FROM {self.log} WHERE _finding IN (
                        SELECT _finding FROM {entries} UNION ALL
                        SELECT _finding FROM {self.log} SEMI JOIN {entries} USING (_claim)
                    )
                ) WHERE _cause IS NOT NULL
            )
            SELECT _finding FROM {self.rows} SEMI JOIN {entries} USING (_claim)
            UNION SELECT _finding FROM {self.lines} WHERE _cause IN (FROM causes) OR _wide_cause IN (FROM causes)"""

    def only(self, wanted: str) -> str:
        """The `members` of the findings that a table of ids names, and of those that are folded into them."""
        few = FindingViews("their_lines", "their_rows", self.log)
        return f"""
            WITH asked AS MATERIALIZED (
                SELECT DISTINCT _finding, _host FROM {self.rows} WHERE _finding IN (
                    FROM {wanted} UNION ALL SELECT _finding FROM {self.rows} WHERE _host IN (FROM {wanted})
                )
            ), needed AS MATERIALIZED (SELECT _finding FROM asked UNION SELECT _host FROM asked),
            their_lines AS MATERIALIZED (FROM {self.lines} SEMI JOIN needed USING (_finding)),
            their_rows AS MATERIALIZED (FROM {self.rows} SEMI JOIN needed USING (_finding))
            FROM ({replace(few, log=f"({few.bearing()})").members()}) WHERE _finding IN (SELECT _finding FROM asked)"""

    def bearing(self) -> str:
        """The entries of the log on which these findings' states depend, for when the findings are few."""
        return f"""
            WITH causes AS MATERIALIZED (SELECT unnest([_cause, _wide_cause]) FROM {self.lines}),
            related AS MATERIALIZED (
                SELECT _finding FROM {self.lines} UNION SELECT _finding FROM {self.log}
                WHERE _cause IS NOT NULL AND (_cause IN (FROM causes) OR _wide_cause IN (FROM causes))
            )
            FROM {self.log} WHERE _claim IN (
                SELECT _claim FROM {self.rows}
                UNION ALL SELECT _claim FROM {self.log} SEMI JOIN related USING (_finding)
            ) OR _finding IN (FROM related)"""

    def awaiting(self) -> str:
        """Each row that awaits a verdict, with the worst finding that shows it."""
        return f"""
            SELECT _row_id, _seq, _finding, priority FROM ({self._judged()})
            WHERE state IN {AWAITING} AND _row_id IS NOT NULL
            QUALIFY 1 = row_number()
                OVER (PARTITION BY _row_id, _seq ORDER BY _host IS NOT NULL, priority DESC, _finding)"""

    def row_verdicts(self) -> str:
        """For each version of a row that has a verdict: normal, anomaly, or `open` if it is not to be learned.

        A row that is in several findings is normal only if it is so in all. A confirmed duplicate looks like
        any other row, so it teaches a model nothing.
        """
        return f"""
            WITH current AS (
                SELECT _row_id, _cells, verdict, sequence, _flagged_by, _teaches FROM {self.log}
                WHERE _row_id IS NOT NULL
                QUALIFY row_number() OVER (PARTITION BY _row_id, _cells, _claim ORDER BY sequence DESC) = 1
                    AND sequence >= coalesce(max(sequence) FILTER (_on_row) OVER (PARTITION BY _row_id, _cells), 0)
            ), unsettled AS (
                SELECT _row_id, _cells, 'open' AS verdict FROM ({self._judged()})
                WHERE _row_id IS NOT NULL AND (
                    state != 'normal' AND verdict_of IS NOT NULL
                    OR state = 'open' AND (_row_id, _cells) IN (SELECT (_row_id, _cells) FROM current)
                )
            )
            SELECT _row_id, _cells, max(sequence) AS sequence, arg_max(_flagged_by, sequence) AS _flagged_by,
                CASE WHEN bool_or(verdict = 'anomaly' AND coalesce(_teaches, true)) THEN 'anomaly'
                    WHEN bool_and(verdict = 'normal') THEN 'normal' ELSE 'open' END AS verdict,
                bool_or(verdict = 'anomaly') AS is_confirmed, bool_or(verdict IN {DECIDED}) AS is_decided
            FROM (FROM current UNION ALL BY NAME FROM unsettled) GROUP BY _row_id, _cells"""


def precedents(log: str) -> str:
    """For each finding, the newest entry that may hold for others."""
    return f"""
        FROM {log} WHERE _cause IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY _finding ORDER BY sequence DESC) = 1"""


def _listed(names: list[str]) -> str:
    return f"({', '.join(map(repr, names))})"
