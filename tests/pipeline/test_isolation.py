"""Whatever one file does to its reader, the others go on."""

import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, read_file
from anollm_pipeline.pipeline.intake import isolation
from anollm_pipeline.pipeline.intake.isolation import reader
from anollm_pipeline.pipeline.typed import chunks
from tests.files.samples import workbook
from tests.projects import spending, wait_for

FAULTY = """
import dataclasses, os, signal, time
from anollm_pipeline import files

def read_file(*given, name, real=files.read_file):
    def chunks():
        yield from content.chunks
        if name == "odd.csv":
            {}
    content = real(*given, name=name)
    return dataclasses.replace(content, chunks=chunks())

files.read_file = read_file
"""


def fail():
    raise RecursionError("a secret cell")


@contextmanager
def faulty_reader(fault):
    """It runs that statement at the end of odd.csv."""
    reader.stop()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(isolation, "_PROGRAM", FAULTY.format(fault) + isolation._PROGRAM)
        try:
            yield
        finally:
            reader.stop()


@pytest.fixture
def two_files(trained):
    trained.land("incoming/odd.csv", spending(5, first=1000))
    trained.land("incoming/plain.csv", spending(5, first=2000))
    return trained


@pytest.fixture
def odd(tmp_path):
    spending(5).to_csv(tmp_path / "odd.csv", index=False)
    return tmp_path / "odd.csv"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "process that read it died"),
        ("raise RecursionError('a secret cell')", "RecursionError"),
    ],
)
def test_a_fault_in_the_reader_holds_that_file_alone(two_files, fault, said):
    with faulty_reader(fault):
        two_files.run()
    assert two_files.states() == {"history.csv": "learned", "odd.csv": "held", "plain.csv": "scored"}
    message = two_files.one("SELECT message FROM spend.batches WHERE state = 'held'")
    assert said in message and "secret" not in message
    two_files.run()
    assert two_files.states()["odd.csv"] == "scored"


def test_a_reader_that_is_stuck_is_stopped_and_a_large_file_gets_longer(monkeypatch, odd):
    monkeypatch.setattr(isolation, "_LEAST_SECONDS", 0.1)
    with faulty_reader("signal.pause()"), pytest.raises(UserError, match="took too long"):
        reader.read_file(odd, ReadOptions(), odd.name).collect()
    monkeypatch.setattr(isolation, "_LEAST_BYTES_A_SECOND", 1)
    with faulty_reader("time.sleep(0.3)"):
        assert len(reader.read_file(odd, ReadOptions(), odd.name).collect()[0]) == 5


def test_files_that_are_open_together_or_left_unread_do_not_mix(tmp_path, odd):
    spending(300_000).to_parquet(long := tmp_path / "long.parquet")
    left, first, second = (reader.read_file(path, ReadOptions(), path.name) for path in (long, long, odd))
    next(left.chunks)
    del left
    assert second.collect()[0].equals(read_file(odd).collect()[0])
    assert first.collect()[0].equals(read_file(long).collect()[0])


def test_a_reader_that_is_stuck_ends_with_a_killed_parent(odd):
    program = f"""
from pathlib import Path
from anollm_pipeline.files import ReadOptions
from anollm_pipeline.pipeline.intake import isolation
isolation._PROGRAM = {FAULTY.format("signal.pause()")!r} + isolation._PROGRAM
content = isolation.reader.read_file(Path({str(odd)!r}), ReadOptions(), "odd.csv")
print(flush=True)
content.collect()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_run_names_a_sheet_that_it_leaves_out(trained, caplog):
    rows = spending(20, first=1000)
    path = trained.table.landing("incoming") / "new.xlsx"
    path.parent.mkdir(exist_ok=True)
    workbook(path, May=[list(rows), *rows.to_numpy().tolist()], Refunds=[["to", "sum"], ["Ada", 5]])
    trained.run()
    assert trained.states()["new.xlsx"] == "scored" and caplog.text.count('left out "Refunds"') == 1


def test_a_run_forks_nothing(two_files, monkeypatch):
    reader.stop()
    monkeypatch.delattr(os, "fork")
    assert len(two_files.run()) == 2


def test_a_fault_in_typing_holds_that_file_alone(two_files, monkeypatch):
    to_stored = chunks.to_stored
    monkeypatch.setattr(
        chunks,
        "to_stored",
        lambda rows, *rest: fail() if "odd" in str(rows["_batch"][0]) else to_stored(rows, *rest),
    )
    two_files.run()
    assert two_files.states() == {"history.csv": "learned", "odd.csv": "held", "plain.csv": "scored"}


def test_hostile_files_hold_up_no_later_one(trained):
    trained.land("incoming/a.csv", "id,depart\0ment,expense,amount\nR1,a,b,1\n")
    trained.land("incoming/b.json", "[" * 100_000 + "]" * 100_000)
    trained.land("incoming/c.csv", spending(5, first=2000))
    trained.run()
    assert trained.states() == {
        "history.csv": "learned",
        "a.csv": "held",
        "b.json": "held",
        "c.csv": "scored",
    }
