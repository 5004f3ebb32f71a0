import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import dagster as dg
import pytest

from anollm_pipeline import build_definitions
from anollm_pipeline.orchestration.instance import dagster_home, open_instance
from anollm_pipeline.orchestration.names import Names
from tests.orchestration.driving import Sensor
from tests.projects import KNN, SMALL, set_clock, spending, wait_for

EAGER = {"settle_minutes": 0, "cooldown_hours": 0}


def test_fifty_files_make_one_retrain_and_then_a_cool_down(trained):
    sensor = Sensor(trained)
    for number in range(50):
        trained.land(f"normal/{number}.csv", spending(4, first=500 + 4 * number))
        if number % 10 == 9:
            assert "quiet for 10 minutes" in sensor.tick()
    trained.set(retrain={"settle_minutes": 0})
    assert [sensor.tick(), sensor.tick()] == ["ran", "No retrain is due."]
    assert trained.sql("SELECT _model, training_rows FROM spend.models") == [("v1", 300), ("v2", 500)]

    trained.land("normal/later.csv", spending(100, first=2000))
    assert "Cooling down" in sensor.tick()


def test_too_few_new_rows_are_taken_in_and_train_nothing(trained):
    sensor = Sensor(trained.set(retrain=EAGER))
    trained.land("normal/few.csv", spending(5, first=500))
    assert [sensor.tick(), sensor.tick()] == ["ran", "No retrain is due."]
    assert trained.models() == {"v1": "live"}
    assert trained.states()["few.csv"] == "waiting"


def test_a_failure_is_retried_a_few_times_and_again_after_a_fix(trained):
    sensor = Sensor(trained.set(retrain=EAGER | {"attempts": 2}, model={"detector": "xgbod"}))
    trained.land("normal/more.csv", spending(50, first=500))
    assert [sensor.tick(), sensor.tick()] == ["failed", "failed"]
    assert "failed 2 times" in sensor.tick()
    assert trained.models() == {"v1": "live"}
    trained.set(model=KNN)
    assert sensor.tick() == "ran"


def test_a_whole_incoming_file_is_taken_in_once(trained):
    sensor = build_definitions(trained.root).resolve_sensor_def("anollm_spend_intake_on_arrival")
    context = dg.build_sensor_context()
    assert isinstance(sensor(context), dg.SkipReason)
    trained.land("incoming/new.csv", spending(5, first=1000))
    assert sensor(context).run_key == sensor(context).run_key is not None
    trained.set(quiet_seconds=60)
    assert isinstance(sensor(context), dg.SkipReason)


def test_the_sensor_clears_a_run_that_died_with_the_lock(trained):
    sensor, tag = Sensor(trained), Names(trained.table.project.file, "spend").lock_tag
    job = sensor.definitions.resolve_job_def("anollm_spend_score")
    dead, waiting, retry = (
        sensor.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED) for _ in range(3)
    )
    for run in dead, retry:  # a retry inherits the tags of the run that it repeats
        sensor.instance.add_run_tags(run.run_id, {tag: dead.run_id})
    sensor.tick()
    ended = [sensor.instance.get_run_by_id(run.run_id).is_finished for run in (dead, waiting, retry)]
    assert ended == [True, False, False]


def test_a_killed_run_is_finished_and_cleared_by_the_next(trained):
    trained.land("normal/more.csv", spending(50, first=500))
    trained.land("incoming/new.csv", spending(10, first=1000))
    with subprocess.Popen(
        [sys.executable, "-m", "anollm_pipeline.cli", "--project", trained.root, "run"]
    ) as run:
        shards = trained.table.layout.shards("v2")
        wait_for(lambda: shards.exists() or run.poll() is not None)
        run.kill()
    trained.cli("run")
    assert trained.sql("SELECT _model, count(*) FROM spend.scores GROUP BY ALL") == [("v2", 10)]
    runs = dg.DagsterInstance.from_config(str(dagster_home(trained.table.project))).get_runs()
    assert [run.status.name for run in runs] == ["SUCCESS", "SUCCESS", "FAILURE"]


def test_ctrl_c_stops_a_run_with_no_traceback(trained):
    trained.set(model=SMALL | {"steps": 100_000}).land("incoming/new.csv", spending(10, first=1000))
    command = [sys.executable, "-m", "anollm_pipeline.cli", "--project", trained.root, "run"]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as run:
        wait_for(trained.table.layout.shards("v2").exists)
        run.send_signal(signal.SIGINT)
        assert run.communicate()[1].splitlines()[-2:] == ["", "Aborted!"]
    assert trained.states()["new.csv"] == "waiting"


