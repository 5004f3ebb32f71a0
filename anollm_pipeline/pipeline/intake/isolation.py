"""Reads files in another process, so that whatever a file does to its reader holds that file alone."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import duckdb

from anollm_pipeline.errors import UserError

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


class Isolated[Result]:
    """A function that runs in a process of its own. That is replaced after any fault, and ends with `close`."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._child: tuple[BaseProcess, Connection] | None = None

    def __call__(self, *arguments: object, size: int) -> Result:
        """The file's `size` sets the time limit."""
        _, pipe = self._child = self._child or self._start()
        try:
            pipe.send(arguments)
            if not pipe.poll(min(_LEAST_SECONDS + size / _LEAST_BYTES_A_SECOND, _MOST_SECONDS)):
                raise UserError(
                    "Reading it took too long, and was stopped. Export it again, or in another format."
                )
            outcome = pipe.recv()
        except EOFError, ConnectionError:
            outcome = UserError(
                "The process that read it died, as when a file needs more memory than the machine has. "
                "Split the file, or export it in another format."
            )
        except BaseException as error:
            outcome = error
        if isinstance(outcome, BaseException):
            self.close()
            raise outcome
        return outcome

    def close(self) -> None:
        if self._child:
            (process, pipe), self._child = self._child, None
            pipe.close()
            process.kill()
            process.join()

    def _start(self) -> tuple[BaseProcess, Connection]:
        """Forked, since importing the readers afresh would take a second."""
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        process = context.Process(target=self._serve, args=(theirs, ours))
        process.start()
        theirs.close()
        return process, ours

    def _serve(self, pipe: Connection, parents_end: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl+C, and ends this process
        parents_end.close()
        with suppress(EOFError, ConnectionError):  # the parent was killed
            while True:
                pipe.send(self._outcome(pipe.recv()))

    def _outcome(self, arguments: tuple[object, ...]) -> object:
        try:
            with blamed_on_file():
                return self._function(*arguments)
        except Exception as error:
            return error
