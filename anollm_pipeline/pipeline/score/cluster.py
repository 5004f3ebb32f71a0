"""Where chunks are scored: in this process, or on the workers of a Dask cluster that share the warehouse."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.score.chunk import Result, Task, score_chunk

_PATIENCE_SECONDS = 30  # for the scheduler to answer, and for a cluster with no worker to get one
_SCORING = threading.Lock()


@contextmanager
def scorer(scheduler: str | None) -> Iterator[Callable[[Iterable[Task]], Iterator[Result]]]:
    """Yields a function from tasks to their results, in order."""
    if scheduler is None:
        yield partial(map, score_chunk)
        return
    try:
        from distributed import Client
    except ImportError:
        raise UserError(
            'The setting scheduler needs Dask. Run: pip install "anollm-pipeline[dask]"'
        ) from None
    try:
        client = Client(scheduler, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise UserError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, or remove the setting "
            "scheduler to score on this machine."
        ) from None
    with client, client.as_current():
        yield partial(_on_workers, client)


def _on_workers(client: Any, tasks: Iterable[Task]) -> Iterator[Result]:
    """A task is sent once a worker is free, since one that waited behind another could leave a worker idle.

    At most two for each worker are under way or finished, which bounds the results that pile up.
    """
    waiting, futures = deque(tasks), deque[Any]()
    while waiting or futures:
        workers, running = max(len(client.nthreads()), 1), [each for each in futures if not each.done()]
        if waiting and len(running) < workers and len(futures) < 2 * workers:
            futures.append(client.submit(_score_alone, waiting.popleft(), pure=False))
        elif running and running[0] is futures[0]:
            _wait_for_any(client, running)
        else:
            yield futures.popleft().result()


def _wait_for_any(client: Any, futures: list[Any]) -> None:
    """The scheduler gives a dead worker's tasks to the others, so only a cluster that does no work has failed."""
    from distributed import wait

    idle_before = False
    while True:
        with suppress(TimeoutError):  # `result(timeout)` could not tell it from one that the task raised
            wait(futures, timeout=_PATIENCE_SECONDS, return_when="FIRST_COMPLETED")
        if any(future.done() for future in futures):
            return
        states = {worker["status"] for worker in client.scheduler_info(n_workers=-1)["workers"].values()}
        if not states:
            raise UserError(
                f"The Dask cluster has no worker. Start one with `dask worker {client.scheduler.address}`."
            )
        idle = "running" not in states or _is_on_paused_worker(client, futures[0])
        if idle and idle_before:  # a pause for a moment is how a worker frees memory
            raise UserError(
                "A Dask worker is paused, as it is near its memory limit. Restart it with a higher "
                "--memory-limit, or remove the setting scheduler to score on this machine."
            )
        idle_before = idle


def _is_on_paused_worker(client: Any, future: Any) -> bool:
    workers = client.scheduler_info(n_workers=-1)["workers"]
    owners = (address for address, keys in client.processing().items() if future.key in keys)
    return any(workers.get(address, {}).get("status") == "paused" for address in owners)


def _score_alone(task: Task) -> Result:
    if not task.layout.path.exists():
        raise UserError(f"A Dask worker cannot see {task.layout.path}. Mount it there at the same path.")
    with _SCORING:  # a worker's threads share one loaded model, which uses all of its cores already
        return score_chunk(task)
