"""A warehouse that the second release made, of format 2."""

import logging
import shutil

import duckdb
import pytest

from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.pipeline.review.verdict_file import record_file
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.store import sql, verdict_log, warehouse
from anollm_pipeline.store.write_lock import writing
from tests.pipeline.cards import finding_of, night, queued, state, week
from tests.projects import Site, full_disk
from tests.released import run_python
from tests.web.serving import served, text

MAKE = """
import sys
from pathlib import Path
import pandas as pd
from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.verdicts import Verdict, record
from anollm_pipeline.pipeline.review.workbook import write_queue
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.store.write_lock import writing
from tests.findings import purchases
from tests.pipeline.cards import keyed, week
from tests.pipeline.test_findings import finding_of, night
from tests.projects import Site

def decide(name, verdict, who="ana", standing=False, **more):
    return record(site.table, [Verdict(name, verdict, **more)], who, standing).sequence

def renamed(number, *more):
    return week(number, *more).replace({"department": {"Adults": "Adult Care"}})

RULES = {"betting": "merchant ILIKE '%casino%'"}
site = Site.new(Path(sys.argv[1]), columns=None, rules=RULES, retrain={"min_new_rows": 10**6})
site.land("normal/history.csv", keyed(purchases.history(), "W9-"))
casino = [{"merchant": "Grand Casino", "amount": amount} for amount in (110.0, 120.0, 130.0)]
others = {"merchant": "Other Casino"}, {"amount": 88_000.0, "card": "card 1"}, {"amount": 77_000.0, "card": "card 2"}
night(site, 0, rows=(first := renamed(0, {"amount": 150.5}, {"amount": 150.5}, *casino, *others)))
change = site.one("SELECT _finding FROM spend.findings WHERE kind = 'change'")
decide(change, "normal", standing=True, note="The reorganisation")
decide(finding_of(site, "W0-150", "duplicate"), "accepted", standing=True, owner="Audit")
decide(site.row_id("W0-152"), "anomaly", note="One of three", finding=finding_of(site, "W0-152", "rule"))
decide(ended := finding_of(site, "W0-155", "rule"), "accepted", "ben", standing=True)
history.end_standing(site.table, ended, "ana")
decide(finding_of(site, "W0-156", "check"), "pending", owner="Treasury", note="Asked")
history.undo(site.table, decide(finding_of(site, "W0-157", "check"), "normal"), "ana")
night(site, 1, rows=renamed(1, {"amount": 520.0}, {"amount": 520.0}))
night(site, 2, rows=renamed(2, {"amount": 180.25}, {"amount": 180.25}))
site.set(rules=RULES | {"picked": f"id = '{first['id'][first['department'] == 'Adult Care'].iloc[0]}'"})
with writing(site.table) as table:
    list(score(table, ["0.csv"]))
write_queue(site.table, file := site.root / "queue.csv")
lines = pd.read_csv(file, dtype=str)
lines[lines["id"].isin(["W0-156", "W0-157"])].assign(verdict="anomaly").to_csv(file, index=False)
night(site, 3, rows=first[157:].assign(amount=77.0))
"""
VERDICTS = """SELECT _row_id, verdict, note, reviewer, reviewed_at, sequence, _finding, owner, standing, "until",
    ended_at, ended_by, seen_batch, seen_model, seen_score, seen_reason FROM spend.verdicts ORDER BY sequence"""
FINDINGS = 'SELECT _finding, kind, priority, reason, "rows", amount, _batch, _model FROM spend.findings'
STATES = "SELECT _finding, (state, owner, verdict_of) FROM spend.findings"


@pytest.fixture(scope="module")
def released(second_release, tmp_path_factory):
    """With standing, ended, pending, undone and partial verdicts, a rescore, a correction and an export."""
    root = tmp_path_factory.mktemp("released")
    run_python(second_release, MAKE, root)
    return Site(root)


@pytest.fixture
def old(released, tmp_path):
    return released.copy(tmp_path / "project")


