"""The sensors that take in files and retrain, and the schedule that scores. All run from the start."""

import json
import time
from functools import partial
from typing import Any

import dagster as dg

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.names import BY_SENSOR, IF_DUE, Names
from anollm_pipeline.orchestration.resource import LAUNCHED, clear_dead_runs
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.project import TableSettings
from anollm_pipeline.sources import folders
from anollm_pipeline.store.records import digest

_sensor = partial(dg.sensor, minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)


def intake_sensor(names: Names, job: Any) -> dg.SensorDefinition:
    @_sensor(name=names.of("intake_on_arrival"), job=job)
    def intake() -> dg.RunRequest | dg.SkipReason:
        """Takes in files as they come, so none is overwritten unread and a held one is known before night."""
        table = names.open()
        quiet = table.settings.quiet_seconds
        whole = [a for a in folders.unseen(table, "incoming") if a.quiet_seconds() >= quiet and a.is_whole()]
        if not whole:
            return dg.SkipReason("No new file is in incoming/.")
        return dg.RunRequest(run_key=digest([arrival.mark for arrival in whole]))  # the schedule retries

    return intake


def retrain_sensor(names: Names, job: Any) -> dg.SensorDefinition:
    @_sensor(name=names.of("retrain"), job=job)
    def retrain(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Retrains once new normal rows have settled or the settings have changed, after a cool-down."""
        table = names.open()
        with table.locked_if_free() as free:
            if not free:
                return dg.SkipReason("A run is writing to the table.")
            if died := clear_dead_runs(context.instance, names, lock_was_free=True):
                alerts.send(table, died)
        under_way = dg.RunsFilter(job_name=job.name, statuses=[dg.DagsterRunStatus.QUEUED, *LAUNCHED])
        if context.instance.get_runs_count(under_way):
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
        if time.time() < tried_at + attempts * rules.settle_minutes * 60:
            return dg.SkipReason("The retrain failed. Waiting before the next attempt.")
        context.update_cursor(json.dumps([occasion, attempts + 1, time.time()]))
        return dg.RunRequest(tags={IF_DUE: "true", BY_SENSOR: "true"})

    return retrain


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
