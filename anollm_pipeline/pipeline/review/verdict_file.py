"""Reads verdicts from a file: an export of the queue, or any table of ids and verdicts."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from anollm_pipeline.columns.names import match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, Reject, read_file
from anollm_pipeline.files.read import sheet_heads
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.export_mark import FINDINGS, FOLDED, MARK, ROWS, ExportMark
from anollm_pipeline.pipeline.review.since_export import Entry, still_open
from anollm_pipeline.pipeline.review.verdicts import (
    VERDICTS,
    Recorded,
    Verdict,
    record,
    user_name,
    would_cover,
)
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

_HEADERS = {
    "row_id": "_row_id",
    "verdict": "verdict",
    "note": "note",
    "reviewer": "reviewer",
    "batch": "_batch",
    "model": "_model",
    "finding": "_finding",
    "owner": "owner",
    "score": "anomaly_score",
    "reason": "anomaly_reason",
    "mark": MARK,
}
_MATTERS = re.compile(rf"{'|'.join(VERDICTS)}|[0-9a-f]{{10}}", re.IGNORECASE)  # a verdict or an id


class Outcome(NamedTuple):
    recorded: Recorded
    notes: list[str]  # on the lines that were passed over or refused


class _MarkGone(UserError):
    """One sheet of an exported queue has lost its marks."""


class _Sheet(NamedTuple):
    place: str  # as messages name it
    frame: pd.DataFrame
    lines: list[int]
    rejects: list[Reject]

    @property
    def is_export(self) -> bool:
        return bool(match_names([MARK], self.frame.columns))

    @property
    def was_export(self) -> bool:
        """By its other columns, which still tell once its marks are gone."""
        names = ["_row_id", "_finding", "at stake"]
        return len(match_names(names, self.frame.columns)) == len(names)


def record_file(
    table: Table,
    path: Path,
    reviewer: str | None = None,
    *,
    signed: bool = False,
    note: str | None = None,
    owner: str | None = None,
    standing: bool = False,
    until: date | None = None,
    confirm: Callable[[dict[str, str]], None] = lambda covered: None,
) -> Outcome:
    """One bad line records nothing. A blank verdict is passed over, so a file can be filled in by degrees.

    `reviewer` and `note` are for the lines that have none. If `signed`, every verdict is the `reviewer`'s.
    `confirm` gets what standing verdicts would cover, before they are recorded.
    """
    reviewer, entries = reviewer or user_name(), []
    found = [entry for sheet in _sheets(path) for entry in _entries(table, sheet)]
    for entry in found:
        if (given := entry.verdict).verdict:
            signature = reviewer if signed else given.reviewer or reviewer
            given = given._replace(note=given.note or note, reviewer=signature, owner=owner or given.owner)
            entries.append(entry._replace(verdict=given))
    plain = [entry.verdict for entry in entries if not entry.mark]
    _check_versions(
        table, [verdict.row_id for verdict in plain if not (verdict.batch or verdict.finding)], path
    )
    if standing and (asked := still_open(table, entries, again=True).verdicts):
        confirm(would_cover(table, asked))  # before the turn, which must not wait for an answer
    with verdict_log.turn(table):  # so that no verdict comes between the look at the log and the writing
        squared = still_open(table, entries, again=standing)
        recorded, notes = record(table, squared.verdicts, reviewer, standing, until), squared.notes
    if undecided := len(found) - len(entries):
        notes.append(
            f"Passed over {count(undecided, 'line')} with a note and no verdict. To keep a note, use pending."
        )
    return Outcome(recorded, notes)


def unrecorded(table: Table, path: Path) -> bool:
    """Whether a file is an export of a queue that holds a reviewer's work, which would be lost with it."""
    try:
        sheets = [sheet for sheet in _sheets(path) if sheet.is_export or sheet.was_export]
    except UserError as error:
        return isinstance(error, _MarkGone)
    try:
        entries = [entry for sheet in sheets for entry in _entries(table, sheet)]
        signed = [
            entry._replace(verdict=entry.verdict._replace(reviewer=entry.verdict.reviewer or user_name()))
            for entry in entries
        ]
        return not all(entry.mark for entry in entries) or still_open(table, signed).repeated < len(entries)
    except UserError:  # such as a misspelt verdict
        return True


def _sheets(path: Path) -> list[_Sheet]:
    """Those that came from `anollm queue`, under any name. With none, the file's one table."""
    heads = {
        name: match_names([MARK, "verdict", "_finding"], head) for name, head in sheet_heads(path).items()
    }
    if not (exported := [name for name, head in heads.items() if MARK in head]):
        return [_read(path, FINDINGS if FINDINGS in heads else None)]
    ours = [name for name, head in heads.items() if name in (FINDINGS, ROWS, FOLDED) or len(head) >= 2]
    if spoilt := [name for name in ours if name not in exported]:
        raise _MarkGone(
            f'The column {MARK} is gone from the sheet "{spoilt[0]}" of {path.name}. Put it back, or delete that sheet.'
        )
    return [_read(path, name) for name in exported]


