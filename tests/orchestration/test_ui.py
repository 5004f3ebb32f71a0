"""The real `anollm ui`: its daemon, and its pages in a browser."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import sync_playwright

from anollm_pipeline.pipeline.review import address
from tests.projects import Site, spending, wait_for
from tests.web.serving import Client

LIVE_AND_SCORED = "SELECT (SELECT _model FROM spend.models WHERE state = 'live'), count(*) FROM spend.scores"


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """Files land while the UI runs, and while an analyst holds the warehouse open."""
    site = Site.new(tmp_path_factory.mktemp("ui"), retrain={"settle_minutes": 0}, schedule="* * * * *")
    site.land("normal/history.csv", spending(300))
    site.run()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "anollm_pipeline.cli", "--project", site.root, "ui", "--port", str(port)]
    terminal = tmp_path_factory.mktemp("terminal") / "output"
    with (
        site.connect() as analyst,
        terminal.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True) as process,
    ):
        try:
            site.land("normal/more.csv", spending(50, first=500))
            site.land("incoming/held.csv", spending(5, first=2000).rename(columns={"amount": "<b>*sum*"}))
            site.land("incoming/new.csv", spending(10, first=1000, wrong=1))
            wait_for(lambda: process.poll() or analyst.sql(LIVE_AND_SCORED).fetchall() == [("v2", 10)], 1)
            yield SimpleNamespace(site=site, analyst=analyst, pid=process.pid, port=port, terminal=terminal)
        finally:
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            try:
                process.wait(90)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
    wait_for(lambda: not any(map(is_running, children)))
    assert process.returncode == 0 and "Traceback" not in terminal.read_text()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_daemon_retrains_and_scores_while_the_warehouse_is_open(ui):
    assert ui.analyst.sql(LIVE_AND_SCORED).fetchall() == [("v2", 10)]
    assert ui.site.table.card("v2").plan.by_sensor


def test_runs_that_succeed_print_no_events(ui):
    said = ui.terminal.read_text()
    assert "Starting the UI" in said and "DEBUG" not in said and "STEP_START" not in said
    assert "Warning" not in said and "WARNING" not in said


def test_the_review_page_starts_beside_it(ui):
    wait_for(lambda: "token=" in ui.terminal.read_text())
    link = re.search(r"http\S+token=\S+", ui.terminal.read_text())[0]
    assert link.startswith(f"http://127.0.0.1:{ui.port + 1}/") or "takes another" in ui.terminal.read_text()
    assert address.inbox(ui.site.table) == f"{link.split('?')[0]}spend/"
    assert "Inbox of spend" in Client(link.split("/?")[0], link).get().text


def test_nothing_listens_beyond_loopback(ui):
    def sockets(process):
        try:
            return process.net_connections()
        except psutil.NoSuchProcess:  # a run that has just ended
            return []

    children = psutil.Process(ui.pid).children(recursive=True)
    listening = {found.laddr for child in children for found in sockets(child) if found.status == "LISTEN"}
    assert ("127.0.0.1", ui.port) in listening
    assert {address.ip for address in listening} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_reviewer_reads_a_failed_check_and_a_partition_and_records_a_verdict(ui):
    batch = ui.site.table.find_batch("new.csv").id
    verdict = "ops: {spend__verdicts: {config: {verdict: anomaly, where: id = 'R1009'}}}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"]
        )
        page = browser.new_page(base_url=f"http://127.0.0.1:{ui.port}")
        page.set_default_timeout(120_000)
        page.goto("/assets/spend/typed?view=checks&checkDetail=no_held_batches")
        page.get_by_text('add the alias "<b>*sum*" = "amount"').wait_for()
        page.get_by_text("no_problems").first.wait_for()
        page.goto(f"/assets/spend/scores?view=partitions&partition={batch}")
        page.get_by_text("over it").wait_for()

        page.goto("/locations/anollm_pipeline.definitions/jobs/anollm_spend_review/playground")
        page.get_by_text("row_ids").first.wait_for()
        page.locator(".CodeMirror").first.evaluate(
            "(editor, text) => editor.CodeMirror.setValue(text)", verdict
        )
        page.wait_for_function(
            "JSON.stringify(localStorage).includes('R1009')"
        )  # the editor saves with a delay
        page.get_by_role("button", name="Launch Run").click()
        page.wait_for_url("**/runs/*")
    wait_for(lambda: ui.analyst.sql("FROM spend.verdicts").fetchall(), 0.5)
    assert ui.analyst.sql(
        "SELECT id, verdict FROM spend.verdicts JOIN spend.scores USING (_row_id)"
    ).fetchall() == [("R1009", "anomaly")]
