"""Squares the verdicts in an exported queue with what has happened since. A workbook may be days old."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review.export_mark import FINDINGS, ExportMark
from anollm_pipeline.pipeline.review.verdicts import Verdict
from anollm_pipeline.store import sql
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views

_MOST_NAMED = 5
_REPEATED = "which had been recorded before"
_DECIDED = "on which someone else has decided since the export"
_GONE = "whose finding has been dropped or replaced since the export"


class Entry(NamedTuple):
    """A line of a file."""

    verdict: Verdict  # with the line's row
    finding: str
    mark: ExportMark | None  # None unless the file came from `anollm queue`

    @property
    def is_on_finding(self) -> bool:
        return self.mark is not None and self.mark.sheet == FINDINGS


class _Now(NamedTuple):
    is_live: bool  # the finding
    is_stored: bool  # the row's version
    is_in_finding: bool  # that version, in any
    is_whole: bool  # whether each row of the finding has a verdict
    later: list[dict]  # the verdicts since the export, oldest first: on the finding, or else on the row
    handed_in: dict | None  # what this very line said when it was last recorded


def still_open(
    table: Table, entries: Sequence[Entry], again: bool = False
) -> tuple[list[Verdict], list[str]]:
    """The verdicts to record, and a sentence for each reason to pass others over. `again` records repeats too."""
    _refuse_contradictions(entries)
    excepted = {entry.verdict.row_id for entry in entries if not entry.is_on_finding}
    reasons: dict[int, str | None] = {}
    found = _look_up(table, entries) if entries else []
    for position, (entry, now) in enumerate(zip(entries, found, strict=True)):
        later = [v for v in now.later if not (entry.is_on_finding and v["row_id"] in excepted)]
        reason = _why_not(entry, now._replace(later=later))
        reasons[position] = None if again and reason == _REPEATED else reason
    # A finding that is decided anew covers all of its rows, but for those that are given beside it.
    anew = {e.finding for i, e in enumerate(entries) if e.is_on_finding and not reasons[i]}
    verdicts, passed = [], defaultdict(list)
    for position, (entry, now) in enumerate(zip(entries, found, strict=True)):
        reason = reasons[position]
        if reason and not (reason == _REPEATED and entry.finding in anew):
            passed[reason].append(entry.finding)
        elif entry.is_on_finding and now.is_live:
            verdicts.append(entry.verdict._replace(row_id=entry.finding, batch=None))
        else:
            verdicts.append(entry.verdict)
    return verdicts, [_sentence(reason, findings) for reason, findings in passed.items()]


def _why_not(entry: Entry, now: _Now) -> str | None:
    # Where a finding went with the correction of its row, the verdict still holds for the version that was seen.
    stands_alone = now.is_stored and not (entry.is_on_finding and now.is_in_finding)
    if not (stands_alone or (entry.is_on_finding and now.is_live)):
        return _GONE
    given, newest = entry.verdict, {verdict["row_id"]: verdict for verdict in now.later}.values()
    if any(
        v["reviewer"] != given.reviewer and v["verdict"] not in (given.verdict, "pending") for v in newest
    ):
        return _DECIDED
    if now.handed_in and _is_same(given, now.handed_in):  # so it takes back no verdict that came after it
        return _REPEATED
    is_same = [_is_same(given, verdict) for verdict in newest]
    return _REPEATED if is_same and all(is_same) and (now.is_whole or not entry.is_on_finding) else None


def _is_same(given: Verdict, recorded: dict) -> bool:
    return recorded["verdict"] == given.verdict and given.note in (None, recorded["note"])


def _refuse_contradictions(entries: Sequence[Entry]) -> None:
    """As between a sheet and a copy of it. One of the two might be passed over, and then the other would win."""
    first: dict[str, str] = {}
    for entry in entries:
        name, verdict = entry.finding if entry.is_on_finding else entry.verdict.row_id, entry.verdict.verdict
        if first.setdefault(name, verdict) != verdict:
            raise UserError(f"{name} is called both {first[name]} and {verdict}. Keep one of the two.")


@sql.retried
def _look_up(table: Table, entries: Sequence[Entry]) -> list[_Now]:
    views = Views(table.layout)
    given = [
        {
            "position": position,
            "finding": entry.finding,
            "row_id": entry.verdict.row_id,
            "batch": entry.verdict.batch or "",
            "mark": entry.verdict.mark or "",
            "on_finding": entry.is_on_finding,
            "after": entry.mark.sequence if entry.mark else 0,
        }
        for position, entry in enumerate(entries)
    ]
    with sql.connect() as db:
        db.register("given", pa.Table.from_pylist(given))
        db.execute(
            f"CREATE TABLE live AS SELECT _finding, _row_id, _cells, state FROM ({views.findings.members()})"
        )
        return [
            _Now._make(row)
            for row in db.sql(f"""
                WITH seen AS (
                    SELECT given.*, _cells, finding IN (SELECT _finding FROM live) AS is_live
                    FROM given LEFT JOIN (SELECT _row_id, _batch, _cells FROM ({views.every("scores")}))
                        ON (_row_id, _batch) = (row_id, batch)
                ), covered AS (
                    SELECT position, after, _row_id, live._cells, state FROM seen JOIN live ON _finding = finding
                    WHERE on_finding
                    UNION ALL
                    SELECT position, after, row_id, _cells, NULL FROM seen WHERE NOT (on_finding AND is_live)
                ), later AS (
                    SELECT position, list({{row_id: _row_id, verdict: verdict, note: note, reviewer: reviewer}}
                        ORDER BY sequence) AS verdicts
                    FROM covered JOIN {views.findings.log} USING (_row_id, _cells)
                    WHERE sequence > after AND (state IS NULL OR state = verdict) GROUP BY position
                ), handed_in AS (
                    SELECT position, arg_max({{verdict: verdict, note: note}}, sequence) AS line
                    FROM (
                        SELECT position, verdict, note, sequence FROM given JOIN {views.findings.log}
                            ON _export = mark WHERE on_finding
                        UNION ALL
                        SELECT position, verdict, note, sequence FROM given JOIN {views.findings.log}
                            ON _export = mark AND _row_id = row_id
                    ) GROUP BY position
                )
                SELECT is_live, _cells IS NOT NULL,
                    coalesce(row_id || _cells IN (SELECT _row_id || _cells FROM live), false),
                    position NOT IN (SELECT position FROM covered WHERE state = 'open'), coalesce(verdicts, []), line
                FROM seen LEFT JOIN later USING (position) LEFT JOIN handed_in USING (position) ORDER BY position
            """).fetchall()
        ]


def _sentence(reason: str, findings: list[str]) -> str:
    names = list(dict.fromkeys(findings))
    named = ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")
    return f"Passed over {count(len(findings), 'verdict')}, {reason}{'' if reason == _REPEATED else f': {named}'}."
