"""A server's socket, which is opened first, so that a port in use is a plain error."""

import errno
import os
import socket

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.review.address import in_url


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise UserError(
                f'"{host}" is no address of this machine. Give --host 0.0.0.0 for all of them.'
            ) from None
        raise UserError(
            f"Port {port} cannot be used: {os.strerror(error.errno)}. Pick another with --port."
        ) from None
    # Or a page's body may wait until its head is acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(host: str, listener: socket.socket) -> str:
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
    return f"http://{in_url(name)}:{listener.getsockname()[1]}"
