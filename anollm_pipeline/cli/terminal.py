"""Text for the terminal, in which users' cells stay text."""

from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

import click

_CELL_WIDTH = 40


def printable(text: str) -> str:
    """On one line, and with no character that a terminal would take for a command."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def shortened(cell: str) -> str:
    return cell if len(cell) <= _CELL_WIDTH else cell[: _CELL_WIDTH - 1] + "…"


def say(text: str = "", **style: Any) -> None:
    click.secho(printable(text), **style)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, with numbers to the right. Nothing is cut or wrapped."""
    rows = list(rows)
    numeric = [any(isinstance(row[i], Number) for row in rows[:100]) for i in range(len(header))]
    lines = [[printable("" if cell is None else str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (c.rjust(w) if n else c.ljust(w) for c, w, n in zip(line, widths, numeric, strict=True))
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or None)
