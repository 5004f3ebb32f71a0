"""The one way out for trouble, under cron and under the daemon.

An event goes to the webhook once. A problem goes once, and again each day while it lasts. What the webhook
does not take is kept for the next try.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from anollm_pipeline.errors import is_foreseen
from anollm_pipeline.pipeline.report import problems, run_summary
from anollm_pipeline.pipeline.review import address
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.project import TableSettings
from anollm_pipeline.store import nights
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import Alerted, digest, now
from anollm_pipeline.store.table import Table

_DAY = timedelta(hours=23)  # so that a nightly run that starts a little early still counts
_RETRY_PAUSE = timedelta(minutes=5)  # for a sensor, after the webhook has failed
_MOST_KEPT = 20
_FAILURE, _WELL = "failure ", "well"

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    lasting: list[str]  # the problems that were found, sent now or not
    undelivered: str | None  # why a message was not delivered, if one was not


def send(table: Table, failures: Mapping[str, str] | None = None, night: bool = False) -> Outcome:
    """Call it with the table's lock: after a run, with its `failures` by cause, or between runs with none.

    `night` marks a run that should leave nothing waiting.
    """
    # A damaged table cannot be summed up.
    with on_project_error(table.project.file, table.name, polling=failures is None, night=night):
        try:
            return _send(table, failures, night)
        except Exception:
            if night:  # which `on_project_error` records
                table.layout.running.unlink(missing_ok=True)
            raise


def send_later(table: Table, sentence: str) -> None:
    """It goes with the next message. Call it with the table's lock."""
    state = Alerted.read(table.layout.alerted) or Alerted()
    if sentence not in state.undelivered:
        table.save(state.but(undelivered=[*state.undelivered, sentence]), table.layout.alerted)


def _send(table: Table, failures: Mapping[str, str] | None, night: bool) -> Outcome:
    state = before = Alerted.read(table.layout.alerted) or Alerted()
    lasting = problems.standing(table, night_ended=night)
    failed = {_name_of(cause, text, lasting): text for cause, text in (failures or {}).items()}
    if night:
        nights.record(
            table.layout,
            (text for name, text in failed.items() if name != problems.UNPUBLISHED),
            (text for name, text in lasting.items() if name not in (*failed, problems.UNPUBLISHED)),
        )
        table.layout.running.unlink(missing_ok=True)
    current = failed | lasting
    if night and table.settings.all_is_well and not current:
        current[_WELL] = f"All is well. {run_summary.queue_sentence(table)}"
    # A problem has ended once it is no longer found, and a failure once a night goes well.
    went_well = night and not failures
    recent = {
        name: time
        for name, time in state.sent.items()
        if _is_within(time, _DAY)
        and (name in (_WELL, *current) or (name.startswith(_FAILURE) and not went_well))
    }
    due = {name: text for name, text in current.items() if name not in recent}

    fault, news = None, run_summary.since(table, state.events)
    if due or state.undelivered or news.calls_for_someone:
        if failures is None:
            if not _may_try(state, partial(table.save, path=table.layout.alerted)):
                return Outcome(
                    list(lasting.values()), "An alert was not delivered, and waits for the next try."
                )
            before = state.but(tried_at=now())
        lines = _lines(table, [*state.undelivered, *due.values()], news)
        fault = _post(table.settings.webhook_env, lines, address.inbox(table) if news.findings else None)
    if fault:
        undelivered = dict.fromkeys([*state.undelivered, *(due[name] for name in failed if name in due)])
        state = state.but(undelivered=list(undelivered)[-_MOST_KEPT:], tried_at=now())
    else:
        state = Alerted(events=run_summary.events(table), sent=dict.fromkeys(due, now()) | recent)
    if (state := state.but(webhook_env=table.settings.webhook_env)) != before:
        table.save(state, table.layout.alerted)
    return Outcome(list(lasting.values()), fault)


def _name_of(cause: str, failure: str, lasting: problems.Problems) -> str:
    """A failure that only states a lasting problem is that problem."""
    return next((name for name, text in lasting.items() if text in failure), _FAILURE + cause)


