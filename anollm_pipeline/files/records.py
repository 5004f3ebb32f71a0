"""A line of a sheet or a text file as its cells, before anything is known about the columns."""

import re
from collections.abc import Sequence
from datetime import timedelta

from anollm_pipeline.columns.numbers import CURRENCY_WORDS

type Cells = Sequence[str | None]
type Record = tuple[int, Cells]  # with the line's number

_DIGITS = r"[-+\d.,:/' \xa0\u202fTZe]*"
_VALUE = re.compile(
    rf"\W*(?:(?:{CURRENCY_WORDS}) )?\d{_DIGITS}(?:{CURRENCY_WORDS}|[AP]M|UTC)?\W*"
    rf"|\s*\d\d?[- ][A-Za-z]{{3}}[- ]\d\d{_DIGITS}(?:[AP]M)?"
)


def is_value(cell: str | None) -> bool:
    """Whether a cell looks like a number, a date or a time, as a column's name seldom does."""
    return cell is not None and len(cell) < 50 and _VALUE.fullmatch(cell) is not None


def in_hours(duration: timedelta) -> str:
    """As a sheet shows it, and as it would be saved in CSV."""
    minutes, seconds = divmod(round(abs(duration).total_seconds()), 60)
    return f"{'-' * (duration.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def filled(cells: Cells) -> list[str]:
    return [cell for cell in cells if cell and not cell.isspace()]


def value_columns(rows: Sequence[Cells]) -> list[int]:
    """The positions at which most of these equally long rows hold a number, a date or a time."""
    columns = enumerate(zip(*rows, strict=True))
    return [position for position, cells in columns if sum(map(is_value, cells)) > len(cells) / 2]
