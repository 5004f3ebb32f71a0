"""Drives a project's definitions as the UI and the daemon do."""

import dagster as dg

from anollm_pipeline import build_definitions

ALL = [
    "raw",
    "typed",
    "binned",
    "shards",
    "model",
    "live_model",
    "scores",
    "findings",
    "review_queue",
    "verdicts",
]
CHECKS = dict.fromkeys(["no_held_batches", "is_fresh", "no_problems"], "typed")
CHECKS |= dict.fromkeys(["rows_add_up", "no_drift"], "review_queue")
PARTITIONS = "anollm_spend_batches"


def materialize(site, instance, *assets, **options):
    """As the UI's asset graph does it."""
    job = build_definitions(site.root).resolve_implicit_global_asset_job_def()
    keys = [dg.AssetKey(["spend", asset]) for asset in assets]
    return job.execute_in_process(asset_selection=keys, instance=instance, raise_on_error=False, **options)


def run_job(site, instance, name, **options):
    job = build_definitions(site.root).resolve_job_def(f"anollm_spend_{name}")
    return job.execute_in_process(instance=instance, raise_on_error=False, **options)


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


class Sensor:
    """Ticks as the daemon does, and runs what is asked for."""

    def __init__(self, site, name="retrain", instance=None):
        self.definitions, self.cursor, self.run_keys = build_definitions(site.root), None, set()
        self.sensor = self.definitions.resolve_sensor_def(f"anollm_spend_{name}")
        self.instance = instance or dg.DagsterInstance.ephemeral()

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        try:
            result = self.sensor.evaluate_tick(context)
        except dg.Failure as failure:
            return f"The tick failed: {failure.description}"
        self.cursor = result.cursor
        if not result.run_requests:
            return result.skip_message
        [request] = result.run_requests
        if request.run_key in self.run_keys - {None}:
            return "repeated"
        self.run_keys.add(request.run_key)
        job = self.definitions.resolve_job_def(self.sensor.job_name)
        run = job.execute_in_process(instance=self.instance, tags=request.tags, raise_on_error=False)
        return "ran" if run.success else "failed"


def shown_checks(instance):
    """The status and text of each check that has a record. The UI hides one for an older materialization."""
    shown = {}
    for name, asset in CHECKS.items():
        key = dg.AssetCheckKey(dg.AssetKey(["spend", asset]), name)
        if record := instance.get_latest_asset_check_evaluation_record(key):
            newest = instance.get_latest_materialization_event(key.asset_key)
            hidden = newest and newest.run_id != record.run_id and newest.timestamp >= record.create_timestamp
            said = getattr(record.evaluation, "description", None)
            shown[key.name] = "NOT_EVALUATED" if hidden else record.status.name, said
    return shown
