"""Python's garbage collector, set for a process that imports a million lasting objects and then ends."""

import atexit
import gc
from functools import cache


@cache
def collect_less_often() -> None:
    """By default the collector goes through those objects again and again, which takes a third of a small night."""
    gc.set_threshold(30_000, 10, 100)
    atexit.register(gc.freeze)  # the system frees them at once
