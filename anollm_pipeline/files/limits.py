"""How wide a file and how long a cell or a line may be."""

from anollm_pipeline.errors import UserError

MAX_COLUMNS = 2000
MAX_CELL_BYTES = 1_000_000
MAX_LINE = 16 * MAX_CELL_BYTES  # characters


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise UserError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer columns.")


def cell_too_long(line: int, more: str = "") -> UserError:
    return UserError(
        f"line {line} has a cell of over {MAX_CELL_BYTES:,} bytes, which is the limit. Shorten it.{more}"
    )
