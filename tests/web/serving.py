"""The real server on a loopback port, and a client that posts its forms as a browser does."""

import html
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import requests

from anollm_pipeline.project import Project
from anollm_pipeline.web.links import with_token
from anollm_pipeline.web.listening import listen
from anollm_pipeline.web.server import Server


class Client:
    def __init__(self, address, link=None):
        self.address, self.link, self.session = address, link, requests.Session()
        self.session.trust_env = False
        if link:
            assert self.session.get(link).status_code == 200

    def get(self, path="/spend/", **options):
        return self.session.get(self.address + path, **options)

    def post(self, path, headers=None, files=None, **fields):
        headers = {"Origin": self.address} if headers is None else headers
        return self.session.post(self.address + path, data=fields, files=files, headers=headers)

    def listed(self, query=""):
        """The inbox's findings, in its order, each with the value of its box."""
        boxes = re.findall(r'name="finding" value="(.*?)"', self.get(f"/spend/?{query}").text)
        return {box.split()[0]: box for box in boxes}

    def form(self, finding):
        """Opens a finding, and returns a function that posts its form."""
        path = f"/spend/findings/{finding}"
        version = field(self.get(path), "version")
        return lambda verdict, **fields: self.post(path, version=version, verdict=verdict, **fields)


def field(response, name):
    return html.unescape(re.search(rf'name="{name}" value="(.*?)"', response.text)[1])


def text(response):
    return " ".join(html.unescape(re.sub(r"<.*?>", "", re.sub(r"</t[dh]>", " ", response.text))).split())


@contextmanager
def served(site, host="127.0.0.1"):
    """`host` is what the server is told that it listens on. Its socket is on loopback all the same."""
    with listen("127.0.0.1", 0) as listener:
        server = Server(Project.load(site.root), host, listener)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            address, printed = f"http://127.0.0.1:{listener.getsockname()[1]}", server.access.printed
            yield Client(address, printed and with_token(address, printed[0]))
        finally:
            server.stop()
            thread.join()


@contextmanager
def started(root, port=0):
    """`anollm serve` as a user runs it. Yields the link that it printed."""
    command = [sys.executable, "-m", "anollm_pipeline.cli", "--project", root, "serve", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
    assert process.returncode == 0


def personal(site, page, name):
    token = re.search(r"token=(\S+)", site.cli("reviewers", "add", name))[1]
    return Client(page.address, with_token(page.address, token))
