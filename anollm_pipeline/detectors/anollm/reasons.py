"""The columns behind a row's score: `amount is 8,220.00 (expected 20 to 140)`."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.text import fold
from anollm_pipeline.detectors.anollm.scorer import Evidence
from anollm_pipeline.detectors.anollm.wording import (
    describe_labels,
    describe_ranges,
    describe_usual_times,
    describe_values,
    expected_ends,
)
from anollm_pipeline.evidence.reasons import MOST_PARTS, PART_TYPES
from anollm_pipeline.model.expectation import Expectation
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.bins import Field
from anollm_pipeline.profile.cells import Cells

_LEAST_SHARE = 0.25  # of the first column's contribution, for another to be named
_LEAST_VAGUE_SHARE = 0.6  # the same, where the sentence could offer no firm value in its place
_NO_TEXTS = pd.Series(dtype="str")


def top_parts(rows: Cells, evidence: Evidence, columns: pd.DataFrame) -> pd.DataFrame:
    """Each row's weightiest `columns` of contributions, as in PART_TYPES."""
    fields = evidence.fields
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

    # A time speaks through whichever of its fields is oddest. A column with no field has only a check against it.
    speaker = np.full(len(row), -1)
    for index in np.unique(column):
        if len(own := np.flatnonzero([field.column == columns.columns[index] for field in fields])):
            places = np.flatnonzero(column == index)
            speaker[places] = own[evidence.contributions[np.ix_(row[places], own)].argmax(1)]
    names = pd.Series(columns.columns.array.take(column), dtype="str")
    table = _worded(fields, rows, evidence, row, speaker, names).assign(
        row=row, contribution=sizes[row, rank]
    )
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


def _worded(
    fields: list[Field],
    rows: Cells,
    evidence: Evidence,
    row: np.ndarray,
    speaker: np.ndarray,
    names: pd.Series,
) -> pd.DataFrame:
    """For the cells at each `row` and field. All fields are worded at once, since each step has a fixed cost."""
    every, remarks = pd.RangeIndex(len(row)), evidence.remarks(row, speaker)
    is_spoken = remarks["given"].notna().to_numpy()
    is_firm = remarks["expected"].notna().to_numpy(copy=True)
    is_quoted, is_like, is_label = np.zeros((3, len(row)), dtype=bool)
    values, expectations = [_NO_TEXTS], [remarks["expected"][is_spoken]]
    for index in np.unique(speaker[speaker >= 0]):
        field, mine = fields[index], np.flatnonzero(speaker == index)
        values.append(describe_values(field, rows, row[mine]).set_axis(mine))
        is_quoted[mine] = rows[field.column].dtype == "str"
        if len(mine := mine[~is_spoken[mine]]):
            expected, is_firm[mine] = _expected(field, rows, row[mine], evidence.expected(index, row[mine]))
            expectations.append(expected.set_axis(mine))
            is_like[mine], is_label[mine] = field.kind == "text", field.bins is None
    value, expected = (pd.concat(texts).reindex(every) for texts in (values, expectations))

    # A cell can count against a row and yet be the likeliest, if the row as a whole is far from any other.
    as_expected = ((value == expected) | (value.isna() & expected.isna())).to_numpy(copy=True)
    compared = is_label & is_firm
    as_expected[compared] |= (fold(value[compared]) == fold(expected[compared])).to_numpy()
    is_firm &= is_spoken | ~as_expected

    given = remarks["given"].fillna("")
    is_given = (given != "").to_numpy()
    mark, wanted_mark = (
        wording.only_where(is_quoted & each.notna().to_numpy(), '"') for each in (value, expected)
    )
    like = wording.only_where(is_like & expected.notna().to_numpy(), "text like ")
    wanted = like, wanted_mark, expected.fillna("no value"), wanted_mark
    firm = wording.together("expected ", *wanted, ")", wording.only_where(is_given, ", given its "), given)
    vague = wording.together("unusual for its ", given, wording.only_where(~is_given, "row"), ")")
    remark = firm.where(is_firm, wording.together(remarks["note"], ")").fillna(vague))
    clause = wording.together(names, " is ", mark, value.fillna("missing"), mark, " (", remark)
    columns = {"value": value, "expected": expected.where(is_firm), "clause": clause.where(speaker >= 0)}
    return pd.DataFrame(
        columns | {"column_name": names, "is_firm": is_firm, "given": given, "signal": remarks["signal"]}
    )


def _expected(
    field: Field, rows: Cells, positions: np.ndarray, expectation: Expectation
) -> tuple[pd.Series, np.ndarray]:
    """In words, and whether it is firm enough to be held against the cell."""
    is_firm = np.full(len(positions), True) & ~(np.asarray(expectation.is_vague) & (field.kind != "text"))
    if field.bins:
        numbers = field.numbers(rows.rows)[positions]
        ends = expected_ends(field, expectation.values, len(positions))
        is_within = (ends[:, 0] <= numbers) & (numbers <= ends[:, 1])
        return describe_ranges(field, ends, numbers), is_firm & ~is_within
    expected = describe_labels(field, expectation.values, len(positions))
    if not field.usual_labels:
        return expected, is_firm
    is_usual = field.cells(rows.rows, 0)[positions].isin(field.usual_labels)
    return expected.where(is_usual, describe_usual_times(field)), is_firm | ~is_usual
