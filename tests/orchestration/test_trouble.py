"""Whatever the night's record knows to be wrong is red in Dagster, and green again once it is mended."""

import os
import re
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest

import anollm_pipeline
from anollm_pipeline import build_definitions
from anollm_pipeline.orchestration.instance import dagster_home, open_instance
from anollm_pipeline.pipeline import night
from anollm_pipeline.store import nights
from anollm_pipeline.store.records import now
from tests.orchestration.driving import Sensor, checks, run_job, shown_checks
from tests.projects import spending, wait_for
from tests.released import run_python

USUAL = spending(300)[:3]
SCORES = dg.AssetKey(["spend", "scores"])


@pytest.fixture
def instance(trained):
    with open_instance(trained.table.project) as opened:
        yield opened


def failed(instance):
    return {name: said for name, (status, said) in shown_checks(instance).items() if status != "SUCCEEDED"}


def test_a_missing_folder_and_an_empty_file_fail_a_check_that_names_them(trained, instance):
    trained.set(source={"incoming": "exprots"})
    check = checks(run_job(trained, instance, "score"))["no_problems"]
    assert not check.passed and check.severity == dg.AssetCheckSeverity.ERROR
    [problem] = nights.last(trained.table.layout).problems
    assert "exprots does not exist" in problem and list(failed(instance)) == ["no_problems"]

    watch = Sensor(trained, "watch", instance)
    assert watch.tick() == "ran"
    assert (said := watch.tick()).startswith("A night is owed.") and problem in said
    (trained.root / "exprots").mkdir()
    assert [watch.tick(), watch.tick()] == ["ran", "No night is to be made up."]
    assert failed(instance) == {}

    (trained.root / "exprots" / "monday.csv").touch()
    trained.cli("run")
    assert "monday.csv, the newest file, is empty" in failed(instance)["no_problems"]
    (trained.root / "exprots" / "monday.csv").unlink()
    trained.cli("run")
    assert failed(instance) == {}


def test_a_typo_is_red_at_the_next_tick_and_its_night_is_made_up(trained, instance):
    watch = Sensor(trained, "watch", instance)
    trained.land("incoming/new.csv", USUAL)
    trained.set(alert_rat=0.01)
    assert re.match('The tick failed: .*Did you mean "alert_rate"', watch.tick())
    assert "alert_rat" in failed(instance)["no_problems"]

    # The nightly run's own process cannot load the definitions, so none of its code runs.
    run = instance.create_run_for_job(watch.definitions.resolve_job_def("anollm_spend_score"))
    instance.report_run_failed(run)
    watch.tick(), watch.tick()
    trained.set(alert_rat=None)
    [record] = nights.between(trained.table.layout, now() - timedelta(days=1), now())
    assert "alert_rat" in record.failures[0]
    assert [watch.tick(), watch.tick()] == ["ran", "No night is to be made up."]
    assert trained.states()["new.csv"] == "scored" and failed(instance) == {}


def test_a_preview_of_the_schedule_starts_nothing(trained):
    watch = Sensor(trained, "watch")
    schedule = watch.definitions.resolve_schedule_def("anollm_spend_nightly")
    assert schedule.evaluate_tick(dg.build_schedule_context()).run_requests
    assert watch.tick() == "No night is to be made up." and not watch.instance.get_run_records()


def test_a_drift_shows_though_another_run_ended_while_its_own_waited(trained, instance, monkeypatch):
    trained.land("incoming/first.csv", USUAL)
    run_job(trained, instance, "score")
    trained.land("incoming/drifting.csv", spending(100, first=1000, wrong=50))
    begin = night.owe

    def after_the_intake(layout):
        monkeypatch.setattr(night, "owe", begin)
        assert run_job(trained, instance, "intake").success

    monkeypatch.setattr(night, "owe", after_the_intake)
    assert run_job(trained, instance, "score").success
    assert shown_checks(instance)["no_drift"][0] == "FAILED"
    trained.cli("review", "spend", "anomaly", trained.row_id("R1099"))
    assert shown_checks(instance)["no_drift"][0] == "FAILED"


def test_a_partitions_figures_agree_by_kind(trained, instance):
    rows = spending(200, first=1000, wrong=3)
    trained.set(rules={"paper": "expense = 'Paper'"}).land("incoming/new.csv", rows)
    result = run_job(trained, instance, "score")
    [record] = instance.fetch_materializations(
        dg.AssetRecordsFilter(SCORES, asset_partitions=[trained.table.find_batch("new.csv").id]), limit=1
    ).records
    page = {name: value.value for name, value in record.asset_materialization.metadata.items()}
    table = {
        kind.strip("*"): (int(a), int(b))
        for kind, a, b in re.findall(r"\| (\S+) \| (\d+) \| (\d+) \|", page["flagged, by kind"])
    }
    flagged, over = table.pop("all")
    assert flagged == page["flagged"] == trained.one("SELECT count(*) FROM spend.scores WHERE anomaly_flag")
    assert [flagged, over] == [sum(column) for column in zip(*table.values(), strict=True)]
    assert table["rule"][0] >= 50 and "other" not in table and 3 <= over < 20
    chart = page["score distribution"].split(f"with {over} rows over it")[1]
    assert sum(map(int, re.findall(r"\d\.\d\d +(\d+)", chart))) == over
    drift = checks(result)["no_drift"]
    assert (
        drift.passed
        and f"{flagged} were flagged ({flagged / 200:.1%}): {table['rule'][0]} rule" in drift.description
    )


