"""Lets the stages of a stream overlap. Arrow and DuckDB release the GIL, so each stage can use a core."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_SMALL_FILE = 500_000  # bytes, which are done with sooner than a thread starts and stops


def prefetch[Item](items: Iterable[Item], size: float = math.inf) -> Iterator[Item]:
    """The same items, none of which may be None. A thread makes the next one while this one is in use.

    `size` is the bytes of the file that they come from.
    """
    if size < _SMALL_FILE:
        yield from items
        return
    remaining = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, remaining, None)
            yield item
