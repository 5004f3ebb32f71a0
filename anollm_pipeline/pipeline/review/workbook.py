"""The queue as a workbook, in which a reviewer fills in verdicts. `verdict_file` reads them back."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from anollm_pipeline.columns.names import fold_name
from anollm_pipeline.columns.text import spell
from anollm_pipeline.files import limits
from anollm_pipeline.files.write import check_destination, replacing, write_file
from anollm_pipeline.files.xlsx import MAX_TEXT, Column, Sheet, write_xlsx
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.export_mark import FINDINGS, FOLDED, MARK, ROWS, ExportMark
from anollm_pipeline.pipeline.review.queue import Line, drafted_columns, read_queue
from anollm_pipeline.pipeline.review.verdicts import VERDICTS
from anollm_pipeline.store import verdict_log
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table

_MOST_CELLS = 2_000_000  # in a sheet, so that it opens, and is read back, within a minute
_LONGEST = MAX_TEXT // 2  # characters, each of which may count twice
_MONEY = "#,##0.00########"
_ENTRIES = [
    Column("verdict", "entry", 12, choices=VERDICTS),
    Column("note", "entry", 24),
    Column("reviewer", "entry", 12),
]
_OWNER = Column("owner", "entry", 12)
_IDS = [Column(name, "faint", 14) for name in ("_row_id", "_batch", MARK)]
_HELP = [
    (
        FINDINGS,
        "A line for each finding, worst first, with one of its rows. A verdict here is on all of its rows.",
    ),
    (
        ROWS,
        "The rows of the findings that have several. A verdict here is on that row, and beats the finding's.",
    ),
    (
        FOLDED,
        "Other findings on the same rows, if there are any. One that gets no verdict here comes to the queue later.",
    ),
    ("Orange cells", "The cells that the reason is about."),
    ("normal", "It is right. The next training learns it, and later rows like it stay out of the queue."),
    ("anomaly", "It is wrong."),
    ("accepted", "It is right, but not to be learned."),
    ("pending", "Its owner is looking into it. It stays in the queue."),
    (
        "No verdict",
        "The line is passed over, with its note. You can fill in more and hand the workbook in again.",
    ),
    ("Editing", "Sort, filter, delete lines, and add columns or sheets. Leave the grey columns as they are."),
]


class Written(NamedTuple):
    findings: int
    rows: int  # on the second sheet
    notes: list[str]  # what was left out


def write_queue(
    table: Table,
    path: Path,
    kinds: Collection[str] = (),
    findings: Collection[str] | None = None,
    limit: int | None = None,
) -> Written:
    """The findings that await a verdict. A file that is no .xlsx gets the first sheet alone."""
    check_destination(path)
    typing, is_workbook = table.typing(), path.suffix.lower() == ".xlsx"
    columns = list(typing.columns) if typing else []
    room = _MOST_CELLS // (len(columns) + 17)
    # Read first, so that a verdict that comes meanwhile counts as one that the reviewer has not seen.
    sequence = verdict_log.last_sequence(table)
    queue = read_queue(table, min(limit or room, room), kinds, findings, members=room * is_workbook)
    notes = []
    if len(queue.top) < min(queue.findings, limit or queue.findings):
        notes.append(
            f"It has room for the worst {room:,} of {queue.findings:,} findings. Export the rest afterwards."
        )
    first = _sheet(table, FINDINGS, queue.top, columns, sequence)
    if not is_workbook:
        write_file(_as_table(first), path)
        return Written(len(queue.top), 0, notes)
    if queue.members_left_out:
        notes.append(
            f"The sheet {ROWS} has no room for {count(queue.members_left_out, 'more row')} of the largest "
            "findings. A verdict on a finding covers those too."
        )
    limits.check_width(len(first.columns))  # or it could not be read back
    about = [
        ("This workbook", f"The review queue of {table.name}, on {now():%Y-%m-%d at %H:%M} UTC."),
        *(("Left out", note) for note in notes),
        *_HELP,
        ("Handing it in", f"Upload it on the review page, or run: anollm review {table.name} --from FILE"),
    ]
    sheets = [
        first,
        _sheet(table, ROWS, queue.members, columns, sequence),
        *([_sheet(table, FOLDED, queue.folded, columns, sequence)] if queue.folded else []),
        Sheet("Help", [Column("what", width=16), Column("meaning", "wrapped", 110)], about, filters=False),
    ]
    with replacing(path) as file:
        write_xlsx(file, sheets)
    return Written(len(queue.top), len(queue.members), notes)


def _sheet(table: Table, name: str, lines: Sequence[Line], columns: list[str], sequence: int) -> Sheet:
    facts = {Column("kind", width=12): [line.kind for line in lines]} if name == ROWS else _facts(lines)
    # The table's own columns keep their names, but for those that are read back.
    theirs = _apart(columns, [column.name for column in (*_ENTRIES, _OWNER, *_IDS)], f" of {table.name}")
    ours = _apart([column.name for column in facts], theirs, " of finding")
    amount, files = drafted_columns(table).get("amount"), {batch.id: batch.file for batch in table.batches()}
    named = [column._replace(name=shown) for column, shown in zip(facts, ours, strict=True)]
    before = [*_ENTRIES, Column("_finding", "faint", 16), *[_OWNER] * (name != ROWS), *named]
    own = [
        Column(shown, number_format=_MONEY if column == amount else "General")
        for column, shown in zip(columns, theirs, strict=True)
    ]
    source = Column(_apart(["file and line"], theirs, " of finding")[0])
    rows = [
        [
            *[None] * len(_ENTRIES),
            line.finding,
            *[line.owner] * (name != ROWS),
            *map(_fitted, [*figures, *(line.cells[column] for column in columns)]),
            f"{files.get(line.batch, line.batch)}:{line.line}" if line.row_id else None,
            line.row_id,
            line.batch,
            _mark(table, name, sequence, line),
        ]
        for line, *figures in zip(lines, *facts.values(), strict=True)
    ]
    places = {column: len(before) + position for position, column in enumerate(columns)}
    marked = {number: {places[column] for column in line.odd} for number, line in enumerate(lines)}
    return Sheet(name, [*before, *own, source, *_IDS], rows, marked, frozen_columns=1)


def _facts(lines: Sequence[Line]) -> Mapping[Column, list[Any]]:
    facts: dict[Column, list[Any]] = {
        Column("priority", width=12): [round(line.priority) for line in lines],
        Column("kind", width=12): [line.kind for line in lines],
        Column("rows", width=9): [line.rows for line in lines],
        Column("at stake", number_format="#,##0.00"): [line.amount for line in lines],
        Column("reason", "wrapped", 80): [line.reason for line in lines],
    }
    if any(hosts := [line.folded_into for line in lines]):
        facts[Column("folded into", width=16)] = hosts
    return facts


def _mark(table: Table, sheet: str, sequence: int, line: Line) -> str:
    on, content = (ROWS, "") if sheet == ROWS else (FINDINGS, line.content)
    return ExportMark(table.name, on, sequence, content).spelled(line.finding)


def _apart(names: Sequence[str], others: Iterable[str], suffix: str) -> list[str]:
    """The names, with a suffix on those that a reader of headers would take for one of the others."""
    taken, found = set(map(fold_name, others)), []
    for name in names:
        if fold_name(name) in taken:
            while fold_name(name) in taken | set(map(fold_name, names)):
                name += suffix
        found.append(name)
    return found


def _fitted(cell: Any) -> Any:
    return f"{cell[: _LONGEST - 4]} […]" if isinstance(cell, str) and len(cell) > _LONGEST else cell


def _as_table(sheet: Sheet) -> pa.Table:
    """A column of numbers or times with an unreadable cell is text."""
    rows, columns = list(sheet.rows), []
    for position in range(len(sheet.columns)):
        cells = [row[position] for row in rows]
        is_text = any(isinstance(cell, str) for cell in cells) or all(cell is None for cell in cells)
        columns.append(pa.array(map(spell, cells), pa.string()) if is_text else pa.array(cells))
    return pa.table(columns, [column.name for column in sheet.columns])
