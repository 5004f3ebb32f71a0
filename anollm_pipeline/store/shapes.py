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
MEMBERS: Shape = {  # a row of a finding
    "_finding": "VARCHAR",
    "kind": "VARCHAR",
    "priority": "DOUBLE",
    "reason": "VARCHAR",
    "amount": "DOUBLE",  # the row's part of it
    "_rows": "BIGINT",  # that the finding had at first
    **{name: SCORES[name] for name in ("_row_id", "_batch", "_seq", "_cells", "_model")},
    "_arrived_at": "TIMESTAMP",  # of its batch, which says whether a standing verdict was in force
    "_cause": "VARCHAR",  # these five are as in findings.finding.Finding
    "_wide_cause": "VARCHAR",
    "_size": "DOUBLE",
    "_low": "DOUBLE",
    "_high": "DOUBLE",
}
SUSPECTS: Shape = dict.fromkeys(["_model", "_row_id", "_batch", "reason"], "VARCHAR")
REPEATS: Shape = {"_row_id": "VARCHAR", "_seq": "BIGINT"}  # rows that replace one of an older batch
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
    "_cells": "VARCHAR",
    "_flagged_by": "VARCHAR",  # the model, if the row was flagged
    "_spares": "VARCHAR",  # the row's other findings, on which it is no verdict
    "_undone_at": "TIMESTAMP",  # such an entry counts for nothing, and only the finding's history shows it
    "_teaches": "BOOLEAN",  # False if the row was flagged only by a rule or a scheme
    "_export": "VARCHAR",  # the mark on its line, if it came from an exported queue
    **{name: MEMBERS[name] for name in ("_seq", "_cause", "_wide_cause", "_low", "_high")},  # for later rows
}
PUBLIC_VERDICTS = [name for name in VERDICTS if name[0] != "_" or name in ("_row_id", "_finding")]
SCORED_FILES: dict[str, Shape] = {
    "scores": SCORES,
    "flagged": SCORES,
    "reasons": REASONS,
    "repeats": REPEATS,
    "members": MEMBERS,
}

# A user's column cannot have one of these names, which lie beside it in a file or a view.
OWN_NAMES = frozenset(
    {*TYPED, *BINNED, *SCORES, "_cause", "_finding", "_priority", "_sentence", "_cleared", "_lifted"}
)
