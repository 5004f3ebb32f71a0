"""How large a file's parts may be. Each limit is checked before the memory is spent."""

from anollm_pipeline.errors import UserError

MAX_COLUMNS = 2000
MAX_CELL_BYTES = 1_000_000
MAX_LINE = 16 * MAX_CELL_BYTES  # characters of a line, or bytes of a Parquet row
MAX_DEPTH = 1000  # levels of JSON
MAX_GZIP_RATIO = 250  # real exports stay far below it, and gzip can reach 1,000
_MAX_UNPACKED = 500_000_000  # bytes of a workbook, which is read whole
_MAX_SHEET_CELLS = 30_000_000  # each takes 32 bytes, even if it is empty

TOO_DEEP = (
    f"its JSON is nested over {MAX_DEPTH:,} levels deep, which is the limit. Export it with plain values."
)


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise UserError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer columns.")


def check_row(size: float) -> None:
    if size > MAX_LINE:
        raise UserError(f"it has a row of over {MAX_LINE:,} bytes, which is the limit. Shorten it.")


def check_unpacked(size: int) -> None:
    if size > _MAX_UNPACKED:
        raise UserError(f"it unpacks to over {_MAX_UNPACKED:,} bytes, which is the limit. Save it as CSV.")


def check_sheet(height: int, width: int) -> None:
    if height * width > _MAX_SHEET_CELLS:
        raise UserError(f"a sheet spans over {_MAX_SHEET_CELLS:,} cells. Delete stray cells, or save as CSV.")
