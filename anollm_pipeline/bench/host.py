"""Gives each run a process of its own, so that its memory is its own and its crash stops nothing else.

A fresh process would spend seconds on imports. So one host process imports, and forks itself for each run.
That is safe only while it has no threads.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from typing import Any

from anollm_pipeline.bench.measure import Run, measure
from anollm_pipeline.errors import UserError

type Outcome = dict[str, Any] | str  # the measurements, or why there are none


@contextmanager
def host() -> Iterator[Callable[[Run], Outcome]]:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))

    def submit(run: Run) -> Outcome:
        if process.pid is None:
            os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"  # read as Arrow is imported
            process.start()
            theirs.close()
        try:
            ours.send(run)
            return ours.recv()
        except EOFError, ConnectionError:
            return "The process that starts the runs has ended. Run the command again to resume."

    with ours:  # the host ends when this end closes, even if we are killed
        yield submit
    if process.pid is not None:
        process.join()


def _serve(pipe: Connection) -> None:
    from anollm_pipeline.bench.warm_up import warm_up

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C prints no traceback from here
    context = get_context("fork") if sys.platform == "linux" else get_context("spawn")
    with suppress(EOFError, ConnectionError):
        while True:
            run = pipe.recv()
            warm_up(run)
            reader, writer = context.Pipe(duplex=False)
            child = context.Process(target=_work, args=(run, writer))
            child.start()
            writer.close()
            if pipe in wait([pipe, reader]):  # the benchmark is gone, and the run may have hours to go
                child.kill()
                return
            try:
                outcome = reader.recv()
            except EOFError:
                outcome = None
            child.join()
            pipe.send(outcome or f"Its process ended with code {child.exitcode}. Memory may have run out.")


def _work(run: Run, pipe: Connection) -> None:
    try:
        pipe.send(measure(run))
    except Exception as error:
        pipe.send(str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
