"""Binds format 2's verdicts to the findings that their reviewers saw.

There a verdict held for every finding of its row that it did not spare, also for one that a rescore made later.
"""

from typing import Any

import pyarrow as pa

from anollm_pipeline.migrations.warehouses.second_files import SCOPE
from anollm_pipeline.migrations.warehouses.second_findings import parties_and_amounts
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.reach import coverage
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

_OF_A_CHANGE = ", in [0-9,]+ rows?( that come to [-0-9,.]+)?$"  # how a change's reason ends


def converted(table: Table, db: sql.Connection, drafted: dict[str, Any]) -> str:
    """A query of the new log. The findings have been converted."""
    views, seqs = Views(table.layout), {batch.id: batch.seq for batch in table.batches()}
    scorings = [(seqs[each.batch], each.scored_at.replace(tzinfo=None)) for each in table.scorings()]
    arrivals = [(batch.seq, batch.arrived_at.replace(tzinfo=None)) for batch in table.stored("incoming")]
    for name, times in ("scorings", scorings), ("arrivals", arrivals):
        columns = [
            pa.array([each[n] for each in times], kind)
            for n, kind in enumerate([pa.int64(), pa.timestamp("us")])
        ]
        db.register(name, pa.table(columns, ["_seq", "since"]))
    db.execute(f"""
        CREATE TABLE old AS FROM {verdict_log.entries(table)};
        CREATE TABLE lines AS SELECT *, {SCOPE} AS _scope FROM ({views.every("findings")});
        CREATE TABLE members AS FROM ({views.every("members")}) SEMI JOIN old USING (_row_id, _cells)
    """)
    _match(db)
    _reach(db, views, drafted)
    own = "_finding, _teaches, _seq, _cause, _wide_cause, _low, _high"
    return verdict_log.shaped(f"""
        SELECT old.* EXCLUDE ({own}), coalesce(if(_also, seen._finding, old._finding), seen._finding) AS _finding,
            coalesce(seen.kind IN ('row', 'check', 'change') AND _also OR NULL, old._teaches) AS _teaches, _claim,
            coalesce(old._seq, seen._seq) AS _seq, coalesce(_also, false) AS _also, _spares IS NULL AS _on_row,
            reaches.* EXCLUDE (sequence)
        FROM old LEFT JOIN seen USING (sequence)
        LEFT JOIN reaches ON reaches.sequence = old.sequence AND _also IS NOT true""")


def _match(db: sql.Connection) -> None:
    """`seen` has the claims of each entry: those that were there at the time, or that it is known to be about."""
    db.execute(f"""
        CREATE TABLE seen AS
        WITH held AS (
            SELECT sequence, _claim, member._finding, member._seq, kind, line.priority,
                coalesce(member._finding = old._finding, false) AS is_own
            FROM old JOIN members AS member USING (_row_id, _cells)
            JOIN lines AS line ON line._finding = member._finding AND line._seq = member._seq
            JOIN scorings ON scorings._seq = member._seq
            LEFT JOIN (SELECT DISTINCT _finding AS named, kind AS named_kind FROM lines) ON named = old._finding
            WHERE NOT list_has_any(string_split(coalesce(_spares, ''), ' '), [_scope, member._finding]) AND (
                since <= reviewed_at OR is_own OR contains(seen_reason, reason)
                OR named IS NULL AND line._wide_cause = old._wide_cause
                OR kind IN ('row', 'check') AND coalesce(_teaches, _flagged_by IS NOT NULL)
                    AND named_kind IS DISTINCT FROM 'change'
                    AND (named IS NOT NULL OR NOT regexp_matches(coalesce(seen_reason, ''), '{_OF_A_CHANGE}'))
            )
            QUALIFY row_number() OVER (PARTITION BY sequence, _claim ORDER BY is_own DESC, member._seq DESC) = 1
        )
        SELECT *, row_number() OVER (PARTITION BY sequence ORDER BY is_own DESC, priority DESC, _finding) > 1 AS _also
        FROM held
    """)


def _reach(db: sql.Connection, views: Views, drafted: dict[str, Any]) -> None:
    """`reaches` bounds each verdict that held for later findings, by the parties and the money of its own rows.

    Its finding may have gone in a rescore. Then any finding with its cause tells the kind.
    """
    rows = db.sql(f"""
        FROM ({views.every("scores")}) SEMI JOIN (FROM old WHERE _cause IS NOT NULL) USING (_row_id, _cells)
        QUALIFY row_number() OVER (PARTITION BY _row_id, _cells) = 1
    """).to_arrow_table()
    parties, amounts = parties_and_amounts(rows.to_pandas(), drafted)
    figures = {"party": parties, "own_amount": pa.array(amounts, from_pandas=True)}
    db.register("figures", pa.table({name: rows[name] for name in ("_row_id", "_cells")} | figures))
    db.execute("""
        CREATE TABLE bounds AS
        WITH lasting AS (
            SELECT old._finding, max(sequence) AS sequence, min(reviewed_at) AS given_at, bool_or(standing) AS standing,
                old._cause, old._wide_cause, any_value(_low) AS _low, any_value(_high) AS _high, old.verdict,
                sum(coalesce(_weight, abs(own_amount))) AS _total,
                list(DISTINCT party ORDER BY party) FILTER (party IS NOT NULL) AS parties,
                bool_or(starts_with(seen_reason, 'meets the rule')) AS is_rule
            FROM old LEFT JOIN figures USING (_row_id, _cells)
            LEFT JOIN (SELECT DISTINCT _finding, _row_id, _weight FROM members) USING (_finding, _row_id)
            WHERE old._cause IS NOT NULL
            GROUP BY old._finding, old._cause, old._wide_cause, verdict, reviewer, reviewed_at
        )
        SELECT lasting.* EXCLUDE (_finding, verdict, parties, given_at, is_rule),
            coalesce(kind, if(is_rule, 'rule', 'row')) AS _kind,
            coalesce(_like, 'findings with the same cause') AS _like,
            if(kind IS NOT NULL AND line._parties IS NULL, NULL, coalesce(parties, [])) AS _parties, _size,
            if(line._finding = lasting._finding AND len(line._parties) = 1, subject, NULL) AS party,
            (SELECT coalesce(max(_seq), 0) FROM arrivals WHERE since <= given_at) AS _newest
        FROM lasting LEFT JOIN lines AS line ON line._wide_cause = lasting._wide_cause
        QUALIFY row_number() OVER (
            PARTITION BY sequence ORDER BY line._finding = lasting._finding DESC, line._seq, line._finding
        ) = 1
    """)
    standing = db.sql(
        "SELECT sequence, _like, party, len(_parties), _total, _size FROM bounds WHERE standing"
    ).fetchall()
    words = [
        pa.array([each[0] for each in standing], pa.int64()),
        pa.array([coverage(*each[1:]) for each in standing], pa.string()),
    ]
    db.register("worded", pa.table(words, ["sequence", "covers"]))
    db.execute("""
        CREATE TABLE reaches AS
        SELECT * EXCLUDE (standing, _like, party, _size) FROM bounds LEFT JOIN worded USING (sequence)
    """)
