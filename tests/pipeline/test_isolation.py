"""Whatever one file does to its reader, the others go on."""

import os
import signal
import time
from contextlib import closing

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.intake import isolation, raw
from anollm_pipeline.pipeline.typed import chunks
from tests.projects import spending


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise RecursionError("a secret cell")


@pytest.fixture
def two_files(trained):
    trained.land("incoming/odd.csv", spending(5, first=1000))
    trained.land("incoming/plain.csv", spending(5, first=2000))
    return trained


@pytest.mark.parametrize(("fault", "said"), [(die, "process that read it died"), (fail, "RecursionError")])
def test_a_fault_in_the_reader_holds_that_file_alone(two_files, monkeypatch, fault, said):
    read_file = raw.read_file
    with monkeypatch.context() as patch:
        patch.setattr(
            raw,
            "read_file",
            lambda *given, name: fault() if name == "odd.csv" else read_file(*given, name=name),
        )
        two_files.run()
    assert two_files.states() == {"history.csv": "learned", "odd.csv": "held", "plain.csv": "scored"}
    message = two_files.one("SELECT message FROM spend.batches WHERE state = 'held'")
    assert said in message and "secret" not in message
    two_files.run()
    assert two_files.states()["odd.csv"] == "scored"


def test_a_reader_that_is_stuck_is_stopped(monkeypatch):
    monkeypatch.setattr(isolation, "_LEAST_SECONDS", 0.1)
    with pytest.raises(UserError, match="took too long"):
        isolation.Isolated(signal.pause)(size=100)
    with closing(isolation.Isolated(lambda: time.sleep(0.3) or "read")) as read:
        assert read(size=10**9) == "read"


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