def _read(path: Path, sheet: str | None) -> _Sheet:
    frame, lines, rejects = read_file(path, ReadOptions(sheet=sheet)).collect()
    return _Sheet(f'the sheet "{sheet}" of {path.name}' if sheet else path.name, frame, list(lines), rejects)


def _entries(table: Table, sheet: _Sheet) -> Iterator[Entry]:
    """The lines that have a verdict or a note."""
    for reject in sheet.rejects:
        if _MATTERS.search(reject.text):  # and not a total that the reviewer added
            raise UserError(f"Line {reject.line} of {sheet.place} cannot be read: {reject.reason}.")
    headers = _headers(table, sheet)
    for line, row in zip(sheet.lines, sheet.frame[list(headers.values())].fillna("").to_numpy(), strict=True):
        cells = dict.fromkeys(_HEADERS) | {
            f: cell.strip() or None for f, cell in zip(headers, row, strict=True)
        }
        verdict, finding, mark = (cells.pop(name) or "" for name in ("verdict", "finding", "mark"))
        row_id, place = cells.pop("row_id") or "", f"line {line} of {sheet.place}"
        if not verdict:
            if cells["note"] and sheet.is_export:
                yield Entry(Verdict(row_id, ""), finding, None, place)
            continue
        if verdict.lower() not in VERDICTS:
            raise UserError(f"The verdict on {place} must be {', '.join(VERDICTS[:-1])} or {VERDICTS[-1]}.")
        its_mark = _mark(table, mark, finding, place) if sheet.is_export else None
        given = Verdict(row_id, verdict.lower(), mark=mark or None, finding=finding or None, **cells)
        if not row_id or (its_mark and its_mark.sheet == FINDINGS):
            given = given._replace(row_id=finding, finding=None)
        if its_mark:  # only a line on a whole finding has a cell for its owner
            given = given._replace(
                exported=its_mark.sequence, owner=given.owner if its_mark.content else None
            )
        yield Entry(given, finding, its_mark, place)


def _headers(table: Table, sheet: _Sheet) -> dict[str, str]:
    """By field, the headers to read. The others are cells of the table's own, whatever their names."""
    present = match_names([*_HEADERS.values(), "reviewer_1"], sheet.frame.columns)
    found = {field: present[name] for field, name in _HEADERS.items() if name in present}
    if sheet.is_export:
        if lacking := [_HEADERS[f] for f in ("verdict", "finding", "row_id", "batch") if f not in found]:
            raise UserError(
                f"The column {lacking[0]} is gone from {sheet.place}. Put it back, or export again."
            )
        return {field: name for field, name in found.items() if field not in ("model", "score", "reason")}
    if found.keys().isdisjoint(["row_id", "finding"]) or "verdict" not in found:
        raise UserError(
            f"{sheet.place} needs the columns verdict and _row_id or _finding, and may have note and reviewer."
        )
    if sheet.was_export:
        raise UserError(f"The column {MARK} is gone from {sheet.place}. Put it back, or export again.")
    if "row_id" in found:
        found.pop("owner", None)
    # In an export of a view, the table's own reviewer is a cell of the row, unless another stands beside it.
    typing = table.typing()
    if (
        typing
        and match_names(["reviewer"], typing.columns)
        and "batch" in found
        and "reviewer_1" not in present
    ):
        found.pop("reviewer", None)
    return found


def _mark(table: Table, cell: str, finding: str, place: str) -> ExportMark:
    if not (mark := ExportMark.parse(cell, finding)):
        raise UserError(
            f"On {place}, _finding and {MARK} do not belong together, as after a sort of only some columns. "
            "Nothing was recorded. Undo that change, or export again."
        )
    if mark.table != table.name:
        raise UserError(f"The finding on {place} is of the table {mark.table}, and not of {table.name}.")
    return mark


@sql.retried
def _check_versions(table: Table, row_ids: list[str], path: Path) -> None:
    """Refuse to guess which version a file means, where an older one was in the queue and got no verdict."""
    if not row_ids:
        return
    views = Views(table.layout)
    with sql.connect() as db:
        db.register("given", pa.table({"_row_id": row_ids}))
        doubtful = db.sql(f"""
            SELECT _row_id FROM (SELECT _row_id, _cells FROM ({views.every("flagged")}))
            SEMI JOIN given USING (_row_id)
            ANTI JOIN (FROM ({views.findings.row_verdicts()}) WHERE is_decided) USING (_row_id, _cells)
            ANTI JOIN (SELECT _row_id, _cells FROM ({views.newest("scores")})) USING (_row_id, _cells)
            ORDER BY ALL LIMIT 1
        """).fetchall()
    if doubtful:
        raise UserError(
            f"Row {doubtful[0][0]} has been corrected since it was flagged, and {path.name} does not say which "
            "version was seen. Nothing was recorded. Keep the queue's column _batch in the file, or review "
            "that row by its id."
        )