def test_the_sensor_takes_up_a_held_file_once_it_has_its_alias(trained):
    sensor = Sensor(trained, "intake_on_arrival")
    trained.land("incoming/new.csv", spending(5, first=1000).rename(columns={"amount": "sum"}))
    assert [sensor.tick(), sensor.tick()] == ["ran", "No new file is in incoming/."]
    trained.set(files={"aliases": {"sum": "amount"}})
    assert [sensor.tick(), sensor.tick()] == ["ran", "No new file is in incoming/."]
    assert trained.states()["new.csv"] == "waiting"


@pytest.mark.parametrize("mistake", [{"alert_rat": 0.1}, {"source": {"incoming": "no/such/folder"}}])
def test_a_night_that_a_mistake_stopped_is_told_once_and_made_up(trained, webhook, mistake):
    watch = Sensor(trained, "watch")
    assert watch.tick() == "No night is to be made up."
    trained.land("incoming/new.csv", spending(300)[:3])
    trained.set(**mistake)
    schedule = watch.definitions.resolve_schedule_def("anollm_spend_nightly")
    assert schedule.evaluate_tick(dg.build_schedule_context()).run_requests
    job = watch.definitions.resolve_job_def(schedule.job_name)
    assert not job.execute_in_process(instance=watch.instance, raise_on_error=False).success
    watch.tick(), watch.tick()
    assert len(webhook.messages) == 1
    trained.set(**dict.fromkeys(mistake))
    assert [watch.tick(), watch.tick()] == ["ran", "No night is to be made up."]
    assert trained.states()["new.csv"] == "scored" and len(webhook.messages) == 1


def test_a_table_that_has_left_the_project_file_is_told_once(trained, webhook):
    file = trained.root / "dagster_project.toml"
    watch = Sensor(trained, "watch")
    file.write_text(file.read_text().replace("spend", "other"))
    for _ in range(2):
        assert 'no table "spend"' in watch.tick()
        build_definitions(file)
    assert len(webhook.messages) == 1


def test_a_sensor_pauses_after_the_webhook_has_failed(trained, webhook, monkeypatch):
    watch = Sensor(trained, "watch")
    trained.land("incoming/corrupt.xlsx", b"junk")
    trained.run()
    webhook.replies = [500]
    assert "not delivered" in watch.tick() and "not delivered" in watch.tick()
    set_clock(monkeypatch, minutes=6)
    watch.tick(), watch.tick()
    assert len(webhook.messages) == 1


def test_the_sensor_repeats_a_lasting_problem_daily(trained, webhook, monkeypatch):
    watch = Sensor(trained, "watch")
    trained.land("incoming/corrupt.xlsx", b"junk")
    trained.run()
    for hours, messages in (0, 1), (1, 1), (24, 2):
        set_clock(monkeypatch, hours=hours)
        watch.tick()
        assert len(webhook.messages) == messages


@pytest.mark.parametrize("own", [True, False])
def test_a_run_that_is_slow_to_start_is_failed_only_on_the_projects_own_instance(trained, monkeypatch, own):
    sensor = Sensor(trained, instance=open_instance(trained.table.project) if own else None)
    job = sensor.definitions.resolve_job_def("anollm_spend_score")
    run = sensor.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTING)
    set_clock(monkeypatch, hours=1)
    sensor.tick()
    assert sensor.instance.get_run_by_id(run.run_id).is_finished == own


def teams_job(root):
    @dg.asset
    def theirs():
        raise ValueError

    job = dg.define_asset_job("all", dg.AssetSelection.assets(theirs, ["spend", "raw"], ["spend", "typed"]))
    team = dg.Definitions(assets=[theirs], jobs=[job], executor=dg.multiprocess_executor)
    return dg.Definitions.merge(team, build_definitions(root)).resolve_job_def("all")


def test_a_teams_own_failure_is_not_sent_and_a_held_file_is_sent_once(trained, webhook, tmp_path):
    trained.land("incoming/corrupt.xlsx", b"junk")
    job = dg.build_reconstructable_job(
        "tests.orchestration.test_automation",
        "teams_job",
        (str(trained.root),),
        None,
        str(Path(__file__).parents[2]),
    )
    one_at_a_time = {"execution": {"config": {"max_concurrent": 1}}}
    with dg.DagsterInstance.local_temp(str(tmp_path)) as instance:
        assert not dg.execute_job(job, instance, run_config=one_at_a_time).success
    [message] = webhook.messages
    assert "corrupt.xlsx is held" in message and "theirs" not in message
