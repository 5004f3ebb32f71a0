"""Lists a slow place in a thread, so that a sensor's tick need not wait for it. The next tick finds the result."""

import threading
import time
from collections.abc import Callable, Hashable

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources.protocol import Arrival

_WAIT_SECONDS = 3
_SLOW_SECONDS = 0.5  # a listing that takes less is made afresh each time
_REST = 10  # times as long as a slower one took, before the next starts


class BackgroundListing:
    """One place's newest finished listing, in this process."""

    def __init__(self) -> None:
        self._outcome: list[Arrival] | Exception = []
        self._thread: threading.Thread | None = None
        self._started = self._next = 0.0

    def latest(self, list_place: Callable[[], list[Arrival]]) -> list[Arrival]:
        """Empty until the first has finished. Raises what the last one raised."""
        if not (self._thread and self._thread.is_alive()) and time.monotonic() >= self._next:
            self._started = time.monotonic()
            self._thread = threading.Thread(target=self._list, args=[list_place], daemon=True)
            self._thread.start()
        if self._thread:
            self._thread.join(max(self._started + _WAIT_SECONDS - time.monotonic(), 0))
        if isinstance(outcome := self._outcome, Exception):
            raise UserError(str(outcome)) if isinstance(outcome, UserError) else outcome
        return outcome

    def _list(self, list_place: Callable[[], list[Arrival]]) -> None:
        try:
            self._outcome = list_place()
        except Exception as error:
            self._outcome = error
        took = time.monotonic() - self._started
        self._next = time.monotonic() + (_REST * took if took > _SLOW_SECONDS else 0)


LISTINGS: dict[Hashable, BackgroundListing] = {}
