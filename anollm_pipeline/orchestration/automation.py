"""The sensors that take in files, retrain and keep watch, and the schedule that scores. All run from the start."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from inspect import getdoc
from typing import Any

import dagster as dg

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration import checks, refresh
from anollm_pipeline.orchestration.dead_runs import clear_dead_runs, note_unstarted_night
from anollm_pipeline.orchestration.failures import without_messages
from anollm_pipeline.orchestration.names import BY_SENSOR, IF_DUE, UNFINISHED, Names
from anollm_pipeline.pipeline import night, pending
from anollm_pipeline.pipeline.publish import status as publish_status
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.project import TableSettings
from anollm_pipeline.redaction import raise_unchained
from anollm_pipeline.sources import feeds
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.records import digest, now
from anollm_pipeline.store.table import Table

_Tick = dg.RunRequest | dg.SkipReason
_Body = Callable[[dg.SensorEvaluationContext, Table], _Tick]
_GIVEN_UP_AFTER = timedelta(days=1)  # a stuck run on a team's instance must not silence a sensor for good
_LOCK_WAIT_SECONDS = 3  # the sensors tick together, and each holds the lock for a moment


def sensors(names: Names, jobs: dict[str, Any]) -> list[dg.SensorDefinition]:
    @_table_sensor(names, jobs["intake"])
    def intake_on_arrival(context: dg.SensorEvaluationContext, table: Table) -> _Tick:
        """Takes in files as they come, so none is overwritten unread and a held one is known before night."""
        quiet = table.settings.quiet_seconds
        ready = [arrival.mark for arrival in feeds.unseen(table, "incoming") if arrival.is_ready(quiet)]
        if not ready and not pending.may_release(table, "incoming"):
            return dg.SkipReason("No new file is in incoming/.")
        edited = table.project.file.stat().st_mtime_ns
        return dg.RunRequest(run_key=digest(ready, edited))  # after a failure, the schedule tries again

    @_table_sensor(names, jobs["train"])
    def retrain(context: dg.SensorEvaluationContext, table: Table) -> _Tick:
        """Retrains once new normal rows have settled or the settings have changed, after a cool-down."""
        with _between_runs(context.instance, names, table) as free:
            if not free:
                return dg.SkipReason("A run is writing to the table.")
        if _is_under_way(context.instance, names, "train"):
            return dg.SkipReason("A retrain is under way.")
        if objection := policy.sensor_objection(table):
            return dg.SkipReason(objection)

        # A retrain that worked ends its occasion. So if this one has been tried, that try failed.
        rules, occasion = table.settings.retrain, policy.occasion(table)
        last, attempts, tried_at = json.loads(context.cursor or '["", 0, 0]')
        attempts = attempts if last == occasion else 0
        if attempts >= rules.attempts:
            return dg.SkipReason(
                f"The retrain failed {attempts} times, and those runs say why. The sensor tries again once "
                "the files or the settings change."
            )
        if tried_at <= time.time() < tried_at + attempts * rules.settle_minutes * 60:
            return dg.SkipReason("The retrain failed. Waiting before the next attempt.")
        context.update_cursor(json.dumps([occasion, attempts + 1, time.time()]))
        return dg.RunRequest(tags={IF_DUE: "true", BY_SENSOR: "true"})

    @_table_sensor(names, jobs["score"], reports_mistakes=True)
    def watch(context: dg.SensorEvaluationContext, table: Table) -> _Tick:
        """Makes up a missed night, repeats the alerts for problems that last, and keeps these pages up to date."""
        instance, (shown, tried) = context.instance, json.loads(context.cursor or '["", ""]')
        with _between_runs(instance, names, table) as free:
            if not free or _is_under_way(instance, names, "score"):
                return dg.SkipReason("A run is under way.")
            if failure := note_unstarted_night(instance, names):
                alerts.send_later(table, failure)
            if (state := refresh.fingerprint(table)) != shown:
                refresh.refresh(instance, names, table)
            checks.sync(instance, names, table)
            refresh.sync_placeholder(instance, names)
            occasion = night.occasion(table)
            context.update_cursor(json.dumps([state, occasion]))
            if occasion not in (None, tried):
                return dg.RunRequest()
            return dg.SkipReason(alerts.send(table).undelivered or night.why_not_made_up(table))

    if "publish" not in jobs:
        return [intake_on_arrival, retrain, watch]

    @_table_sensor(names, jobs["publish"])
    def publish_changes(context: dg.SensorEvaluationContext, table: Table) -> _Tick:
        """Publishes verdicts, rescores and drops as they come, and tries again after a failure."""
        with table.locked_if_free(_LOCK_WAIT_SECONDS) as free:
            if not free or any(_is_under_way(context.instance, names, job) for job in ("publish", "score")):
                return dg.SkipReason("A run is under way.")
            if not (occasion := publish_status.occasion(table)):
                status = publish_status.read_status(table)
                return dg.SkipReason((status and status.fault) or "Nothing waits to be published.")
        return dg.RunRequest(run_key=occasion)

    return [intake_on_arrival, retrain, watch, publish_changes]


def nightly_schedule(names: Names, settings: TableSettings, job: Any) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name=names.of("nightly"),
            job=job,
            cron_schedule=settings.schedule,
            execution_timezone=settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Takes in new files, and scores every batch that is waiting.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise UserError(
            f'tables.{names.table}.schedule: "{settings.schedule}" is no cron schedule. Write five fields, '
            'such as "0 2 * * *" for 02:00 every day.'
        ) from None


def _table_sensor(
    names: Names, job: Any, reports_mistakes: bool = False
) -> Callable[[_Body], dg.SensorDefinition]:
    """A sensor named and described by its function. A mistake that stops it goes to the webhook.

    One of a table's sensors `reports_mistakes` in the UI too, by a failed tick and a failed check.
    """

    def define(body: _Body) -> dg.SensorDefinition:
        @dg.sensor(
            name=names.of(body.__name__),
            description=getdoc(body),
            job=job,
            minimum_interval_seconds=15,
            default_status=dg.DefaultSensorStatus.RUNNING,
        )
        def tick(context: dg.SensorEvaluationContext) -> _Tick:
            try:
                return _evaluate(body, context, names)
            except UserError as error:
                if not reports_mistakes:
                    return dg.SkipReason(str(error))
                note_unstarted_night(context.instance, names, cause=str(error))
                checks.show_mistake(context.instance, names, str(error))
                raise_unchained(dg.Failure(str(error)))

        return tick

    return define


def _evaluate(body: _Body, context: dg.SensorEvaluationContext, names: Names) -> _Tick:
    with alerts.on_project_error(names.project_file, names.table, polling=True):
        table = names.open()
        warehouse.prepare(table.project)
        warehouse.check_rules_fit(table)
    try:
        with without_messages():
            return body(context, table)
    except UserError as error:  # such as a missing source, which `problems` finds too
        with table.locked_if_free(_LOCK_WAIT_SECONDS) as free:
            if free:
                alerts.send(table)
        return dg.SkipReason(str(error))


@contextmanager
def _between_runs(instance: dg.DagsterInstance, names: Names, table: Table) -> Iterator[bool]:
    """Yields whether the lock was free. If so, any run that died has been put on record."""
    with table.locked_if_free(_LOCK_WAIT_SECONDS) as free:
        if free:
            night.note_death(table)
            clear_dead_runs(instance, names, table, lock_was_free=True)
        yield free


def _is_under_way(instance: dg.DagsterInstance, names: Names, job: str) -> bool:
    runs = dg.RunsFilter(job_name=names.of(job), statuses=UNFINISHED, created_after=now() - _GIVEN_UP_AFTER)
    return bool(instance.get_run_records(runs, limit=1))
