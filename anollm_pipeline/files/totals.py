"""Whether a line sums up or comments on a table's rows. In doubt it is a row: Total also sells fuel."""

import re

import numpy as np
import pyarrow as pa

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import TEXT
from anollm_pipeline.files.records import Cells, filled, is_value

_WORD = (
    r"(?:(?:grand|sub|sous|overall)[- ]?)?(?:totals?|totale|totaal|totalt|sum|summe|summa|somme|ergebnis"
    r"|zwischensumme|gesamt(?:summe|betrag|ergebnis)?|razem|celkem|összesen|toplam|yhteensä|i alt|итого|всего"
    r"|合计|总计|小计|汇总|合計|總計|総計|小計|集計|합계)"
)
TOTAL = (
    rf"(?i)^\s*(?:{_WORD}(?: (?:général|general|geral|amount|spend|rows|records|for .*|\(.*\)))?"
    r"|(?:opening|closing) balance|(?:anfangs|end)saldo)[\s:]*$"
)
SUBTOTAL = rf"(?i)^\s*{_WORD}:? | {_WORD}[\s:]*$"  # around a group's name, as in Sales Total


def is_total(cells: Cells, rows: pa.RecordBatch, valued: list[int], sparse: bool) -> bool:
    """Anywhere in a table whose `valued` columns hold numbers or dates."""
    label, *rest = filled(cells)
    position, only_figures = cells.index(label), sparse and all(map(is_value, rest))
    if re.match(TOTAL, label):
        return position in valued or only_figures
    group, found = re.subn(SUBTOTAL, "", label)
    return bool(found) and only_figures and _holds(rows.column(position), group)


def why_footer(cells: Cells, above: pa.RecordBatch, gaps: bool, sparse: bool) -> str | None:
    """At the table's end, less is proof enough."""
    label, *rest = filled(cells)
    is_new = not _holds(above.column(cells.index(label)), label)
    says_so = len(cells) > 1 and re.match(TOTAL, label)
    if sparse and is_new and not rest and label == cells[0] and " " in label.strip() and not is_value(label):
        return "it is a note below the table"
    if says_so and is_new and all(map(is_value, rest)):
        return "it is a total"
    if says_so or (gaps and (label.lower() == "all" or not rest)):
        adds_up = len(_terms(cells, above)) >= (2 if sparse else 5)
    else:  # a sum may be chance unless it is of many different numbers
        adds_up = gaps and len(set(_terms(cells, above))) >= 10
    return "it is a total" if adds_up else None


def _terms(cells: Cells, above: pa.RecordBatch) -> list[float]:
    """The numbers of a column whose sum is in this line."""
    for cell, column in zip(cells, above.columns, strict=True):
        if is_value(cell):
            *terms, total = np.nan_to_num(read_numbers(pa.concat_arrays([column, pa.array([cell], TEXT)])))
            if total and abs(sum(terms) - total) < 0.006:
                return list(filter(None, terms))
    return []


def _holds(column: pa.Array, cell: str) -> bool:
    return column.index(cell).as_py() >= 0
