"""The options that say how to read a file, for every command that takes one."""

from collections.abc import Callable

import click

_READING = [
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number."),
    click.option("--header-row", type=int, help="The line that holds the column names; 0 if none does."),
    click.option("--encoding", metavar="NAME", help="Such as cp1251."),
    click.option("--separator", metavar="MARK", help='What stands between cells, such as ";" or tab.'),
    click.option("--decimal", metavar="MARK", help='"." or ",", for numbers such as 1.234.'),
    click.option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y."),
]


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_READING):
        command = option(command)
    return command
