"""Work on two threads, each with half of the cores.

A row's arithmetic is many small steps, which PyTorch spreads badly over cores, and NumPy and pandas not at all.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_THREADS = 2  # more would mostly wait for the interpreter
_IN_USE = threading.Lock()  # the libraries' numbers of threads are the whole process's


def in_threads[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `map`. While one call has its threads, any other starts none, be it from `work` or from elsewhere."""
    cores = torch.get_num_threads()
    if min(cores, len(items)) < _THREADS or not _IN_USE.acquire(blocking=False):
        return list(map(work, items))
    with ExitStack() as stack:
        stack.callback(_IN_USE.release)
        stack.callback(torch.set_num_threads, cores)  # or any later thread would start with half
        share = cores // _THREADS
        stack.enter_context(_libraries().limit(limits=share, user_api="blas"))  # whose idle threads spin
        futures = [_pool(os.getpid(), share).submit(work, item) for item in items]
        stack.callback(lambda: wait([future for future in futures if not future.cancel()]))
        return [future.result() for future in futures]


@cache
def _pool(process: int, cores: int) -> ThreadPoolExecutor:
    """It lasts, since each new thread may get another of glibc's heaps, and every one of those keeps its memory."""
    return ThreadPoolExecutor(_THREADS, "anollm-scoring", _use_cores, (cores,))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call would otherwise undo the next line
    torch.set_num_threads(count)
