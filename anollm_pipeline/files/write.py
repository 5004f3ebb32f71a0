"""Export rows as CSV or Parquet."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from anollm_pipeline.columns.numbers import read_numbers
from anollm_pipeline.columns.text import TEXT, as_text, matches
from anollm_pipeline.errors import UserError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PLAIN = (pa.float64(), pa.int64(), pa.bool_())


def check_destination(path: Path) -> None:
    """Refuse a path that `write_file` would, before the work that it is to hold."""
    if path.suffix.lower() not in (*_SEPARATORS, ".parquet"):
        raise UserError(f"Cannot write {path.name}: its name must end in .csv, .tsv or .parquet.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write {path}: it must be a file in a folder that exists and is writable.")


def write_file(rows: pd.DataFrame | pa.Table, path: str | Path) -> None:
    """Write the file whole or not at all. In CSV, no cell can run as a spreadsheet's formula."""
    path = Path(path)
    check_destination(path)
    table = pa.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else rows
    partial = path.with_name(f".{os.getpid()}.{path.name}"[:200])
    try:
        with partial.open("wb") as file:
            if separator := _SEPARATORS.get(path.suffix.lower()):
                names = _inert(pa.array(table.column_names, TEXT)).to_pylist()
                table = pa.table(
                    [c if c.type in _PLAIN else _inert(as_text(c)) for c in table.columns], names
                )
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(delimiter=separator))
            else:
                pq.write_table(table.replace_schema_metadata(), file)
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        partial.unlink(missing_ok=True)


def _inert(cells: pa.Array) -> pa.Array:
    """An apostrophe makes a spreadsheet show =1+1 as text. A number such as -12.50 needs none."""
    risky = matches(cells, r"^(?:\s*[-+=@＝＋－＠].|[\t\r])|^\s*[-+=@]\n")
    risky[risky] = np.isnan(read_numbers(cells.filter(risky)))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
