"""Squares the verdicts in a file with what has happened since. A workbook may be days old.

A line is refused where the review page would refuse it: its rows have changed, or a verdict has come meanwhile.
"""

from collections.abc import Sequence
from typing import NamedTuple

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report.run_summary import count, some
from anollm_pipeline.pipeline.review.binding import CHANGED, CONTENT, GONE, Binding
from anollm_pipeline.pipeline.review.export_mark import FINDINGS, ExportMark
from anollm_pipeline.pipeline.review.verdicts import Verdict, register
from anollm_pipeline.store import sql
from anollm_pipeline.store.table import Table

_REPEATED = "it was recorded before"


class Entry(NamedTuple):
    """A line of a file."""

    verdict: Verdict
    finding: str
    mark: ExportMark | None  # None unless the file came from `anollm queue`
    place: str  # as messages name it

    @property
    def is_on_finding(self) -> bool:
        return self.mark is not None and self.mark.sheet == FINDINGS


class Squared(NamedTuple):
    verdicts: list[Verdict]  # to record
    repeated: int  # lines that were recorded before
    refused: list[str]  # a sentence for each of the others

    @property
    def notes(self) -> list[str]:
        repeated = f"Passed over {count(self.repeated, 'verdict')}, which had been recorded before."
        return [repeated] * bool(self.repeated) + some(self.refused)


class _Later(NamedTuple):
    """A verdict since the export, on some of a line's rows."""

    verdict: str
    note: str | None
    owner: str | None
    reviewer: str
    mark: str | None


class _Now(NamedTuple):
    content: str | None = None  # of the line's finding, if that is still stored
    is_corrected: bool = False  # any of the line's rows
    states: Sequence[str] = ()  # of those rows
    later: Sequence[_Later] = ()  # oldest first


@sql.retried
def still_open(table: Table, entries: Sequence[Entry], again: bool = False) -> Squared:
    """`again` records repeats too."""
    _refuse_contradictions(entries)
    with sql.connect() as db:
        register(db, [entry.verdict for entry in entries])
        refusals, found = Binding(table, db).refusals(), _look_up(db)
    reasons = [
        refusals.get(number) or (entry.mark and _why_not(entry, entry.mark, found.get(number, _Now())))
        for number, entry in enumerate(entries)
    ]
    # A finding that is decided anew covers all of its rows, but for those that are given beside it.
    anew = {
        entry.finding for entry, why in zip(entries, reasons, strict=True) if entry.is_on_finding and not why
    }
    verdicts, repeated, refused = [], 0, []
    for entry, why in zip(entries, reasons, strict=True):
        if not why or (why == _REPEATED and (again or entry.finding in anew)):
            verdicts.append(entry.verdict)
        elif why == _REPEATED:
            repeated += 1
        else:
            refused.append(f"Refused {entry.place}, on {entry.finding or entry.verdict.row_id}: {why}.")
    return Squared(verdicts, repeated, refused)


def _why_not(entry: Entry, mark: ExportMark, now: _Now) -> str | None:
    given = entry.verdict
    handed_in = [each for each in now.later if each.mark == given.mark]
    if handed_in and _is_same(given, handed_in[-1]):  # so it takes back no verdict that came after it
        return _REPEATED
    if now.content is None:
        return GONE
    if not now.content.startswith(mark.content) or (now.is_corrected and not mark.content):
        return CHANGED if now.is_corrected else GONE
    if not (others := [each for each in now.later if not _is_own(each, given, mark)]):
        return None
    if set(now.states) == {given.verdict} and _is_same(given, others[-1]):
        return _REPEATED
    return f"{others[-1].reviewer} has called it {others[-1].verdict} since the export"


def _is_same(given: Verdict, recorded: _Later) -> bool:
    said = given.note in (None, recorded.note) and given.owner in (None, recorded.owner)
    return said and recorded.verdict == given.verdict


def _is_own(recorded: _Later, given: Verdict, mark: ExportMark) -> bool:
    """Whether this reviewer handed it in with an earlier state of the same workbook."""
    its = ExportMark.parse(recorded.mark or "", given.finding or given.row_id)
    return recorded.reviewer == given.reviewer and its is not None and its.sequence == mark.sequence


def _refuse_contradictions(entries: Sequence[Entry]) -> None:
    """As between a sheet and a copy of it. One of the two might be passed over, and then the other would win."""
    first: dict[tuple[str, str | None], str] = {}
    for given in (entry.verdict for entry in entries):
        if (said := first.setdefault((given.row_id, given.finding), given.verdict)) != given.verdict:
            raise UserError(f"{given.row_id} is called both {said} and {given.verdict}. Keep one of the two.")


def _look_up(db: sql.Connection) -> dict[int, _Now]:
    """By `number`, for the lines of an export. It needs the tables of a `Binding`."""
    found = db.sql(f"""
        WITH covered AS (
            SELECT number, exported, members.* FROM given JOIN members ON _finding = row_id
            UNION ALL
            SELECT number, exported, members.* FROM given JOIN members ON _finding = finding AND _row_id = row_id
        ), later AS (
            SELECT number, list((verdict, note, owner, reviewer, _export) ORDER BY last) AS later FROM (
                SELECT number, verdict, note, entries.owner, reviewer, _export, max(entries.sequence) AS last
                FROM covered JOIN entries USING (_claim, _cells) WHERE entries.sequence > exported GROUP BY ALL
            ) GROUP BY number
        )
        SELECT number, {CONTENT}, bool_or(state = 'changed'), list(DISTINCT state), any_value(later)
        FROM covered LEFT JOIN later USING (number) WHERE exported IS NOT NULL GROUP BY number
    """).fetchall()
    return {number: _Now._make([*now, list(map(_Later._make, later or []))]) for number, *now, later in found}
