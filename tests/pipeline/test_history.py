import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.pipeline.review.verdicts import Verdict, record
from anollm_pipeline.pipeline.train.selection import training_rows
from anollm_pipeline.store import sql, verdict_log
from tests.projects import spending

STATES = "SELECT _finding, state, owner FROM spend.findings ORDER BY ALL"


@pytest.fixture
def site(trained):
    trained.set(rules={"huge": "amount > 1000"}).land("incoming/new.csv", spending(20, first=1000, wrong=3))
    trained.run()
    return trained


def log(table):
    return sql.reader(), verdict_log.entries(table)


def rule(site):
    return site.column("SELECT _finding FROM spend.findings WHERE kind = 'rule' ORDER BY ALL")[0]


def test_an_undone_verdict_leaves_all_as_it_was_before(site):
    table, finding = site.table, rule(site)
    record(table, [Verdict(finding, "pending", owner="Ben")], "ana")
    before = site.sql(STATES), site.sql("FROM spend.verdicts")
    given = record(table, [Verdict(finding, "normal")], "ana", standing=True).sequence
    assert site.sql(STATES) != before[0]
    undone = history.undo(table, given, "ana")
    assert (site.sql(STATES), site.sql("FROM spend.verdicts")) == before
    assert verdict_log.last_sequence(table) == undone > given
    assert verdict_log.count(table) == len(before[1])
    assert history.action(*log(table), undone).undone_at and not history.standing(*log(table))
    for sequence in given, undone:
        with pytest.raises(UserError, match="undone already"):
            history.undo(table, sequence, "ana")


def test_only_its_own_reviewer_undoes_a_verdict_and_only_while_it_is_the_newest(site):
    table, finding = site.table, rule(site)
    first = record(table, [Verdict(finding, "normal")], "ana").sequence
    with pytest.raises(UserError, match="Only ana"):
        history.undo(table, first, "ben")
    second = record(table, [Verdict(finding, "anomaly")], "ben").sequence
    with pytest.raises(UserError, match="ben has given a later verdict"):
        history.undo(table, first, "ana")
    history.undo(table, second, "ben")
    history.undo(table, first, "ana")
    assert site.sql("FROM spend.verdicts") == []


def test_a_standing_verdict_that_is_ended_keeps_what_it_settled_and_settles_no_more(site):
    table, rows = site.table, spending(20, first=1000, wrong=3)
    rules = site.column("SELECT _finding FROM spend.findings WHERE kind = 'rule'")
    record(table, [Verdict(finding, "accepted") for finding in rules], "ana", standing=True)
    site.land("incoming/second.csv", rows.assign(id="S" + rows["id"]))
    site.run()
    assert all(each.stands for each in history.standing(*log(table)))
    for finding in rules:
        site.cli("review", "spend", "--end", finding, "--reviewer", "ben")
    site.land("incoming/third.csv", rows.assign(id="T" + rows["id"]))
    site.run()
    states = "SELECT DISTINCT _batch[:3], findings.state FROM spend.findings WHERE kind = 'rule' ORDER BY ALL"
    assert site.sql(states) == [("new", "accepted"), ("sec", "accepted"), ("thi", "open")]
    before = site.table.scoring(second := table.find_batch("second.csv").id).scored_at
    site.set(alert_rate=0.004).cli("rescore", "spend", "second.csv")
    assert site.table.scoring(second).scored_at > before
    assert site.sql(states) == [("new", "accepted"), ("sec", "accepted"), ("thi", "open")]
    assert {(each.stands, each.ended_by) for each in history.standing(*log(table))} == {(False, "ben")}
    with pytest.raises(UserError, match="ended already"):
        history.end_standing(table, rules[0], "ben")


def test_a_row_in_two_findings_of_one_kind_has_a_verdict_in_each(trained):
    site = trained.set(rules={"one": "id = 'R1000'", "other": "id = 'R1000'"}, alert_rate=0.0001)
    site.land(
        "incoming/new.csv", spending(1, first=1000).assign(department="Fleet", expense="Fuel", amount=60)
    )
    site.run()
    table, (one, other) = site.table, site.column("SELECT _finding FROM spend.findings ORDER BY ALL")
    record(table, [Verdict(one, "anomaly")])
    assert site.sql(STATES) == [(one, "anomaly", None), (other, "open", None)]
    record(table, [Verdict(other, "normal")])
    assert site.sql(STATES) == [(one, "anomaly", None), (other, "normal", None)]
    assert site.one("SELECT precision FROM spend.models") == 1


def test_a_runs_readers_outlast_verdicts_that_replace_the_log_under_them(site, tmp_path):
    table, versions = site.table, []
    for note in "short", "a longer note " * 500:
        record(table, [Verdict(site.row_id("R1000"), "normal", note)])
        versions.append(table.layout.verdicts.read_bytes())

    def replace_log():
        for version in versions * 15:
            (tmp_path / "log").write_bytes(version)
            (tmp_path / "log").replace(table.layout.verdicts)
            time.sleep(0.01)

    for read in (
        lambda: read_queue(table, 5).findings,
        lambda: len(training_rows(table, table.typing(), sql.connect())),
    ):
        expected = read()
        with ThreadPoolExecutor() as pool:
            pool.submit(replace_log)
            assert read() == expected
