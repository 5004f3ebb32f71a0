"""Files that a web server serves."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources import background, feeds
from tests.projects import spending
from tests.servers import HOST
from tests.sources.taking import take


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves the folder `www` without some headers, and returns its URL."""
    pytest.importorskip("aiohttp")
    monkeypatch.setattr(background, "_WAIT_SECONDS", 100)
    (tmp_path / "www" / "cards").mkdir(parents=True)
    left_out = set()

    class Handler(SimpleHTTPRequestHandler):
        def send_header(self, keyword, value):
            if keyword not in left_out:
                super().send_header(keyword, value)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), partial(Handler, directory=tmp_path / "www")) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield lambda *headers: left_out.update(headers) or f"http://{HOST}:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("place", "without"),
    [("cards/a.csv", ()), ("cards/a.csv", ("Last-Modified", "Content-Length")), ("cards/*.csv", ())],
)
def test_a_file_that_is_rewritten_at_the_same_size_and_time_is_read(new, serve, tmp_path, place, without):
    file = tmp_path / "www" / "cards" / "a.csv"
    new.set(source={"incoming": f"{serve(*without)}/{place}"})
    for amount in 60, 70, 60:
        spending(3).assign(amount=amount).to_csv(file, index=False)
        os.utime(file, (1e9, 1e9))
        assert take(new) == [3] and take(new) == []
    assert not feeds.unseen(new.table, "incoming")  # or the sensor would start a run at every tick
    file.touch()
    assert bool(feeds.unseen(new.table, "incoming")) == (not without)


def test_a_file_that_is_not_there_is_named(new, serve):
    with pytest.raises(UserError, match=r"a\.csv does not exist"):
        take(new.set(source={"incoming": f"{serve()}/a.csv"}))
