import socket

import pytest
from distributed import Client

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake import raw
from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.score import cluster
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.pipeline.typed.batches import type_batches
from anollm_pipeline.store.write_lock import writing
from tests.dask_cluster import dask_cluster
from tests.findings.purchases import plus
from tests.pipeline.cards import week
from tests.projects import spending, wait_for


@pytest.fixture
def dask(tmp_path):
    with dask_cluster(tmp_path, threads=2, cwd=tmp_path) as started:
        yield started


def test_two_workers_give_the_local_scores_and_findings_though_one_is_killed(
    cards, dask, tmp_path, monkeypatch
):
    address, start_worker = dask
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 60)
    for number in range(4):
        rows = week(number, {"amount": 333.33}, {"amount": 333.33}, {"amount": 9000.0})
        rows = rows.replace({"department": {"Adults": "Adult Care"}}) if number == 2 else rows
        cards.land(f"incoming/{number}.csv", plus(rows, week(0)[: 10 * bool(number)].assign(vat="zero")))
    local = cards.copy(tmp_path / "local")
    local.run()
    cards.set(scheduler=address)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="no worker"):
        patch.setattr(cluster, "_PATIENCE_SECONDS", 2)
        cards.run()

    doomed, _ = start_worker(), start_worker()
    with Client(address) as client:
        client.wait_for_workers(2, timeout=120)
    with writing(cards.table) as table:
        ingest(table)
        type_batches(table)
        scorings = score(table)
        next(scorings)
        doomed.kill()
        assert len(list(scorings)) == 3
    for view in (
        "SELECT * EXCLUDE (_scored_at) FROM spend.scores",
        "FROM spend.reasons",
        "FROM spend.findings",
    ):
        assert cards.sql(f"{view} ORDER BY ALL") == local.sql(f"{view} ORDER BY ALL") != []
    assert {"row", "change", "duplicate"} <= set(cards.column("SELECT kind FROM spend.findings"))


def test_a_scheduler_that_is_down_is_named(trained, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.2)
    trained.land("incoming/new.csv", spending(5, first=1000))
    with socket.socket() as deaf:  # bound but not listening, so that no other program has the port
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="No Dask scheduler answers"):
            trained.set(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}").run()
    assert trained.states()["new.csv"] == "waiting"


def test_a_task_that_times_out_or_a_paused_worker_fails_with_the_cause(dask, monkeypatch):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    address, start_worker = dask
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 1)
    monkeypatch.setattr(cluster, "_score_alone", exec)
    start_worker()
    with Client(address) as client:
        client.wait_for_workers(1, timeout=120)
        with pytest.raises(TimeoutError, match="of the task"):
            list(cluster._on_workers(client, ["raise TimeoutError('of the task')"]))
        client.run(pause)
        wait_for(lambda: "paused" in str(client.scheduler_info()["workers"]))
        with pytest.raises(UserError, match="memory limit"):
            list(cluster._on_workers(client, ["pass"]))
