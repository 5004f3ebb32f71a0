"""Reads each file in a process of its own, so that whatever a file does to its reader holds that file alone."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

import duckdb

from anollm_pipeline.errors import UserError

_Result = TypeVar("_Result")
# A reader that is this slow is stuck: the slowest format, a packed workbook, goes many times as fast.
_LEAST_SECONDS = 300
_MOST_SECONDS = 12 * 3600
_LEAST_BYTES_A_SECOND = 50_000


@contextmanager
def blamed_on_file() -> Iterator[None]:
    """Turns an unforeseen error into a reason to hold the file. Its text might quote a cell, so it is left out."""
    try:
        yield
    except Exception as error:
        of_the_machine = isinstance(error, duckdb.IOException) or getattr(error, "errno", None) is not None
        if of_the_machine or isinstance(error, UserError) or str(error) == "Query interrupted":
            raise
        raise UserError(
            f"Reading it failed with {type(error).__name__}. Export it again, or in another format."
        ) from None


def in_own_process(read: Callable[[], _Result], size: int) -> _Result:
    """Forked, since importing the readers afresh would take a second for each file. `size` sets its time limit."""
    limit = _LEAST_SECONDS + size / _LEAST_BYTES_A_SECOND
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_outcome, args=(read, sender))
    child.start()
    sender.close()
    try:
        stuck = UserError("Reading it took too long, and was stopped. Export it again, or in another format.")
        outcome = receiver.recv() if receiver.poll(min(limit, _MOST_SECONDS)) else stuck
    except EOFError:
        outcome = UserError(
            "The process that read it died, as when a file needs more memory than the machine has. "
            "Split the file, or export it in another format."
        )
    finally:
        receiver.close()
        with suppress(ProcessLookupError):
            child.kill()
        child.join()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _send_outcome(read: Callable[[], object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl+C, and ends this process
    try:
        with blamed_on_file():
            outcome = read()
    except Exception as error:
        outcome = error
    with suppress(BrokenPipeError):  # the parent was killed
        sender.send(outcome)
