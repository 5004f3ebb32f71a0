"""The signs that a line sums up or comments on a table's rows, and is not one of them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.files.records import Cells, filled, is_value

TOTAL_WORD = (
    r"(?:totals?|totale|totaal|totalt|sum|summe|summa|somme|ergebnis|zwischensumme"
    r"|gesamt(?:summe|betrag|ergebnis)?|razem|celkem|összesen|toplam|yhteensä|i alt|итого|всего"
    r"|合计|总计|小计|汇总|合計|總計|総計|小計|集計|합계)"
)
TOTAL = (
    rf"(?:(?:(?:grand|sub|sous|overall)[- ]?)?{TOTAL_WORD}"
    r"(?: (?:général|general|geral|amount|spend|rows|records|for .*|\(.*\)))?"
    r"|(?:opening|closing) balance|(?:anfangs|end)saldo)"
)


def says_total(cells: Cells) -> bool:
    """Whether the line begins with a word for a total. Total also sells fuel, so that is not proof."""
    return len(cells) > 1 and bool(re.fullmatch(rf"(?i)\s*{TOTAL}[\s:]*", filled(cells)[0]))


def holds_only_figures(cells: Cells) -> bool:
    """Whether all that follows the line's first words is numbers."""
    return all(map(is_value, filled(cells)[1:]))


def is_subtotal(cells: Cells, rows: pa.RecordBatch) -> bool:
    """A spreadsheet's "Sales Total" or "Total Sales", in a column that holds Sales."""
    label = filled(cells)[0]
    group, found = re.subn(rf"(?i)^(?:sub)?{TOTAL_WORD}:? | (?:sub)?{TOTAL_WORD}:?$", "", label.strip())
    return bool(found) and holds_only_figures(cells) and _holds(rows.column(cells.index(label)), group)


def is_note(cells: Cells) -> bool:
    """A few words in the first column, and nothing else."""
    return len(filled(cells)) == 1 and len((cells[0] or "").split()) > 1 and not is_value(cells[0])


def has_occurred(cells: Cells, above: pa.RecordBatch) -> bool:
    """Whether the line's first words are an ordinary value of their column."""
    first = filled(cells)[0]
    return _holds(above.column(cells.index(first)), first)


def adds_up(cells: Cells, above: pa.RecordBatch, fewest: int) -> bool:
    """Whether one of the line's cells is the sum of its column, and of at least `fewest` numbers."""
    for cell, column in zip(cells, above.columns, strict=True):
        if is_value(cell):
            values = np.nan_to_num(read_numbers(pa.concat_arrays([column, pa.array([cell], TEXT)])))
            if values[-1] and abs(values[:-1].sum() - values[-1]) < 0.006:
                return bool(np.count_nonzero(values[:-1]) >= fewest)
    return False


def _holds(column: pa.Array, cell: str) -> bool:
    return pc.index(column, cell).as_py() >= 0
