"""Which separator a text file has, as its first lines show it."""

import re
from collections import Counter

import numpy as np

from anollm_pipeline.columns.text import matches
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.header import HEAD, find_header, looks_like_data
from anollm_pipeline.files.limits import MAX_COLUMNS, check_width
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.parsing import parse, parse_padded
from anollm_pipeline.files.quoting import Dialect, Text, records
from anollm_pipeline.files.records import Record, filled, value_columns

_SEPARATORS = "\t;|,"  # the earlier wins a tie, since cells hold commas far more often than tabs
_ONE_COLUMN = "\x1f"
_WIDEST = 16_385  # a spreadsheet may write every column that it has, and a separator after the last
_DECLARED = r'"?sep=(.)"?'  # a first line by which a file tells Excel its separator


def find_dialect(text: Text, start: str, options: ReadOptions) -> tuple[Dialect, list[Record]]:
    """The dialect under which a header and most lines below it have the same number of cells."""
    declared, header_row = re.match(_DECLARED + "\n", start), options.header_row
    given = options.separator or (declared[1] if declared else None)
    marks = given or [mark for mark in _SEPARATORS if mark in start]
    heads = {mark: _head(text, Dialect(mark), header_row) for mark in marks}
    fits = {mark: fit for mark, head in heads.items() if head and (fit := _fit(head, header_row))}
    if not fits:
        dialect = Dialect(options.separator or _ONE_COLUMN)
        head = _head(text, dialect, header_row)
        if header_row is None and not options.separator:
            _check_one_column([filled(cells)[0] for _, cells in head])
        return dialect, head
    separator = max(fits, key=fits.__getitem__)
    names = heads[separator][max(find_header(heads[separator], header_row), 0)][1][1:]
    dialect = Dialect(separator, padded=all(name.startswith(" ") for name in filled(names)))
    return dialect, _head(text, dialect, header_row) if dialect.padded else heads[separator]


def _head(text: Text, dialect: Dialect, header_row: int | None) -> list[Record]:
    head: list[Record] = []
    wanted = HEAD + (header_row or 0)
    for stretch in records(text, dialect):
        rows = np.flatnonzero(~matches(stretch.written, f"^{_DECLARED}$"))[: wanted - len(head)]
        regular = stretch.regular.take(rows)
        likely = regular[-1].as_py().count(dialect.separator) + 1 if len(rows) else 1
        widths, table = parse(regular, dialect.separator, min(likely, MAX_COLUMNS))
        if len(rows) and not head and widths[0] > _WIDEST:
            check_width(int(widths[0]))
        kept = widths <= _WIDEST
        if len(table) < len(rows):
            widest = widths[kept].max(initial=1)
            table = parse_padded(regular.filter(kept), dialect.separator, widths[kept], widest)
        parsed = zip(*(column.fill_null("").to_pylist() for column in table.columns), strict=True)
        for line, width, cells in zip(stretch.lines[rows[kept]].tolist(), widths[kept], parsed, strict=True):
            if filled(cells):
                check_width(len(filled(cells)) * (not head))
                head.append((line, list(cells[:width])))
        if len(head) == wanted:
            break
    return head


def _fit(head: list[Record], header_row: int | None) -> tuple[bool, bool, int, bool] | None:
    """How well a separator suits the lines that it made, or None if it does not."""
    position = max(find_header(head, header_row), 0)
    header, body = head[position][1], head[position + 1 :]
    widths = Counter(len(cells) for _, cells in body if len(cells) > 1)
    agreeing = widths[len(header)] + max(widths[len(header) - 1], widths[len(header) + 1]) * (position == 0)
    # Below a one-word first line, commas may be no more than the punctuation of a single column.
    is_table = agreeing > 0 and agreeing >= 0.8 * len(body) - 1 and not looks_like_data(header, body)
    if len(header) < 2 or (position and len(head[0][1]) == 1 and not is_table):
        return None
    # A mark before a space is punctuation, and so is one that another outnumbers, as in Debit|Credit.
    own = sum(not (name or "").startswith(" ") for name in header[1:])
    others = max(len(re.findall(f"[{mark}](?! )", "\n".join(filled(header)))) for mark in _SEPARATORS)
    return agreeing >= len(body) / 2, own > others, agreeing, position == 0


def _check_one_column(lines: list[str]) -> None:
    """Refuse a table that is packed into one column, where none of its numbers would be checked."""
    for mark in (*_SEPARATORS, "~", "^", None):
        rows = [line.split(mark) for line in lines]
        even = len(rows) > 3 and len({len(row) for row in rows}) == 1
        if even and len(rows[0]) > (1 if mark else 2) and value_columns(rows[1:]):  # 12 kg is one cell
            raise UserError(
                f"each line is one cell, though it seems to hold {len(rows[0])} with {mark or ' '!r} between "
                "them. Set separator, or save it with commas between the columns and no quotes around whole "
                "lines. If it is one column, set header_row."
            )
