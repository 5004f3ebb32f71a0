"""Cells that no batch can hold. A file that has one can be mended and sent again, but a query would bring it
every night. So a mark takes the cell's place in the result, and its row alone is rejected.
"""

from typing import TYPE_CHECKING

from anollm_pipeline.files.limits import MAX_CELL_BYTES
from anollm_pipeline.store import sql

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

_MARK = "\ufdd0"  # a noncharacter, which Unicode keeps for a program's own use
_TOO_LONG, _NOT_UTF8 = f"{_MARK}too long: ", f"{_MARK}not UTF-8: "
_START = 200  # characters of the cell that follow the mark, for `rejects` to show
_REASONS = {
    _TOO_LONG: f"has over {MAX_CELL_BYTES:,} bytes",
    _NOT_UTF8: "is not UTF-8",
}


def decoded(cell: bytes) -> str:
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return _NOT_UTF8 + cell[:_START].decode(errors="backslashreplace")


def marked(cells: pa.Array) -> pa.Array:
    """Text cells, with marks for those that are too long."""
    import pyarrow.compute as pc  # which an idle run does without

    if cells.nbytes <= MAX_CELL_BYTES:
        return cells
    if not (long := pc.greater(pc.binary_length(cells), MAX_CELL_BYTES)).true_count:
        return cells
    return pc.if_else(
        long, pc.utf8_replace_slice(pc.utf8_slice_codeunits(cells, 0, _START), 0, 0, _TOO_LONG), cells
    )


def marked_in_sql(cell: str, kind: str) -> str:
    """The same in DuckDB, for a cell of this type."""
    mark = f"{sql.text(_TOO_LONG)} || left({cell}::VARCHAR, {_START})"
    fitting = {"VARCHAR": (mark, cell), "JSON": (mark, f"{cell}::VARCHAR"), "BLOB": (f"encode({mark})", cell)}
    if kind not in fitting:
        return cell
    return f"if(strlen({cell}::VARCHAR) > {MAX_CELL_BYTES}, {', '.join(fitting[kind])})"


def with_reasons(rows: pa.Table, reasons: np.ndarray) -> np.ndarray:
    """The reasons to reject these rows, with one for each row that has a mark."""
    import pyarrow.compute as pc

    for name, cells in zip(rows.column_names, rows.columns, strict=True):
        if pc.any(pc.starts_with(cells, _MARK)).as_py():
            for mark, reason in _REASONS.items():
                reasons[pc.starts_with(cells, mark).fill_null(False).to_numpy()] = f'its "{name}" {reason}'
    return reasons
