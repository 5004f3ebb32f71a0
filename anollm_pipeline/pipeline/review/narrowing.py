"""Which findings bear on which, so that the state of a few can be worked out without all the others."""

from anollm_pipeline.store.finding_views import FindingViews


def narrowed(findings: FindingViews, wanted: str) -> str:
    """The `members` of the findings that a query names.

    A finding's state follows from its rows' verdicts, and from the rows of any finding with a verdict on its cause.
    """
    causes = f"SELECT unnest([_cause, _wide_cause]) FROM ({findings.stored}) WHERE _finding IN ({wanted})"
    needed = f"""
        FROM ({findings.stored}) WHERE _finding IN (
            ({wanted}) UNION ALL SELECT _finding FROM {findings.log}
            WHERE _cause IN ({causes}) OR _wide_cause IN ({causes})
        )"""
    return f"""
        WITH needed AS MATERIALIZED ({needed})
        FROM ({FindingViews("FROM needed", findings.log).members()}) WHERE _finding IN ({wanted})"""


def affected(findings: FindingViews, entries: str) -> str:
    """The findings whose state may change when a query's entries join the log, or leave it."""
    return f"""
        WITH entries AS ({entries}), direct AS (
            SELECT _finding FROM ({findings.stored}) SEMI JOIN entries USING (_row_id)
            UNION SELECT _finding FROM entries
        ), causes AS (
            SELECT unnest([_cause, _wide_cause]) AS cause
            FROM (FROM entries UNION ALL BY NAME FROM {findings.log} SEMI JOIN direct USING (_finding))
        )
        FROM direct UNION SELECT _finding FROM ({findings.stored})
        WHERE _cause IN (FROM causes) OR _wide_cause IN (FROM causes)"""
