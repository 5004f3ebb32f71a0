"""A row's reason: its failed checks first, then the columns that weigh most in its score."""

import numpy as np
import pandas as pd

from anollm_pipeline.profile import wording

REASON_TYPES = {
    "row": "int64",  # the row's position among those assessed
    "rank": "int64",
    "column_name": "str",
    "value": "str",
    "expected": "str",
    "contribution": "float64",
}
# A part is one line of the `reasons` view, with what findings keep beside it.
PART_TYPES = {name: kind for name, kind in REASON_TYPES.items() if name != "rank"} | {
    "given": "str",  # the columns by which that was expected
    "signal": "str",  # the kind of check or evidence that speaks against the cell, where one does
    "clause": "str",  # its words in the sentence, which are missing if it is left unsaid
}
MOST_PARTS = 3
# Building an empty table takes about as long as scoring one row.
_NO_PARTS, _NO_REASONS = (
    pd.DataFrame(columns=list(types)).astype(types) for types in (PART_TYPES, REASON_TYPES | PART_TYPES)
)


def no_parts() -> pd.DataFrame:
    return _NO_PARTS.copy(deep=False)


def write_reasons(rows: int, failures: pd.DataFrame, parts: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """A sentence for each row, missing where there is nothing to say, and the parts with their `rank`.

    `parts` are in the order of their rows, the weightiest first.
    """
    if not len(failures) and not len(parts):
        return pd.Series(np.nan, pd.RangeIndex(rows), dtype="str"), _NO_REASONS.copy(deep=False)
    if len(failures):
        cell = ["row", "column_name"]
        failed = failures.merge(parts, how="left", on=cell, suffixes=("", " by model"))
        # The range that a model expected in this row tells more than that of the whole column.
        by_model = failed["check"].eq("range") & failed[["expected by model", "clause by model"]].notna().all(
            axis=1
        )
        for name in "expected", "clause":
            failed[name] = failed[name].mask(by_model, failed[f"{name} by model"])
        failed = failed.fillna({"contribution": 0}).assign(
            given=failed["given"].where(by_model), signal=failed["check"]
        )
        # Beside a broken check, the other cells of the row are suspect only through it.
        explained = parts["row"].isin(failures["row"][failures["adds_to_score"]])
        parts = pd.concat([failed[list(PART_TYPES)], parts.assign(clause=parts["clause"].mask(explained))])
        parts = parts.drop_duplicates(cell).sort_values("row", kind="stable", ignore_index=True)
    row = parts["row"].to_numpy()
    parts = parts.assign(rank=1 + np.arange(len(row)) - np.searchsorted(row, row))
    parts = parts[parts["rank"] <= MOST_PARTS].reset_index(drop=True)
    return sentences_of(parts, rows), parts[list(_NO_REASONS)]


def sentences_of(parts: pd.DataFrame, rows: int) -> pd.Series:
    """For each row, the clauses of its parts in their order. `parts` are in the order of their rows."""
    said = parts[["row", "clause"]].dropna()
    row, clauses = said["row"].to_numpy(), said["clause"].set_axis(said["row"])
    place = np.arange(len(row)) - np.searchsorted(row, row)
    pieces = [clauses[place == 0].reindex(pd.RangeIndex(rows))]
    for later in range(1, place.max(initial=0) + 1):
        more = clauses[place == later].reindex(pd.RangeIndex(rows))
        pieces += [wording.only_where(more.notna().to_numpy(), "; "), more.fillna("")]
    return wording.together(*pieces)
