"""The warehouse's own columns in each kind of Parquet file. The user's columns come before them."""

Shape = dict[str, str]  # a column's SQL type, by its name

ROW: Shape = {
    "_row_id": "VARCHAR",
    "_batch": "VARCHAR",
    "_source": "VARCHAR",
    "_line": "BIGINT",
    "_seq": "BIGINT",  # the batch's order of arrival
    "_cells": "VARCHAR",  # a hash of the cells that were not ignored on arrival, to which a verdict binds
}
TYPED: Shape = ROW | {"_unreadable": "MAP(VARCHAR, VARCHAR)"}
BINNED: Shape = {
    "_row_id": "VARCHAR",
    "_batch": "VARCHAR",
    "_source": "VARCHAR",
    "_is_anomaly": "BOOLEAN",
    "_held_out": "BOOLEAN",
}
REJECTS: Shape = {
    "_batch": "VARCHAR",
    "file": "VARCHAR",
    "line": "BIGINT",
    "reason": "VARCHAR",
    "text": "VARCHAR",
}
SCORES: Shape = {
    "anomaly_score": "DOUBLE",
    "anomaly_percentile": "DOUBLE",
    "anomaly_flag": "BOOLEAN",
    "anomaly_reason": "VARCHAR",
    "_row_id": "VARCHAR",
    "_batch": "VARCHAR",
    "_line": "BIGINT",
    "_model": "VARCHAR",
    "_scored_at": "TIMESTAMP",
    "_seq": "BIGINT",
    "_cells": "VARCHAR",
    "_cause_column": "VARCHAR",  # a flagged row's top reason
    "_cause_value": "VARCHAR",
}
REASONS: Shape = {
    "_row_id": "VARCHAR",
    "_model": "VARCHAR",
    "rank": "BIGINT",
    "column_name": "VARCHAR",
    "value": "VARCHAR",
    "expected": "VARCHAR",
    "contribution": "DOUBLE",
    "_seq": "BIGINT",
}
FINDING_PREFIX = "F-"
PARTS = "STRUCT(column_name VARCHAR, value VARCHAR, expected VARCHAR, given VARCHAR, signal VARCHAR, clause VARCHAR)[]"
# How far a verdict on a finding reaches. The first four are as in findings.finding.Finding.
_REACH: Shape = {
    "_cause": "VARCHAR",
    "_wide_cause": "VARCHAR",
    "_low": "DOUBLE",
    "_high": "DOUBLE",
    "_total": "DOUBLE",  # the sum of its rows' `_weight`
    "_parties": "BIGINT[]",  # their `_party`. NULL if it is about a column, whoever its rows are of
}
FINDINGS: Shape = {  # as one batch has it. One that grows has a line in each
    "_finding": "VARCHAR",
    "kind": "VARCHAR",
    "subject": "VARCHAR",
    "priority": "DOUBLE",
    "reason": "VARCHAR",
    "parts": PARTS,
    "figures": "VARCHAR",  # JSON
    "_lead_row": "VARCHAR",
    **{name: SCORES[name] for name in ("_batch", "_seq", "_model")},
    "_arrived_at": "TIMESTAMP",  # of its batch, which says whether a standing verdict was in force
    "_like": "VARCHAR",  # its cause in words
    "_size": "DOUBLE",
    **_REACH,
}
MEMBERS: Shape = {  # a row of a finding. A finding with no rows has one line, with no `_row_id`
    "_finding": "VARCHAR",
    **{name: SCORES[name] for name in ("_row_id", "_batch", "_line", "_cells")},
    "_seq": "BIGINT",  # of the batch that made the finding
    "_claim": "BIGINT",  # as in store.finding_ids
    "_place": "BIGINT",  # 1 for the lead row
    "priority": "DOUBLE",  # the finding's
    "amount": "DOUBLE",
    "_weight": "DOUBLE",  # what it adds to the size of the finding, for a verdict's reach
    "_party": "BIGINT",
    "_host": "VARCHAR",  # the finding that shows the row, if this one is folded
    "_odd": "MAP(VARCHAR, VARCHAR)",  # the columns that the finding is about, each with what was expected
    "_case": "BIGINT",  # these two are as in findings.finding.Rows
    "_payment": "BIGINT",
    "_repeats": "BOOLEAN",  # one payment of its case is due
    "_is_earlier": "BOOLEAN",  # it is of an earlier batch, and no member: its case only rests on it
}
SUSPECTS: Shape = dict.fromkeys(["_model", "_row_id", "_batch", "reason"], "VARCHAR")
# Rows that replace one of an older batch, and with no `_cells` those that were deleted. A line with only the `_seq`
# comes first, from which a query knows which batches' lists it has read.
REPEATS: Shape = {"_row_id": "VARCHAR", "_seq": "BIGINT", "_cells": "VARCHAR"}
VERDICTS: Shape = {
    "_row_id": "VARCHAR",
    "verdict": "VARCHAR",
    "note": "VARCHAR",
    "reviewer": "VARCHAR",
    "reviewed_at": "TIMESTAMP",
    "sequence": "BIGINT",  # the order of verdicts, which a clock that was set back would not give
    "_finding": "VARCHAR",
    "owner": "VARCHAR",
    "standing": "BOOLEAN",
    "until": "DATE",
    "ended_at": "TIMESTAMP",  # of a standing verdict
    "ended_by": "VARCHAR",
    "seen_batch": "VARCHAR",
    "seen_model": "VARCHAR",
    "seen_score": "DOUBLE",
    "seen_reason": "VARCHAR",
    "covers": "VARCHAR",  # what its reviewer was told that a standing verdict would cover
    "_cells": "VARCHAR",
    "_flagged_by": "VARCHAR",  # the model, if the row was flagged
    "_claim": "BIGINT",  # NULL if the row was in no finding
    "_also": "BOOLEAN",  # it repeats the entry with this `sequence`, for another finding of the row
    "_on_row": "BOOLEAN",  # it leaves no finding of the row out
    "_undone_at": "TIMESTAMP",  # such an entry counts for nothing, and only the finding's history shows it
    "_teaches": "BOOLEAN",  # False if the row was flagged only by a rule or a scheme
    "_export": "VARCHAR",  # the mark on its line, if it came from an exported queue
    "_seq": "BIGINT",
    # The rest are set on the last entry of a verdict that may hold for later findings.
    "_kind": "VARCHAR",
    "_newest": "BIGINT",  # the `_seq` of the last batch that was scored at the time
    **_REACH,
}
PUBLIC_VERDICTS = [name for name in VERDICTS if name[0] != "_" or name in ("_row_id", "_finding")]
SCORED_FILES: dict[str, Shape] = {
    "scores": SCORES,
    "flagged": SCORES,
    "reasons": REASONS,
    "repeats": REPEATS,
    "findings": FINDINGS,
    "members": MEMBERS,
}

# A user's column cannot have one of these names, which lie beside it in a file or a view.
OWN_NAMES = frozenset(
    {*TYPED, *BINNED, *SCORES, "_cause", "_finding", "_priority", "_sentence", "_cleared", "_lifted"}
)
