"""The one way out for trouble, under cron and under the daemon.

An event goes to the webhook once. A problem goes once, and again each day while it lasts. What the webhook
does not take is kept for the next try.
"""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.report import problems, run_summary
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.project import TableSettings
from anollm_pipeline.store.atomic import shared_work
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import Alerted, now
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
    state = before = Alerted.read(table.layout.alerted) or Alerted()
    if failures is None and state.failed_at and _is_within(state.failed_at, _RETRY_PAUSE):
        return Outcome([], "An alert was not delivered, and waits for the next try.")
    lasting = problems.standing(table)
    failed = {_name_of(cause, text, lasting): text for cause, text in (failures or {}).items()}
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
        fault = _post(table.settings.webhook_env, _lines(table, [*state.undelivered, *due.values()], news))
    if fault:
        undelivered = dict.fromkeys([*state.undelivered, *(due[name] for name in failed if name in due)])
        state = state.but(undelivered=list(undelivered)[-_MOST_KEPT:], failed_at=now())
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
    return lines


@contextmanager
def on_project_error(project_file: Path) -> Iterator[None]:
    """Around the opening of a project. Once that works again, the same mistake would be news."""
    try:
        yield
    except (UserError, OSError) as error:
        with suppress(OSError):  # on a full disk the message goes out, and cannot be noted
            _send_project_error(project_file, error)
        raise
    if (file := _project_state(project_file)).exists():
        file.unlink(missing_ok=True)


def _send_project_error(project_file: Path, error: Exception) -> None:
    """The webhooks are those that the project's tables had when it could last be opened."""
    warehouse = project_file.parent / "warehouse"
    if not project_file.exists() and not warehouse.exists():  # no project, so a slip at a terminal
        return
    tables = (Alerted.read(Layout(folder).alerted) for folder in warehouse.glob("tables/*"))
    variables = {state.webhook_env for state in tables if state and state.webhook_env}
    variables = {name for name in variables or [TableSettings().webhook_env] if os.environ.get(name)}
    if not variables:
        return
    file, text = _project_state(project_file), str(error)
    with FileLock(warehouse / "locks" / "_alerts.lock"):
        state = Alerted.read(file) or Alerted()
        if text in state.sent and _is_within(state.sent[text], _DAY):
            return
        lines = [f"anollm, project {project_file.parent.name}: nothing can be scored.", text]
        if not [variable for variable in sorted(variables) if _post(variable, lines)]:
            with shared_work(warehouse) as work:
                work.write(file, Alerted(sent={text: now()}).model_dump_json())


def _project_state(project_file: Path) -> Path:
    return project_file.parent / "warehouse" / "locks" / "_alerted.json"


def _is_within(time: datetime, span: timedelta) -> bool:
    """A time far ahead is from before the clock was set back, and must not silence anything for long."""
    return abs(now() - time) < span


def _post(variable: str, lines: Sequence[str]) -> str | None:
    if not (address := os.environ.get(variable)):
        return None
    from anollm_pipeline.pipeline.report import webhook  # requests, which a quiet night does without

    if cause := webhook.post(address, lines):
        cause = (
            f"The alert was not delivered to the webhook in {variable}: {cause}. It is kept for the next run."
        )
        log.error("Error: %s", cause)
    return cause
