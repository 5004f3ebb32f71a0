"""What a reviewer can do. A post that works leads on to a page. One that is refused shows its page again, with why."""

import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from starlette.datastructures import UploadFile
from starlette.responses import Response

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.verdicts import Stale, Verdict, record
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.records import now
from anollm_pipeline.web import inbox, pages
from anollm_pipeline.web.inbox import Inbox
from anollm_pipeline.web.visit import Visit, as_text

_LONGEST_NOTE, _LONGEST_OWNER = 2000, 80


def decide_many(visit: Visit) -> Response:
    try:
        with visit.index.reading() as reading:
            if everything := visit.typed("everything"):
                if visit.typed("standing"):
                    raise UserError(
                        "Nothing was recorded. Tick standing verdicts page by page, to see what each covers."
                    )
                chosen = Inbox(reading, visit.filters)
                if chosen.totals().version != everything:
                    raise Stale(["the list"])
                seen = {finding.id: finding.version for finding in chosen.everything()}
            else:
                seen = _ticked_findings(visit)
        if not seen:
            raise UserError("Nothing was recorded. Tick the findings that the verdict is for.")
        done = _record(visit, [Verdict(finding, "") for finding in seen], seen)
    except UserError as error:
        return _refused(visit, error, pages.inbox_page)
    return visit.redirect(done=done, page=visit.query.get("page"))


def decide_one(visit: Visit) -> Response:
    """It leads on to the next finding, unless the verdict was on only some of this one's rows."""
    finding, rows = visit.query["finding"], visit.ticked_rows
    try:
        with visit.index.reading() as reading:
            own = f"SELECT _row_id FROM members WHERE _finding = {sql.text(finding)} AND state != 'changed'"
            members = {row for (row,) in reading.db.sql(own).fetchall()}
        if not members or not members >= set(rows):
            raise Stale([finding])
        given = [Verdict(row, "", finding=finding) for row in rows] or [Verdict(finding, "")]
        folded = _ticked_findings(visit)
        given += [Verdict(each, "") for each in folded]
        done = _record(visit, given, folded | {finding: visit.typed("version")})
    except UserError as error:
        return _refused(visit, error, pages.finding_page)
    with visit.index.reading() as reading:
        found = inbox.find(reading, finding)
        if found and rows and found[0].awaits:
            return visit.redirect(f"findings/{finding}", done=done, page=visit.query.get("page"))
        after = found and Inbox(reading, visit.filters).around(finding).after
    return visit.redirect(f"findings/{after}" if after else "", done=done)


def undo(visit: Visit) -> Response:
    try:
        done = history.undo(visit.table, visit.number("sequence"), visit.reviewer)
    except UserError as error:
        return _refused(visit, error, pages.inbox_page)
    visit.tables.changed(visit.table.name)
    with sql.reader() as db:
        undone = history.action(db, verdict_log.entries(visit.table), done)
    to_finding = undone and undone.findings == 1 and not visit.typed("from_list")
    return visit.redirect(f"findings/{undone.finding}" if undone and to_finding else "", done=done)


def end_standing(visit: Visit) -> Response:
    try:
        history.end_standing(visit.table, visit.typed("end"), visit.reviewer)
    except UserError as error:
        return _refused(visit, error, pages.standing_page)
    return visit.redirect("standing")


def upload(visit: Visit) -> Response:
    """Its verdicts carry the name of whoever uploads it, whatever the file says."""
    from anollm_pipeline.pipeline.review.verdict_file import record_file  # pandas, which no page needs

    try:
        if not (isinstance(file := visit.form.get("workbook"), UploadFile) and file.filename):
            raise UserError("Choose the workbook to upload.")
        with TemporaryDirectory() as folder:
            name = PureWindowsPath(as_text(file.filename)).name.lstrip(".")[-60:]  # with either kind of slash
            with (path := Path(folder, name or "upload")).open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
            recorded, notes = record_file(visit.table, path, visit.reviewer, signed=True)
    except UserError as error:
        return _refused(visit, error, pages.inbox_page)
    visit.tables.changed(visit.table.name)
    visit.query["done"] = str(recorded.sequence)
    visit.notes = [f"{name} had {count(recorded.verdicts, 'new verdict')}.", *notes]
    return pages.inbox_page(visit)


def _ticked_findings(visit: Visit) -> dict[str, str]:
    """Each with the version that was shown."""
    return dict(ticked.partition(" ")[::2] for ticked in visit.ticked("finding"))


def _record(visit: Visit, subjects: list[Verdict], seen: dict[str, str]) -> int:
    """The form gives the `subjects` their verdict and note. Each keeps its owner, unless another was typed."""
    verdict, note, owner = visit.typed("verdict"), visit.typed("note"), " ".join(visit.typed("owner").split())
    standing = bool(visit.typed("standing"))
    if len(note) > _LONGEST_NOTE or len(owner) > _LONGEST_OWNER:
        raise UserError(f"A note has at most {_LONGEST_NOTE:,} characters, and an owner {_LONGEST_OWNER}.")
    given = [each._replace(verdict=verdict, note=note or None, owner=owner or None) for each in subjects]
    recorded = record(visit.table, given, visit.reviewer, standing, _last_day(visit, standing), seen)
    visit.tables.changed(visit.table.name)
    return recorded.sequence


def _last_day(visit: Visit, standing: bool) -> date | None:
    if not (typed := visit.typed("until")):
        return None
    try:
        day = date.fromisoformat(typed)
    except ValueError:
        raise UserError("Nothing was recorded. Write the last day as 2027-03-31.") from None
    if not standing:
        raise UserError('Nothing was recorded. A last day is for a standing verdict, so tick "Standing" too.')
    if day < now().date():
        raise UserError(f"Nothing was recorded. {day} has passed, so the verdict would stand for nothing.")
    return day


def _refused(visit: Visit, error: UserError, page: Callable[[Visit], Response]) -> Response:
    visit.status, visit.error = 400, str(error)
    if isinstance(error, Stale):
        visit.status, visit.error = 409, f"{error} Here it is as it stands now."
    visit.query.pop("done", None)
    return page(visit)
