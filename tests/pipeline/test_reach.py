"""What a verdict settles, and what it leaves open."""

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.detectors import load_detector
from anollm_pipeline.findings.finder import Finder
from anollm_pipeline.findings.finding import Finding, Part, Rows
from anollm_pipeline.findings.kinds import KINDS
from anollm_pipeline.pipeline.monthly import page as report
from anollm_pipeline.pipeline.report.tally import tally
from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.pipeline.review.verdict_file import record_file
from anollm_pipeline.pipeline.review.verdicts import Verdict, record, would_cover
from anollm_pipeline.pipeline.review.workbook import write_queue
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.write_lock import writing
from tests.findings import purchases
from tests.pipeline.cards import finding_of, night, queued, state, week
from tests.web.serving import served, text

CHANGES = "SELECT state FROM spend.findings WHERE kind = 'change' ORDER BY _batch"


@pytest.fixture
def site(quick_cards):
    return quick_cards


def decide(site, name, verdict, standing=False, **more):
    return record(site.table, [Verdict(name, verdict, **more)], "ana", standing)


def rescore(site, *files):
    with writing(site.table) as table:
        assert list(score(table, files))


def renamed(number, *more):
    return week(number, *more).replace({"department": {"Adults": "Adult Care"}})


def in_change(rows):
    return rows.index[rows["department"] == "Adult Care"]


def twice(amount, **cells):
    return [{"amount": amount} | cells] * 2


def the_change(site):
    return site.one("SELECT min(_finding) FROM spend.findings WHERE kind = 'change' AND _batch LIKE '0-%'")


def test_a_standing_change_stays_settled_whatever_is_said_of_its_rows_other_findings(site):
    night(site, 0, rows=renamed(0))
    decide(site, the_change(site), "normal", standing=True)
    rows = renamed(1)
    first, second = rows["id"][in_change(rows)[:2]]
    night(site.set(rules={"picked": f"id IN ('{first}', '{second}')"}), 1, rows=rows)
    decide(site, finding_of(site, first, "rule"), "accepted")
    decide(site, site.row_id(second), "anomaly")
    assert site.column(CHANGES) == ["normal", "normal"]


def test_a_rule_that_is_added_after_a_change_was_cleared_is_open_and_ids_outlast_the_rescore(site):
    night(site, 0, rows=(rows := renamed(0)))
    decide(site, the_change(site), "normal")
    before, key = site.sql("SELECT _finding, state FROM spend.findings"), rows["id"][in_change(rows)[0]]
    rescore(site.set(rules={"picked": f"id = '{key}'"}), "0.csv")
    assert state(site, key) == ("open", None)
    assert set(before) < set(site.sql("SELECT _finding, state FROM spend.findings"))


def test_a_finding_keeps_its_id_when_a_rescore_adds_rows_and_only_those_are_open(site):
    bills = [{"merchant": "Grand Casino", "amount": amount} for amount in (110.0, 120.0, 130.0)]
    night(site.set(rules={"betting": "merchant = 'Grand Casino' AND amount < 125"}), 0, *bills)
    decide(site, finding := finding_of(site, "W0-150", "rule"), "accepted")
    rescore(site.set(rules={"betting": "merchant = 'Grand Casino'"}), "0.csv")
    assert site.sql("SELECT _finding, rows, state FROM spend.findings WHERE kind = 'rule'") == [
        (finding, 3, "open")
    ]
    assert site.column(f"SELECT id FROM spend.review_queue WHERE _finding = '{finding}'") == ["W0-152"]


@pytest.mark.parametrize("standing", [False, True])
def test_a_verdict_on_little_money_settles_no_finding_of_much_more(site, standing):
    def with_new_vat(number, of, count):
        rows = week(number)
        return rows.assign(
            vat=rows["vat"].mask(rows.index.isin(rows.index[rows["expense"] == of][:count]), "half")
        )

    night(site, 0, rows=with_new_vat(0, "Food", 15))
    decide(site, the_change(site), "normal", standing)
    night(site, 1, rows=with_new_vat(1, "Software", 20))
    night(site, 2, rows=with_new_vat(2, "Food", 18))
    assert site.column(CHANGES) == ["normal", "open", "normal"]


def test_a_standing_verdict_holds_for_the_same_parties_only_and_says_so_first(site):
    def at_one_hotel(number, *others):
        cases = [twice(900.0 + number * 10 + n) for n in range(3)] + [
            twice(700.0 + number, card=c) for c in others
        ]
        night(site, number, *(row for case in cases for row in case))
        return finding_of(site, f"W{number}-150", "duplicate")

    seen = at_one_hotel(0, "card 1")
    words = would_cover(site.table, [Verdict(seen, "accepted")])[seen]
    assert words == "Later duplicates of the same parties (2 in all), up to 10,209.00 in one finding."
    assert site.sql("FROM spend.verdicts") == []
    assert words in site.cli("review", "spend", "accepted", seen, "--standing")
    assert site.column("SELECT covers FROM spend.verdicts WHERE covers IS NOT NULL") == [words]
    at_one_hotel(1, "card 2")
    assert state(site, "W1-150", "duplicate")[0] == state(site, "W1-157", "duplicate")[0] == "open"


def test_a_standing_verdict_on_a_rule_reaches_no_other_card(site):
    casino = {"merchant": "Grand Casino"}
    night(site.set(rules={"betting": "merchant ILIKE '%casino%'"}), 0, casino)
    decide(site, finding_of(site, "W0-150", "rule"), "accepted", standing=True)
    night(site, 1, casino | {"amount": 99.0}, casino | {"card": "card 1"})
    assert (state(site, "W1-150")[0], state(site, "W1-151")[0]) == ("accepted", "open")


