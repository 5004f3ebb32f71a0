"""Says why a row scored as it did: `amount is 8,220.00 (expected 20 to 140); expense is "Hotels" (...)`."""

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Typed
from anollm_pipeline.columns.text import fold
from anollm_pipeline.detectors.base import REASON_TYPES, no_reasons
from anollm_pipeline.model.bins import Field, cut
from anollm_pipeline.model.scorer import Evidence, Expectation
from anollm_pipeline.model.wording import describe_expected, describe_values, quoted

_MOST = 3  # columns in one reason
_LEAST_SHARE = 0.25  # of the first column's contribution, for another to be named
_LEAST_VAGUE_SHARE = 0.6  # the same, where the sentence could offer no firm value in its place
_SHOWN_CHARACTERS = 120


def by_column(fields: list[Field], contributions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first field of each column, and [rows, columns] of contributions. A column's fields are adjacent."""
    starts = np.flatnonzero(
        [i == 0 or field.column != fields[i - 1].column for i, field in enumerate(fields)]
    )
    return starts, np.add.reduceat(contributions, starts, axis=1)


def explain_rows(fields: list[Field], rows: Typed, evidence: Evidence) -> tuple[pd.Series, pd.DataFrame]:
    """Each row's sentence, and its parts in the form of the `reasons` view."""
    if not len(rows):
        return no_reasons(0)
    starts, columns = by_column(fields, evidence.contributions)
    top = np.argsort(-columns, axis=1, kind="stable")[:, :_MOST]
    sizes = np.take_along_axis(columns, top, axis=1)
    shown = sizes > _LEAST_SHARE * sizes[:, :1]
    shown[:, 0] = True
    row, rank = np.nonzero(shown)
    column = top[row, rank]

    # A time speaks through whichever of its fields is oddest.
    field = starts[column]
    for index, (start, end) in enumerate(zip(starts, [*starts[1:], len(fields)], strict=True)):
        if end - start > 1:
            mine = column == index
            field[mine] += evidence.contributions[row[mine], start:end].argmax(1)

    groups = [(index, np.flatnonzero(field == index)) for index in np.unique(field)]
    parts = [_parts(fields[i], rows, row[places], evidence.expected(i, row[places])) for i, places in groups]
    table = pd.concat(parts).iloc[np.argsort(np.concatenate([places for _, places in groups]))]
    table = table.reset_index(drop=True).assign(row=row, rank=rank + 1, contribution=sizes[row, rank])

    clauses = table["clause"].set_axis(row)
    said = table["is_firm"].to_numpy() | (sizes[row, rank] > _LEAST_VAGUE_SHARE * sizes[row, 0])
    sentences = clauses[rank == 0]
    for later in range(1, rank.max() + 1):
        more = "; " + clauses[said & (rank == later)]
        sentences = sentences + more.reindex(sentences.index, fill_value="")
    return sentences.reset_index(drop=True).rename(None), table[list(REASON_TYPES)]


def _parts(field: Field, rows: Typed, positions: np.ndarray, expectation: Expectation) -> pd.DataFrame:
    value = cut(describe_values(field, rows, positions), _SHOWN_CHARACTERS)
    expected = cut(describe_expected(field, expectation.values, len(positions)), _SHOWN_CHARACTERS)
    is_text = rows.values[field.column].dtype == "str"
    said, wanted = (quoted(texts) if is_text else texts for texts in (value, expected))
    if field.kind == "text":
        wanted = "text like " + wanted
    elif np.any(expectation.is_vague):
        wanted = wanted.mask(expectation.is_vague, "another, such as " + wanted)
    if field.kind == "gap":
        is_range = ~wanted.str.endswith(f" {field.since}")
        wanted = wanted.mask(value.isna() & is_range, wanted + f" after {field.since}")
    if (unreadable := rows.unreadable.get(field.column)) is not None:
        typed = cut(unreadable.reindex(positions).reset_index(drop=True).astype("str"), _SHOWN_CHARACTERS)
        needed = "a number" if field.kind == "number" else "a time"
        value, said = typed.fillna(value), quoted(typed).fillna(said)
        expected, wanted = expected.mask(typed.notna(), needed), wanted.mask(typed.notna(), needed)
    said, wanted = said.fillna("missing"), wanted.fillna("no value")
    # A cell can count against a row and yet be the likeliest, if the row as a whole is far from any other.
    unremarkable = (fold(value) == fold(expected) if is_text else value == expected) | (
        value.isna() & expected.isna()
    )
    clause = f"{field.column} is " + said + (" (expected " + wanted + ")").mask(unremarkable, "")
    is_firm = ~(unremarkable.to_numpy() | expectation.is_vague) | (field.kind == "text")
    return pd.DataFrame(
        {
            "column_name": field.column,
            "value": value,
            "expected": expected,
            "clause": clause,
            "is_firm": is_firm,
        }
    )
