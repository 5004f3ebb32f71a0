"""Whatever stops a run, the next one finishes its work."""

import resource
import signal
import subprocess
import sys

import duckdb
import pytest

from tests.projects import full_disk, spending


def outcome(site):
    queries = [
        "SELECT * EXCLUDE (_scored_at) FROM spend.scores",
        "SELECT * EXCLUDE (arrived_at, scored_at) FROM spend.batches",
        "SELECT _model, state, training_rows, auc FROM spend.models",
        "FROM spend.raw",
        "FROM spend.rejects",
        "FROM spend.binned",
    ]
    with site.connect() as db:
        return [db.sql(f"FROM ({query}) ORDER BY ALL").fetchall() for query in queries]


@pytest.fixture
def busy(trained):
    """A night with all kinds of work: a change of columns, a retrain, a held batch and replaced rows."""
    trained.land("incoming/old.csv", spending(10, first=1000))
    trained.run()
    trained.land("normal/more.csv", spending(50, first=500))
    trained.land("incoming/new.csv", spending(20, first=1005, wrong=2).to_csv(index=False) + "short\n")
    trained.land("incoming/corrupt.xlsx", b"junk")
    return trained.set(columns={"expense": "ignore"}, retrain={"keep_models": 1})


def test_the_writes_of_a_run_may_fail(busy, tmp_path, write_step):
    undisturbed = busy.copy(tmp_path / "undisturbed")
    with full_disk(at=None) as writes:
        undisturbed.run()
    expected, total = outcome(undisturbed), next(writes)
    assert total > 40
    for at in range(0, total, write_step):
        site = busy.copy(tmp_path / str(at))
        with full_disk(at), pytest.raises(OSError, match="No space"):
            site.run()
        site.run()
        assert outcome(site) == expected, f"write {at}"


@pytest.mark.parametrize("limit", [300, 3000, 30_000])
def test_a_write_may_stop_part_of_the_way(busy, tmp_path, limit):
    undisturbed = busy.copy(tmp_path / "undisturbed")
    undisturbed.run()
    handler, before = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises((OSError, duckdb.Error)):
            busy.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)
    busy.run()
    assert outcome(busy) == outcome(undisturbed)


def test_two_runs_at_once_score_each_batch_once(trained):
    for number in range(3):
        trained.land(f"incoming/{number}.csv", spending(10, first=1000 + 10 * number))
    command = [sys.executable, "-m", "anollm_pipeline.cli", "--project", trained.root, "run"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sorted("Scored 30 rows" in text for text in said) == [False, True]
    assert trained.one("SELECT count(*) FROM spend.scores") == 30
