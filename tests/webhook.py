"""A stand-in for Slack and Teams on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_CARD = "application/vnd.microsoft.card.adaptive"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.replies.pop(0) if self.server.replies else self.server.status
        if status == "hang":
            self.server.closing.wait(30)
            return
        if "/workflows/" in self.path:  # Teams takes anything, and shows only cards
            status, attachments = 202, body.get("attachments", []) if body.get("type") == "message" else []
            self.server.cards += [each["content"] for each in attachments if each["contentType"] == _CARD]
        if status == 200:
            self.server.messages.append(body["text"])
        self.send_response(status)
        self.send_header("Location", "/help")
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()

    def do_GET(self):
        """The page to which Slack redirects a wrong address."""
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    """It answers with its `replies` in turn and then with its `status`, and keeps the `messages` that it took."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.status, server.replies, server.retry_after, server.messages = 200, [], "1", []
        server.cards = []
        server.closing, server.address = threading.Event(), f"http://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