def _lines(table: Table, trouble: list[str], news: run_summary.RunSummary) -> list[str]:
    lines = [f"anollm, table {table.name}:", *dict.fromkeys(trouble), *run_summary.sentences(table, news)]
    if table.settings.show_values and news.findings:
        lines += [f"• {line.reason}" for line in read_queue(table, 5).top if line.reason]
    if news.findings:  # near the top, since a long message loses its end
        lines.insert(1, f"Review the findings at {address.inbox(table)}")
    return lines


@contextmanager
def on_project_error(
    project_file: Path, table: str | None = None, polling: bool = False, night: bool = False
) -> Iterator[None]:
    """Around the opening of a project, or of one `table`. An error fails the `night`, if the run is one.

    A sensor is `polling`, and must not call a failing webhook at each tick.
    """
    try:
        yield
    except Exception as error:
        with suppress(OSError):  # such as a full disk, which the error that is raised tells of
            layouts = [Layout(folder) for folder in (project_file.parent / "warehouse").glob("tables/*")]
            own = [layout for layout in layouts if table in (None, layout.path.name)]
            for layout in own if night else []:
                nights.record(layout, [brief(error)])
            _send_project_error(project_file, own or layouts, brief(error), polling)
        raise


def brief(error: Exception) -> str:
    """Fit for an alert: an unforeseen error's own text might quote a cell."""
    if is_foreseen(error):
        return str(error)
    return f"It failed with {type(error).__name__}. `anollm run` shows the details."


def _send_project_error(project_file: Path, layouts: list[Layout], text: str, polling: bool) -> None:
    """The webhooks are those that these tables had when it could last be opened."""
    warehouse = project_file.parent / "warehouse"
    edited = project_file.exists() and project_file.stat().st_mtime_ns  # a mistake that is made again is news
    tables = (Alerted.read(layout.alerted) for layout in layouts)
    variables = {state.webhook_env for state in tables if state and state.webhook_env}
    variables = {name for name in variables or [TableSettings().webhook_env] if os.environ.get(name)}
    if not variables or not (edited or warehouse.exists()):  # with no project, it is a slip at a terminal
        return
    file = warehouse / "locks" / "_alerted.json"

    def save(state: Alerted) -> None:
        with shared_work(warehouse) as work:
            work.write(file, state.model_dump_json())

    with FileLock(warehouse / "locks" / "_alerts.lock"):
        state = Alerted.read(file) or Alerted()
        sent = {name: time for name, time in state.sent.items() if _is_within(time, _DAY)}
        due = {
            name: variable for variable in variables if (name := digest(variable, edited, text)) not in sent
        }
        if not due or (polling and not _may_try(state, save)):
            return
        lines = [f"anollm, project {project_file.parent.name}: this stops the scoring.", text]
        sent |= {name: now() for name, variable in due.items() if not _post(variable, lines)}
        save(Alerted(sent=sent, tried_at=None if due.keys() <= sent.keys() else now()))


def _may_try(state: Alerted, save: Callable[[Alerted], None]) -> bool:
    """For a sensor. The try is noted first, or on a full disk each tick would send the message again."""
    if state.tried_at and _is_within(state.tried_at, _RETRY_PAUSE):
        return False
    save(state.but(tried_at=now()))
    return True


def _is_within(time: datetime, span: timedelta) -> bool:
    """A time far ahead is from before the clock was set back, and must not silence anything for long."""
    return abs(now() - time) < span


def _post(variable: str, lines: Sequence[str], link: str | None = None) -> str | None:
    if not (address := os.environ.get(variable)):
        return None
    from anollm_pipeline.pipeline.report import webhook  # requests, which a quiet night does without

    if cause := webhook.post(address, lines, link):
        cause = (
            f"The alert was not delivered to the webhook in {variable}: {cause}. It is kept for the next run."
        )
        log.error("Error: %s", cause)
    return cause
