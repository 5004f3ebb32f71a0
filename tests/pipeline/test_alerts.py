import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from anollm_pipeline.pipeline.report import alerts
from tests.projects import spending


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.messages.append(body["text"])
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.messages = 200, []
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        monkeypatch.setenv("ANOLLM_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/token")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def night(site):
    site.run()
    alerts.send(site.table)


def test_a_run_sends_one_message_with_no_cell_in_it(explained, webhook):
    explained.land("normal/more.csv", spending(50, first=500))
    explained.land("incoming/new.csv", spending(20, first=1000, wrong=2))
    explained.land("incoming/<!channel>.csv", spending(5, first=2000).drop(columns="amount"))
    explained.cli("run")
    explained.cli("run")
    [message] = webhook.messages
    assert "Scored 20 rows" in message
    assert "&lt;!channel&gt;.csv is held" in message
    assert not any(cell in message for cell in ("R1019", "Fleet", "Sales", "Office"))


def test_a_quiet_run_sends_nothing(trained, webhook):
    trained.land("incoming/new.csv", spending(300)[:3])
    night(trained)
    assert webhook.messages == []


def test_a_failure_is_sent(new, webhook):
    new.land("normal/history.csv", spending(5))
    new.cli("run", code=1)
    [message] = webhook.messages
    assert "spend.binned failed. Learning needs at least 20" in message


def test_cells_are_sent_only_if_asked_for_and_as_text(explained, webhook):
    explained.set(show_values=True).land("incoming/new.csv", spending(1, first=1000).assign(amount="<b>"))
    night(explained)
    assert 'amount is "&lt;b&gt;"' in webhook.messages[0]


def test_a_message_that_was_refused_goes_with_the_next_run(trained, webhook, caplog):
    trained.land("incoming/new.csv", spending(20, first=1000, wrong=2))
    webhook.status = 500
    night(trained)
    assert "(500)" in caplog.text and "token" not in caplog.text
    webhook.status = 200
    night(trained)
    assert len(webhook.messages) == 1
