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
    "_priority": "DOUBLE",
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
REPEATS: Shape = {"_row_id": "VARCHAR", "_seq": "BIGINT"}  # rows that replace one of an older batch
VERDICTS: Shape = {
    "_row_id": "VARCHAR",
    "verdict": "VARCHAR",
    "note": "VARCHAR",
    "reviewer": "VARCHAR",
    "reviewed_at": "TIMESTAMP",
    "sequence": "BIGINT",  # the order of verdicts, which a clock that was set back would not give
    "seen_batch": "VARCHAR",
    "seen_model": "VARCHAR",
    "seen_score": "DOUBLE",
    "seen_reason": "VARCHAR",
    "_cells": "VARCHAR",
    "_flagged_by": "VARCHAR",  # the model, if the row was flagged
}
SCORED_FILES: dict[str, Shape] = {"scores": SCORES, "flagged": SCORES, "reasons": REASONS, "repeats": REPEATS}

# A user's column cannot have one of these names, which lie beside it in a file or a view.
OWN_NAMES = frozenset({*TYPED, *BINNED, *SCORES, "_cause", "_sentence", "_cleared"})
