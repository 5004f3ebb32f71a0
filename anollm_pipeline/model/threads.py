"""Work on two threads, each with half of the cores.

A row's arithmetic is many small steps, which PyTorch spreads badly over cores, and NumPy and pandas not at all.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREADS = 2  # more would mostly wait for the interpreter
_NAME = "anollm-scoring"


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """As `map`. Called from within `work`, it starts no further threads."""
    cores = torch.get_num_threads()
    if min(cores, len(items)) < _THREADS or threading.current_thread().name.startswith(_NAME):
        return list(map(work, items))
    pool = ThreadPoolExecutor(_THREADS, _NAME, _use_cores, (cores // _THREADS,))
    try:
        with _libraries().limit(limits=cores // _THREADS, user_api="blas"):  # whose idle threads spin
            return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # or any later thread would start with half


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call would otherwise undo the next line
    torch.set_num_threads(count)
