"""Export rows as CSV, Parquet or an Excel workbook."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import TEXT, as_text, matches
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import xlsx

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PLAIN = (pa.float64(), pa.int64(), pa.bool_())


def check_destination(path: Path, suffixes: Sequence[str] = SUFFIXES) -> None:
    """Refuse a path that `write_file` would, before the work that it is to hold."""
    if path.suffix.lower() not in suffixes:
        listed = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise UserError(f"Cannot write {path.name}: its name must end in {listed}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write {path}: it must be a file in a folder that exists and is writable.")


def write_file(rows: pd.DataFrame | pa.Table, path: str | Path) -> None:
    """Write the file whole or not at all. No cell can run as a spreadsheet's formula."""
    path = Path(path)
    check_destination(path)
    table = pa.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else rows
    with replacing(path) as file:
        if separator := _SEPARATORS.get(path.suffix.lower()):
            names = _inert(pa.array(table.column_names, TEXT)).to_pylist()
            table = pa.table([c if c.type in _PLAIN else _inert(as_text(c)) for c in table.columns], names)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(delimiter=separator))
        elif path.suffix.lower() == ".xlsx":
            xlsx.check_size(*table.shape)
            xlsx.write_xlsx(
                file, [xlsx.Sheet("Rows", list(map(xlsx.Column, table.column_names)), _rows(table))]
            )
        else:
            pq.write_table(table.replace_schema_metadata(), file)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to fill, which takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{os.getpid()}.{path.name}"[:200])
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None
    except UserError as error:
        raise UserError(f"Cannot write {path.name}: {error}") from None
    finally:
        partial.unlink(missing_ok=True)


def _rows(table: pa.Table) -> Iterator[tuple]:
    for batch in table.to_batches(10_000):
        yield from zip(*map(_values, batch.columns), strict=True)


def _values(cells: pa.Array) -> list:
    if cells.type == pa.float32():  # by way of its shortest spelling, 26.15 is not 26.149999618
        cells = cells.cast(TEXT).cast(pa.float64())
    try:
        return cells.to_pylist()
    except OverflowError, ValueError:  # a date beyond Python's years, such as SQL's infinity
        return cells.cast(TEXT).to_pylist()


def _inert(cells: pa.Array) -> pa.Array:
    """An apostrophe makes a spreadsheet show =1+1 as text. A number such as -12.50 needs none."""
    risky = matches(cells, r"^(?:\s*[-+=@＝＋－＠].|[\t\r])|^\s*[-+=@]\n")
    risky[risky] = np.isnan(read_numbers(cells.filter(risky)))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
