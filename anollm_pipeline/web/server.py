"""Listens, and serves the page until it is stopped."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

import uvicorn

from anollm_pipeline.pipeline.review import address
from anollm_pipeline.pipeline.review.verdicts import user_name
from anollm_pipeline.project import Project
from anollm_pipeline.store.records import digest
from anollm_pipeline.web.app import build_app
from anollm_pipeline.web.guard import Access, is_loopback
from anollm_pipeline.web.links import Links
from anollm_pipeline.web.listening import address_of
from anollm_pipeline.web.tables import Tables


class Server:
    def __init__(self, project: Project, host: str, listener: socket.socket) -> None:
        self._listener, self.tables = listener, Tables(project)
        self.address, port = address_of(host, listener), listener.getsockname()[1]
        links, user = Links(project), user_name()
        # For a team it would be a link in a service's log.
        printed = (links.printed(user), user) if is_loopback(host) and not address.public() else None
        self.access = Access(links, f"anollm-{digest(project.root, port)}", host, address.public(), printed)
        config = uvicorn.Config(
            build_app(self.tables, self.access),
            log_level="warning",
            access_log=False,  # it would hold tokens, and whatever was searched for
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=30,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        if threading.current_thread() is threading.main_thread():
            # Uvicorn raises a signal again once it has stopped, which must leave time to tell Dagster.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        with self.tables.in_background(), suppress(KeyboardInterrupt):
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True

    def stop_when_input_ends(self) -> None:
        """As it does when the process that holds the other end has gone, by whatever death."""

        def wait() -> None:
            os.read(sys.stdin.fileno(), 1)
            self.stop()

        threading.Thread(target=wait, daemon=True).start()