def test_a_much_larger_duplicate_is_open_and_a_note_ends_no_standing_verdict(site):
    night(site, 0, *twice(150.5))
    decide(site, seen := finding_of(site, "W0-150", "duplicate"), "accepted", standing=True, owner="Audit")
    night(site, 1, *twice(180.25))
    decide(site, seen, "accepted", note="Two rooms each time")
    night(site, 2, *twice(520.0))
    assert state(site, "W1-150", "duplicate") == ("accepted", "Audit") and "W2-150" in queued(site)
    [stands] = history.standing(sql.reader(), verdict_log.entries(site.table))
    assert (stands.stands, stands.note, stands.owner) == (True, "Two rooms each time", "Audit")


def test_a_folded_finding_comes_out_when_its_host_is_settled(site):
    casino = {"merchant": "Grand Casino", "vat": "abroad"}
    night(site.set(rules={"betting": "merchant ILIKE '%casino%'"}), 0, casino)
    host = finding_of(site, "W0-150")
    [folded] = site.column(f"SELECT _finding FROM spend.folded_findings WHERE folded_into = '{host}'")
    assert f"also {folded} check" in site.cli("queue", "spend")
    decide(site, host, "pending")
    assert finding_of(site, "W0-150") == host
    done = decide(site, host, "accepted", standing=True)
    assert site.column("SELECT _finding FROM spend.review_queue WHERE id = 'W0-150'") == [folded]
    night(site, 1, casino)
    assert (state(site, "W1-150")[0], state(site, "W1-150", "check")[0]) == ("accepted", "open")
    history.undo(site.table, done.sequence, "ana")
    decide(site, site.row_id("W0-150"), "anomaly")  # on the row, and so on both
    assert finding_of(site, "W0-150") == host and "W0-150" not in queued(site)


def test_a_batch_of_one_row_that_copies_the_history_is_a_duplicate_in_python_too(site):
    model, rows = load_detector(site.table.layout.detector("v1")), purchases.history()
    place = rows["amount"][-40:].idxmax()
    copy = rows[place : place + 1].assign(id=f"W9-{place}")
    night(site, 0, rows=copy.assign(id="W0-0"))
    stored = site.sql("SELECT kind, amount, subject FROM spend.findings WHERE kind = 'duplicate'")
    found = model.findings(copy).query("kind == 'duplicate'")
    assert list(found[["kind", "amount", "subject"]].itertuples(index=False)) == stored != []


def test_a_finding_is_stored_with_its_subject_lead_row_parts_and_figures(site):
    night(site, 0, rows=(rows := renamed(0)))
    [(subject, lead, parts, count)] = site.sql("""
        SELECT subject, _lead_row, parts, figures::JSON->>'rows'
        FROM spend.findings JOIN spend.finding_details USING (_finding) WHERE kind = 'change'""")
    assert subject == 'department "Adult Care"' and int(count) == len(in_change(rows))
    assert lead == site.row_id(rows["id"][rows["amount"][in_change(rows)].idxmax()])
    assert [(part["column_name"], part["value"], part["expected"]) for part in parts] == [
        ("department", "Adult Care", "Adults")
    ]


def test_a_finding_that_grows_is_open_again_for_its_new_rows_alone(site, monkeypatch):
    monkeypatch.setitem(KINDS, "change", KINDS["change"]._replace(grows=True))
    night(site, 0, rows=(first := renamed(0)))
    decide(site, finding := the_change(site), "accepted")
    night(site, 1, rows=(second := renamed(1)))
    size = len(in_change(first)) + len(in_change(second))
    assert site.sql("SELECT _finding, rows, state FROM spend.findings WHERE kind = 'change'") == [
        (finding, size, "open")
    ]
    assert (
        site.one(f"SELECT count(*) FROM spend.review_queue WHERE _finding = '{finding}' AND id LIKE 'W0%'")
        == 0
    )
    decide(site, finding, "normal")
    assert site.column(CHANGES) == ["accepted"] and not site.sql(
        f"FROM spend.review_queue WHERE _finding = '{finding}'"
    )


def test_a_finding_with_no_rows_is_shown_and_decided_like_any_other(site, monkeypatch):
    figures = {"changes": [{"column": "vat", "way": "surge", "share": 0}], "rows": 0, "amount": None}
    rowless = Finding(
        "change", "vat", (Part("vat"),), figures, Rows(np.empty(0, int), np.empty(0)), 70.0, 99, 1, 1
    )
    judge = Finder.judge

    def with_one_more(self, batch):
        found = judge(self, batch)
        found.found.append(rowless)
        return found

    monkeypatch.setattr(Finder, "judge", with_one_more)
    night(site, 0)
    [(finding, rows, amount)] = site.sql(
        "SELECT _finding, rows, amount FROM spend.findings WHERE subject = 'vat'"
    )
    assert (rows, amount) == (0, 70) and tally(site.table).kinds()["change"] == 1
    assert read_queue(site.table, 1).top[0].finding == finding and finding in site.cli("queue", "spend")
    assert finding in report.render(site.table)
    write_queue(site.table, file := site.root / "queue.csv", limit=1)
    pd.read_csv(file, dtype=str).assign(verdict="pending").to_csv(file, index=False)
    assert record_file(site.table, file, "kim").recorded.verdicts == 1
    with served(site) as page:
        assert finding in page.listed("state=pending")
        assert "Recorded anomaly" in text(page.form(finding)("anomaly"))
    rescore(site.set(alert_rate=0.004), "0.csv")
    assert site.sql(f"SELECT state, owner FROM spend.findings WHERE _finding = '{finding}'") == [
        ("anomaly", "kim")
    ]