def test_it_keeps_every_verdict_and_finding_and_says_how_many_are_open_again(released, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        old = released.copy(tmp_path / "project")
    assert old.sql(VERDICTS) == released.sql(VERDICTS) != []
    assert set(old.sql(f"{FINDINGS} WHERE state != 'changed'")) == set(released.sql(FINDINGS))
    for view in "scores", "reasons":
        assert old.sql(f"FROM spend.{view} ORDER BY ALL") == released.sql(f"FROM spend.{view} ORDER BY ALL")
    before, after = dict(released.sql(STATES)), dict(old.sql(STATES))
    picked = old.one("SELECT _finding FROM spend.findings WHERE reason LIKE '%picked%'")
    wrongly_settled = {picked, finding_of(old, "W1-150", "duplicate")}
    assert {finding for finding in before if before[finding] != after[finding]} == wrongly_settled
    assert {(before[each][0] != "open", after[each][0]) for each in wrongly_settled} == {(True, "open")}
    assert "2 findings are open again" in caplog.text
    assert state(old, "W0-156", "check") == ("pending", "Treasury")
    assert queued(old) & {"W0-152", "W0-153", "W0-154"} == {"W0-153", "W0-154"}
    assert old.column("SELECT amount FROM spend.findings WHERE state = 'changed' AND kind = 'check'") == [
        77_000
    ]
    log = sql.reader(), verdict_log.entries(old.table)
    assert [each.stands for each in history.standing(*log)] == [False, True, True]
    assert len(history.actions(*log, "_undone_at IS NOT NULL")) == 1


def test_its_standing_verdicts_hold_on_and_its_findings_outlast_a_rescore(old):
    rows = week(4, {"amount": 170.75}, {"amount": 170.75}).replace({"department": {"Adults": "Adult Care"}})
    night(old, 4, rows=rows)
    assert state(old, "W4-150", "duplicate") == ("accepted", "Audit")
    assert set(old.column("SELECT state FROM spend.findings WHERE kind = 'change'")) == {"normal"}
    decided = set(old.sql(f"{STATES} WHERE state NOT IN ('open', 'changed')"))
    with writing(old.set(alert_rate=0.004).table) as table:
        assert len(list(score(table, ["0.csv", "2.csv"]))) == 2
    assert decided <= set(old.sql(STATES))


def test_its_findings_are_shown_and_its_workbook_is_read(old):
    odd = {line.kind: line.odd for line in read_queue(old.table, 50).top if line.amount in (88_000, 520, 360)}
    assert odd == {"check": ["amount"], "duplicate": ["amount"], "rule": ["merchant"]}
    with served(old) as page:
        assert all(page.get(f"/spend/findings/{each}").ok for each in page.listed("kind=duplicate&state=all"))
        assert "It covers: Later duplicates of card" in text(page.get("/spend/standing"))
    recorded, [refused] = record_file(old.table, old.root / "queue.csv", "kim")
    assert recorded.verdicts == 1 and "corrected or deleted" in refused
    assert state(old, "W0-156", "check") == ("anomaly", "Treasury")


def test_each_write_of_the_upgrade_may_fail(released, tmp_path, caplog, write_step):
    def outcome(site):
        caplog.clear()
        warehouse.prepare(site.table.project)
        return site.sql("FROM spend.findings"), site.sql("FROM spend.verdicts")

    def copy(name):
        return Site(shutil.copytree(released.root, tmp_path / name))

    with full_disk(at=None) as writes:
        expected = outcome(copy("undisturbed"))
    for at in range(1, next(writes), write_step):
        site = copy(str(at))
        with full_disk(at), pytest.raises((OSError, duckdb.Error)):
            warehouse.prepare(site.table.project)
        was_upgraded = site.table.format_version() == 3
        assert outcome(site) == expected, f"write {at}"
        assert was_upgraded or "2 findings are open again" in caplog.text
    assert at > 20
