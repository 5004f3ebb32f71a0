"""The user's own rules: SQL conditions on a typed row."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from anollm_pipeline.errors import UserError

if TYPE_CHECKING:  # pandas, which reading a project file does without
    from anollm_pipeline.columns.typed import Typed

_POSITION = "_position"


class Hits(NamedTuple):
    rule: str
    columns: list[str]  # that the rule reads
    rows: np.ndarray  # positions


def rule_table(rows: Typed, stored: pa.Table | None = None) -> pa.Table:
    """What rules read. `stored` may have more of the rows' columns, but its times are in UTC.

    A rule about weekends or nights means the clock that the cell was written on.
    """
    if stored is None:
        return pa.Table.from_pandas(rows.values.join(rows.ids), preserve_index=False)
    for name in rows.offsets.keys() & set(stored.column_names):
        stored = stored.set_column(stored.column_names.index(name), name, pa.array(rows.values[name]))
    return stored


def check_rules(rules: Mapping[str, str], columns: pa.Schema | None = None) -> None:
    """Refuse a rule that is no SQL condition, or that does not fit the table's columns if those are known."""
    for name, condition in rules.items():
        with _blaming(name):
            duckdb.SQLExpression(condition)
    if rules and columns is not None:
        with _rows(columns.empty_table()) as rows:
            for name, condition in rules.items():
                with _blaming(name):
                    expression = duckdb.SQLExpression(condition)
                    kind = rows.select(expression).types[0]
                    rows.filter(expression).fetchall()
                    rows.filter(_lenient(condition)).fetchall()
                if kind != "BOOLEAN":
                    raise UserError(
                        f'The rule "{name}" gives {kind}, and not true or false. Add a comparison.'
                    )


def apply_rules(rules: Mapping[str, str], table: pa.Table) -> list[Hits]:
    """The rows that meet each rule. A row for which a rule is NULL, or cannot be worked out, does not."""
    hits = []
    with _rows(table.append_column(_POSITION, pa.array(np.arange(len(table))))) as rows:
        for name, condition in rules.items():
            with _blaming(name):
                positions = rows.filter(_lenient(condition)).select(_POSITION).fetchnumpy()[_POSITION]
            hits.append(Hits(name, _columns_read(condition, table.column_names), np.sort(positions)))
    return hits


def _lenient(condition: str) -> duckdb.Expression:
    """One cell that a cast cannot read must not stop the night."""
    return duckdb.SQLExpression(f"TRY({duckdb.SQLExpression(condition)})")


def _columns_read(condition: str, columns: list[str]) -> list[str]:
    text = str(duckdb.SQLExpression(condition)).encode()
    tokens = duckdb.tokenize(text.decode())
    ends = [start for start, _ in tokens[1:]] + [len(text)]
    words = {
        text[start:end].decode().strip().strip('"').lower()
        for (start, _), end in zip(tokens, ends, strict=True)
    }
    return [name for name in columns if name.lower().replace('"', '""') in words]


@contextmanager
def _rows(table: pa.Table) -> Iterator[duckdb.DuckDBPyRelation]:
    with duckdb.connect(config={"enable_external_access": False, "python_enable_replacements": False}) as db:
        yield db.from_arrow(table)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\n\nLINE")[0].split())
        raise UserError(f'The rule "{name}" is not a valid SQL condition on a row. {cause}') from None
