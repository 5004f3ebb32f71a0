"""A real Dask scheduler and workers on loopback, for a test and a benchmark."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask_cluster(folder, threads, **popen_options):
    """Yields a scheduler's address, and a function that starts a worker."""

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *_ON_LOOPBACK, "--scheduler-file", file]
        process = stack.enter_context(subprocess.Popen(command, **popen_options))
        stack.callback(process.kill)
        return process

    file = folder / "scheduler.json"
    with ExitStack() as stack:
        scheduler = start("scheduler", "--port", "0")
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        yield (
            json.loads(file.read_text())["address"],
            lambda: start("worker", "--nthreads", str(threads), "--no-nanny"),
        )
