"""Whole runs, while the database fails."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import dagster as dg
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.instance import open_instance
from anollm_pipeline.pipeline.publish import follow
from anollm_pipeline.pipeline.review.verdicts import Verdict, record
from anollm_pipeline.store import nights
from tests.orchestration.driving import Sensor, run_job
from tests.projects import set_clock, spending, wait_for
from tests.web.serving import Client, field, started


def test_a_server_that_is_killed_in_mid_write_loses_and_doubles_nothing(in_postgres):
    target, server = in_postgres, in_postgres.server
    first = spending(40, 1000, wrong=2)
    target.land("a.csv", first)
    target.publish()
    before = target.sql("SELECT * FROM @scores ORDER BY id")
    target.land("b.csv", spending(10, 2000))
    target.land("c.csv", spending(60, 1020, wrong=2))  # which corrects 20 rows of the first
    target.sql("""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(200); RETURN NEW; END';
        CREATE TRIGGER stall BEFORE INSERT ON @scores FOR EACH ROW WHEN (NEW.id = 'R1050') EXECUTE FUNCTION stall()
    """)
    with ThreadPoolExecutor(1) as thread:
        publishing = thread.submit(target.publish)
        stalled = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE 'COPY%'"
        wait_for(lambda: publishing.done() or server.sql(stalled))
        server.kill()
        with pytest.raises(UserError, match="dropped the connection"):
            publishing.result()
    server.start()
    assert target.sql("SELECT * FROM @scores WHERE id < 'R2' ORDER BY id") == before
    assert target.count() == 50
    target.sql("DROP TRIGGER stall ON @scores")
    assert target.publish()[:2] == (1, 60)
    assert target.count() == 90
    target.check()


def test_a_locked_table_is_given_up_after_the_time_limit(in_postgres):
    in_postgres.site.set(publish={"url_env": "ERP_URL", "schema": "audit", "timeout_seconds": 3})
    in_postgres.publish()
    in_postgres.land("a.csv", spending(10, 1000))
    with closing(in_postgres.server.connect(autocommit=False)) as other:
        other.execute("LOCK audit.spend_scores IN EXCLUSIVE MODE")
        with pytest.raises(UserError, match="took over 3 seconds"):
            in_postgres.publish()
    assert in_postgres.publish().scores == 10


def test_scoring_goes_on_an_alert_goes_out_and_no_secret_is_kept(in_postgres, webhook, monkeypatch, caplog):
    target, site, server = in_postgres, in_postgres.site, in_postgres.server
    caplog.set_level("DEBUG", "psycopg")
    site.land("incoming/a.csv", spending(20, 1000, wrong=1))
    server.kill()
    said = [site.cli("run", code=1)]
    assert "ERP_URL cannot be reached" in said[0] and "Traceback" not in said[0]
    assert site.one("SELECT count(*) FROM spend.scores") == 20
    assert not site.table.layout.night_owed.exists() and nights.last(site.table.layout).clean
    said.append(site.cli("review", "spend", "anomaly", site.row_id("R1019")))
    assert "not up to date" in said[-1] and "Recorded 1 verdict" in said[-1]
    assert "\n".join(webhook.messages).count("ERP_URL cannot be reached") == 1

    server.start()
    monkeypatch.setenv("ERP_URL", server.url.replace("7Qx", "old"))
    said.append(site.cli("run", code=1))
    assert "refused the login" in said[-1]
    monkeypatch.setenv("ERP_URL", server.url)
    said.append(site.cli("run", "--strict"))
    assert "Published to audit.spend_scores" in said[-1]
    assert target.count() == 20 and target.count("@verdicts") == 1
    target.check()
    site.cli("drop", "spend", "a.csv")
    assert target.count() == 0

    with open_instance(site.table.project) as instance:
        events = [repr(entry) for run in instance.get_runs() for entry in instance.all_logs(run.run_id)]
    assert any("refused the login" in event for event in events)
    assert [text for text in (*said, *webhook.messages, *events, caplog.text) if "s3cret" in text] == []
    files = [path for path in site.root.rglob("*") if path.is_file()]
    assert [path for path in files if b"s3cret" in path.read_bytes()] == []


def test_under_the_daemon_a_night_publishes_and_a_sensor_follows_and_retries(in_sqlite, monkeypatch, webhook):
    site, instance = in_sqlite.site, dg.DagsterInstance.ephemeral()
    site.land("incoming/a.csv", spending(20, 1000, wrong=1))
    [event] = run_job(site, instance, "score").asset_materializations_for_node("spend__published")
    assert event.metadata["scores written"].value == 20
    sensor = Sensor(site, "publish_changes", instance)
    assert sensor.tick() == "Nothing waits to be published."
    record(site.table, [Verdict(site.row_id("R1019"), "pending")])
    with monkeypatch.context() as patch:
        patch.delenv("ERP_URL")
        assert sensor.tick() == "failed"
    assert "ERP_URL is not set" in sensor.tick() and "ERP_URL is not set" in webhook.messages[-1]
    set_clock(monkeypatch, minutes=16)
    assert sensor.tick() == "ran"
    assert in_sqlite.count("@finding_rows WHERE _state = 'pending'") > 0
    assert sensor.tick() == "Nothing waits to be published."


def test_a_servers_verdicts_are_published_once_a_run_has_ended(in_sqlite, monkeypatch):
    site = in_sqlite.site
    in_sqlite.land("a.csv", spending(20, 1000, wrong=2))
    in_sqlite.publish()
    monkeypatch.setattr(follow, "_PAUSE_SECONDS", 0.02)
    with follow.publishing_verdicts(site.table.project.file):
        with site.table.lock:
            record(site.table, [Verdict(site.row_id("R1019"), "anomaly")])
            assert in_sqlite.count("@verdicts") == 0
        wait_for(lambda: in_sqlite.count("@verdicts"))
        record(site.table, [Verdict(site.row_id("R1018"), "normal")])
    in_sqlite.check()


def test_a_verdict_on_the_review_page_and_its_undoing_are_published(in_postgres):
    target = in_postgres
    target.land("a.csv", spending(20, 1000, wrong=1))
    target.publish()
    with started(target.site.root) as link:
        page = Client(re.match("http://[^/?]*", link)[0], link)
        answer = page.form(next(iter(page.listed())))("anomaly")
        wait_for(lambda: target.count("@findings WHERE state = 'anomaly'"))
        page.post("/spend/undo", sequence=field(answer, "sequence"))
    assert target.count("@verdicts") == target.count("@findings WHERE state != 'open'") == 0
