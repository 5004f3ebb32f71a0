"""The columns behind a row's score: `amount is 8,220.00 (expected 20 to 140)`."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.text import fold
from anollm_pipeline.evidence import wording
from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.reasons import MOST_PARTS, PART_TYPES
from anollm_pipeline.model.bins import Field
from anollm_pipeline.model.scorer import Evidence, Expectation
from anollm_pipeline.model.wording import (
    describe_labels,
    describe_ranges,
    describe_usual_times,
    describe_values,
    expected_ends,
)

_LEAST_SHARE = 0.25  # of the first column's contribution, for another to be named
_LEAST_VAGUE_SHARE = 0.6  # the same, where the sentence could offer no firm value in its place


def top_parts(fields: list[Field], rows: Cells, evidence: Evidence, columns: pd.DataFrame) -> pd.DataFrame:
    """Each row's weightiest `columns` of contributions, as in PART_TYPES."""
    top = np.argsort(-columns.to_numpy(), axis=1, kind="stable")[:, :MOST_PARTS]
    sizes = np.take_along_axis(columns.to_numpy(), top, axis=1)
    shown = sizes > _LEAST_SHARE * sizes[:, :1]
    shown[:, 0] = True
    are_twins = np.zeros((columns.shape[1],) * 2, dtype=bool)
    for first, second in map(columns.columns.get_indexer, evidence.twins):
        are_twins[first, second] = are_twins[second, first] = True
    for later in range(1, top.shape[1]):
        shown[:, later] &= ~are_twins[top[:, :later], top[:, [later]]].any(1)
    row, rank = np.nonzero(shown)
    column = top[row, rank]

    parts = []
    for index in np.unique(column):
        name, places = columns.columns[index], np.flatnonzero(column == index)
        own = np.flatnonzero([field.column == name for field in fields])
        if not len(own):  # only a check has anything against it, and that has its own words
            parts.append(pd.DataFrame({"column_name": name, "is_firm": False, "given": ""}, index=places))
            continue
        # A time speaks through whichever of its fields is oddest.
        speakers = own[evidence.contributions[np.ix_(row[places], own)].argmax(1)]
        for field in np.unique(speakers):
            mine = places[speakers == field]
            parts.append(
                _parts(fields[field], rows, row[mine], evidence.expected(field, row[mine])).set_axis(mine)
            )
    table = pd.concat(parts).sort_index().assign(row=row, contribution=sizes[row, rank])
    said = (rank == 0) | table["is_firm"].to_numpy() | (sizes[row, rank] > _LEAST_VAGUE_SHARE * sizes[row, 0])
    said &= ~_is_said_already(
        row, column, columns.columns.get_indexer(table["given"]), table["is_firm"].to_numpy()
    )
    table = table.reindex(columns=list(PART_TYPES)).astype(PART_TYPES)
    return table.assign(clause=table["clause"].where(said))


def _is_said_already(
    row: np.ndarray, column: np.ndarray, given: np.ndarray, is_firm: np.ndarray
) -> np.ndarray:
    """A part that only turns round an earlier one of its row: the card is odd for the expense, and so on."""
    found = np.zeros(len(row), dtype=bool)
    for back in range(1, MOST_PARTS):
        later, earlier = slice(back, None), slice(None, -back)
        found[later] |= (
            (row[later] == row[earlier])
            & (given[later] == column[earlier])
            & (column[later] == given[earlier])
        )
    return found & ~is_firm


def _parts(field: Field, rows: Cells, positions: np.ndarray, expectation: Expectation) -> pd.DataFrame:
    value = describe_values(field, rows, positions)
    is_text = rows[field.column].dtype == "str"
    if field.bins:
        numbers, ends = (
            field.numbers(rows.rows)[positions],
            expected_ends(field, expectation.values, len(positions)),
        )
        expected = describe_ranges(field, ends, numbers)
        as_expected = ((ends[:, 0] <= numbers) & (numbers <= ends[:, 1])) | (value == expected)
    else:
        expected = describe_labels(field, expectation.values, len(positions))
        as_expected = fold(value) == fold(expected)
    # A cell can count against a row and yet be the likeliest, if the row as a whole is far from any other.
    as_expected = as_expected | (value.isna() & expected.isna())
    is_firm = ~(as_expected | (expectation.is_vague & (field.kind != "text")))
    given = pd.Series("", expected.index, dtype="str")
    if field.usual_labels:
        is_usual = pd.Series(field.cells(rows.rows.take(positions), 0)).isin(field.usual_labels)
        expected = expected.where(is_usual, describe_usual_times(field))
        is_firm |= ~is_usual
    like = pd.Series("text like " * (field.kind == "text"), expected.index, dtype="str")
    note = pd.Series(index=expected.index, dtype="str")
    if (remarks := expectation.remarks) is not None:
        spoken = remarks["given"].notna()
        expected, is_firm = (
            expected.mask(spoken, remarks["expected"]),
            is_firm.mask(spoken, remarks["expected"].notna()),
        )
        given, like, note = remarks["given"].fillna(""), like.mask(spoken, ""), remarks["note"]
    said, wanted = (wording.quoted(texts) if is_text else texts for texts in (value, expected))
    firm = (
        " (expected "
        + like.where(expected.notna(), "")
        + wanted.fillna("no value")
        + ")"
        + (", given its " + given).where(given != "", "")
    )
    remark = firm.where(is_firm, " (" + note.fillna("unusual for its " + given.replace("", "row")) + ")")
    expected = expected.where(is_firm)
    columns = {
        "column_name": field.column,
        "value": value,
        "expected": expected,
        "clause": f"{field.column} is " + said.fillna("missing") + remark,
        "is_firm": is_firm,
        "given": given,
    }
    return pd.DataFrame(columns)