def test_the_retrain_sensor_names_a_normal_file_that_is_held(trained):
    sensor = Sensor(trained.set(retrain={"settle_minutes": 0}))
    trained.land("normal/march.csv", spending(100, first=500).drop(columns="amount"))
    assert sensor.tick() == "ran"
    assert "could not be taken in. march.csv is held" in sensor.tick()


def test_a_killed_night_is_a_failed_one_once_any_command_has_run(trained, instance, webhook):
    trained.land("incoming/new.csv", USUAL)
    layout, command = (
        trained.table.layout,
        [sys.executable, "-m", "anollm_pipeline.cli", "--project", trained.root],
    )
    trained.set(quiet_seconds=600)  # for which the run waits
    with subprocess.Popen([*command, "run"]) as run:
        wait_for(lambda: instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])))
        trained.cli("models", "spend")
        assert nights.last(layout) is None
        run.kill()
    os.utime(layout.running, (time.time() - 86_400,) * 2)
    for _ in range(2):
        trained.cli("models", "spend")
    [record] = nights.between(layout, now() - timedelta(days=2), now() - timedelta(hours=23))
    assert record.failures == [night.DIED] and nights.last(layout) == record

    trained.set(quiet_seconds=0).cli("run")
    assert nights.last(layout).clean and night.DIED in webhook.messages[0] and len(webhook.messages) == 1
    *later, killed = (each.dagster_run.status.name for each in instance.get_run_records())
    assert killed == "FAILURE" and set(later) == {"SUCCESS"}


def test_what_failed_during_a_typo_is_green_after_a_good_night(trained, instance):
    trained.land("incoming/new.csv", USUAL)
    trained.cli("run", "--retrain")
    batch, partitions = (
        trained.table.find_batch("new.csv").id,
        dg.DynamicPartitionsDefinition(name="anollm_spend_batches"),
    )
    job = build_definitions(trained.root).resolve_implicit_global_asset_job_def()
    trained.set(alert_rat=0.01)
    chosen = [SCORES, dg.AssetKey(["spend", "live_model"])]
    run = job.execute_in_process(
        asset_selection=chosen, partition_key=batch, instance=instance, raise_on_error=False
    )
    assert instance.get_status_by_partition(SCORES, [batch], partitions)[batch].name == "FAILED"
    trained.set(alert_rat=None)
    assert run_job(trained, instance, "score").success
    assert instance.get_status_by_partition(SCORES, [batch], partitions)[batch].name == "MATERIALIZED"
    failed_at = instance.get_run_record_by_id(run.run_id).end_time
    assert instance.get_latest_materialization_event(chosen[1]).timestamp > failed_at


def test_nothing_names_a_private_module_of_dagsters(new, second_release):
    package = Path(anollm_pipeline.__file__).parent
    naming = [file.name for file in package.rglob("*.py") if re.search(r"dagster\w*\._", file.read_text())]
    assert naming == ["dagster_home.py"]

    code = "from anollm_pipeline.orchestration.instance import _SETTINGS; print(_SETTINGS)"
    file = dagster_home(new.table.project) / "dagster.yaml"
    assert "._" not in file.read_text()
    file.write_text(run_python(second_release, code) + "# Ours\n")
    with open_instance(new.table.project) as instance:
        assert type(instance.compute_log_manager).__name__ == "NoOpComputeLogManager"
    assert "._" not in file.read_text() and file.read_text().endswith("# Ours\n")


def test_settings_under_a_misspelt_table_train_nothing(trained):
    sensor, file = Sensor(trained), trained.root / "dagster_project.toml"
    file.write_text(file.read_text().replace("[tables.spend.model]", "[tables.spends.model]"))
    assert 'Did you mean "spend"' in sensor.tick() and 'Did you mean "spend"' in trained.cli("run", code=1)
    assert (
        trained.models() == {"v1": "live"} and not (trained.root / "warehouse" / "tables" / "spends").exists()
    )


def test_a_file_that_was_mostly_rejected_is_red_until_the_next_night(trained, instance):
    trained.land("incoming/a.csv", USUAL.to_csv(index=False) + ",Fleet,Fuel,60\n" * 5)
    trained.land("incoming/b.csv", spending(300)[3:6])
    run_job(trained, instance, "score")
    [problem] = nights.last(trained.table.layout).problems
    assert failed(instance) == {"no_problems": problem} and "5 of the 8 lines of a.csv" in problem
    run_job(trained, instance, "score")
    assert failed(instance) == {}
