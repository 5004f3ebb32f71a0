"""Ends a statement that outlasts its limit. A server that has frozen keeps no limit of its own."""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self


class Watchdog:
    """Interrupts a driver's connection once `seconds` have passed since `restart`."""

    def __init__(self, driver_connection: Any, seconds: float) -> None:
        self.fired = False
        self._connection, self._seconds = driver_connection, seconds
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.restart()

    def restart(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(max(self._deadline - time.monotonic(), 0)):
            if time.monotonic() >= self._deadline:
                self.fired = True
                with suppress(Exception):  # it may have been closed meanwhile
                    _interrupt(self._connection)
                self.restart()


def _interrupt(connection: Any) -> None:
    if hasattr(connection, "fileno"):  # PostgreSQL's drivers, whose `cancel` needs the server to answer
        with socket.socket(fileno=os.dup(connection.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)
    elif stop := getattr(connection, "interrupt", None) or getattr(connection, "cancel", None):
        stop()
