"""Python's garbage collector, set for a process that imports a million lasting objects and then ends."""

import atexit
import gc
import os
from functools import cache


@cache
def collect_less_often() -> None:
    """By default the collector goes through those objects again and again, which takes a third of a small night."""
    gc.set_threshold(30_000, 10, 100)
    atexit.register(_leave_to_the_system)


def _leave_to_the_system() -> None:
    """It frees them at once. Extensions such as Triton would then list them as leaks, on the standard error."""
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
