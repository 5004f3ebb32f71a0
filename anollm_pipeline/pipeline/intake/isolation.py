"""Reads files in another process, so that whatever a file does to its reader holds that file alone.

That process is a new interpreter, since a process with threads cannot safely fork. It serves until this one ends,
or until a file kills it. Each file gets a pipe of its own, through which its chunks come as they are asked for.
"""

import atexit
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from anollm_pipeline import files
from anollm_pipeline.errors import UserError

if TYPE_CHECKING:
    from anollm_pipeline.files import Content, ReadOptions

# A reader that is this slow is stuck: the slowest format, a packed workbook, goes many times as fast.
_LEAST_SECONDS = 300
_MOST_SECONDS = 12 * 3600
_LEAST_BYTES_A_SECOND = 50_000

_PROGRAM = f"from {__name__} import serve; serve()"


@contextmanager
def blamed_on_file() -> Iterator[None]:
    """Turns an unforeseen error into a reason to hold the file. Its text might quote a cell, so it is left out."""
    try:
        yield
    except Exception as error:
        import duckdb  # the reading process does without it

        of_the_machine = isinstance(error, duckdb.IOException) or getattr(error, "errno", None) is not None
        if of_the_machine or isinstance(error, UserError) or str(error) == "Query interrupted":
            raise
        raise UserError(
            f"Reading it failed with {type(error).__name__}. Export it again, or in another format."
        ) from None


class _Reader:
    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = Lock()
        atexit.register(self.stop)

    def start(self) -> socket.socket:
        """Returns at once, so a caller can do other work while the process imports the readers."""
        if self._child is None or self._child[0].poll() is not None:
            self.stop()
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _PROGRAM],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,  # a library's last words may quote a cell
                    start_new_session=True,  # Ctrl+C is for this process alone
                )
            self._child = process, ours
        return self._child[1]

    def stop(self) -> None:
        if self._child:
            (process, control), self._child = self._child, None
            control.close()
            process.kill()
            process.wait()

    def read_file(self, path: Path, options: ReadOptions, name: str) -> Content:
        """As `files.read_file` does."""
        answers = self._answers(path, options, name)
        content = replace(next(answers), chunks=answers)
        content.report_sheets(name)  # the other process has no log
        return content

    def _answers(self, path: Path, options: ReadOptions, name: str) -> Iterator[Any]:
        patience = min(_LEAST_SECONDS + path.stat().st_size / _LEAST_BYTES_A_SECOND, _MOST_SECONDS)
        pipe, theirs = Pipe()
        with pipe:
            with self._watched(), self._lock, theirs:
                pipe.send((path.absolute(), options, name))
                control = self.start()
                socket.send_fds(control, [b"?"], [theirs.fileno()])
                control.recv(1)  # macOS loses a descriptor that is closed before it has arrived
            while True:
                with self._watched():
                    if not pipe.poll(patience):
                        raise TimeoutError
                    answer = pipe.recv()
                if answer is None:
                    return
                if isinstance(answer, Exception):
                    raise answer
                yield answer

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.stop()
            if isinstance(error, TimeoutError):
                raise UserError(
                    "Reading it took too long, and was stopped. Export it again, or in another format."
                ) from None
            # A message that is cut short gives an OSError with no number.
            if isinstance(error, EOFError | ConnectionError) or getattr(error, "errno", 0) is None:
                raise UserError(
                    "The process that read it died, as when a file needs more memory than the machine has. "
                    "Split the file, or export it in another format."
                ) from None
            raise


reader = _Reader()


def serve() -> None:
    """The other process. It ends with its parent, even if that is killed while a file is being read."""
    read_file, control = files.read_file, socket.socket(fileno=0)
    with suppress(ConnectionError):
        while pipes := socket.recv_fds(control, 1, 1)[1]:
            Thread(target=_send, args=(read_file, Connection(pipes[0]))).start()
            control.send(b"!")
    os._exit(0)


def _send(read_file: Callable[..., Content], pipe: Connection) -> None:
    """The file's facts, its chunks, and then None or an error. The parent may close the pipe before that."""
    with pipe, suppress(ConnectionError):
        path, options, name = pipe.recv()
        try:
            with blamed_on_file():
                content = read_file(path, options, name=name)
                pipe.send(replace(content, chunks=iter(())))
                for chunk in content.chunks:
                    pipe.send(chunk)
            pipe.send(None)
        except Exception as error:
            pipe.send(error)
