"""The pages. Each reads the index, and changes nothing."""

import math
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from starlette.responses import HTMLResponse, Response

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.monthly import page as monthly
from anollm_pipeline.pipeline.review import changed, history
from anollm_pipeline.pipeline.review.workbook import write_queue
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import now
from anollm_pipeline.web import inbox, rows
from anollm_pipeline.web.inbox import Filters, Inbox
from anollm_pipeline.web.index import STATES, Reading
from anollm_pipeline.web.last_night import last_night
from anollm_pipeline.web.nearby import nearby
from anollm_pipeline.web.visit import Visit

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_LISTED_BATCHES = 60
_EDITED_ROWS, _LISTED_EDITED_ROWS = 100, 5  # of one finding: on its page, and in the list


@sql.retried
def inbox_page(visit: Visit) -> Response:
    filters = visit.filters
    with visit.index.reading() as reading:
        chosen = Inbox(reading, filters)
        totals = chosen.totals()
        pages = max(math.ceil(totals.findings / inbox.PAGE), 1)
        page = min(max(visit.number("page"), 1), pages)
        scored = [batch for batch in reversed(reading.batches.values()) if batch.id in reading.scorings]
        return visit.render(
            "inbox",
            findings=(findings := chosen.page(page)),
            last_words=inbox.last_words(reading, findings),
            folded=inbox.folded_into(reading, findings),
            totals=totals,
            at_stake=chosen.at_stake(),
            page=page,
            pages=pages,
            night=last_night(reading),
            latest=set(inbox.latest_batches(reading)),
            scored=[b for n, b in enumerate(scored) if n < _LISTED_BATCHES or b.id == filters.batch],
            **_shared(visit, reading),
        )


@sql.retried
def finding_page(visit: Visit) -> Response:
    with visit.index.reading() as reading:
        if not (found := inbox.find(reading, visit.query["finding"])):
            visit.status = 409 if visit.error else 404
            return visit.render("gone", **_shared(visit, reading))
        [finding], chosen = found, Inbox(reading, visit.filters)
        rows.load(reading, finding)
        shown = rows.detail(reading, finding, visit.query.get("row", ""))
        if finding.rows and not shown:
            raise duckdb.IOException("The batch is being scored again.")
        pages = max(math.ceil(finding.rows / rows.PAGE), 1)
        page = min(max(visit.number("page"), 1), pages)
        of_finding = f"_finding = {sql.text(finding.id)} OR _claim IN (SELECT _claim FROM own_members)"
        actions = history.actions(reading.db, "entries", of_finding)
        newest = max((action.sequence for action in actions if not action.undone_at), default=0)
        return visit.render(
            "finding",
            finding=finding,
            shown=shown,
            order=shown and partial(rows.column_order, reading, shown),
            nearby=shown and nearby(reading, shown, everywhere=bool(visit.number("everywhere"))),
            rows=rows.listed(reading, page) if finding.rows > 1 else [],
            repeats=rows.repeats(reading) if finding.rows > 1 else [],
            folded=inbox.folded_into(reading, found).get(finding.id, []),
            edited=_edited(reading, [finding.id], _EDITED_ROWS).get(finding.id, []),
            most_edited=_EDITED_ROWS,
            page=page,
            pages=pages,
            others=inbox.find(reading, *shown.other_findings) if shown and shown.other_findings else [],
            around=chosen.around(finding.id),
            totals=chosen.totals(),
            actions=actions,
            whole=history.action(reading.db, "entries", newest)
            if newest
            else None,  # all that Undo takes back
            **_shared(visit, reading),
        )


@sql.retried
def changed_page(visit: Visit) -> Response:
    with visit.index.reading() as reading:
        every = inbox.changed(reading)
        pages = max(math.ceil(len(every) / inbox.PAGE), 1)
        page = min(max(visit.number("page"), 1), pages)
        listed = every[(page - 1) * inbox.PAGE :][: inbox.PAGE]
        return visit.render(
            "changed",
            findings=sorted(inbox.find(reading, *listed), key=lambda finding: listed.index(finding.id)),
            edited=_edited(reading, listed, _LISTED_EDITED_ROWS),
            most_edited=_LISTED_EDITED_ROWS,
            page=page,
            pages=pages,
            **_shared(visit, reading),
        )


def _edited(reading: Reading, findings: list[str], most: int) -> dict[str, list[changed.ChangedRow]]:
    """With one row more than `most`, by which a page knows that it has not all."""
    if not (listed := ", ".join(map(sql.text, set(findings) & set(inbox.changed(reading))))):
        return {}
    chosen = STATES.changed_rows(f"(FROM members WHERE _finding IN ({listed}))")
    return changed.with_cells(reading.table, reading.db, chosen, most + 1)


@sql.retried
def standing_page(visit: Visit) -> Response:
    with visit.index.reading() as reading:
        given = history.standing(reading.db, "entries")
        return visit.render(
            "standing",
            standing=sorted(given, key=lambda action: not action.stands),
            findings={f.id: f for f in inbox.find(reading, *(action.finding or "" for action in given))},
            settled=inbox.settled_by(reading),
            **_shared(visit, reading),
        )


def download(visit: Visit) -> Response:
    """The workbook of the findings that meet the filters and await a verdict."""
    ids = None
    if visit.filters.narrows:
        with visit.index.reading() as reading:
            ids = [finding.id for finding in Inbox(reading, visit.filters).everything()]
    with TemporaryDirectory() as folder:
        write_queue(visit.table, file := Path(folder, f"{visit.table.name}-{now():%F}.xlsx"), findings=ids)
        saved = {"Content-Disposition": f'attachment; filename="{file.name}"'}
        return Response(file.read_bytes(), headers=saved, media_type=_XLSX)


def report(visit: Visit) -> Response:
    try:
        page = monthly.render(visit.table, visit.query.get("month") or None)
    except UserError as error:
        visit.status, visit.error = 400, str(error)
        return inbox_page(visit)
    return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})


def _shared(visit: Visit, reading: Reading) -> dict[str, Any]:
    """What the frame of every page needs. `done` is the action that led here, which can be undone."""
    choices, done = inbox.choices(reading), visit.number("done")
    people = {*choices.owners, *(link.reviewer for link in visit.links.all()), visit.reviewer}
    return {
        "columns": reading.columns,
        "batches": reading.batches,
        "choices": choices,
        "people": sorted(people, key=str.casefold),
        "awaiting": Inbox(reading, Filters()).totals().findings,
        "changed": len(inbox.changed(reading)),
        "done": history.action(reading.db, "entries", done) if done else None,
    }
