"""What becomes of a finding when its rows come again: respelled, corrected or deleted."""

import random
import sqlite3
import threading
from contextlib import closing

import pandas as pd
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.monthly import page as report
from anollm_pipeline.pipeline.publish.follow import publish_now
from anollm_pipeline.pipeline.report import run_summary
from anollm_pipeline.pipeline.review.verdicts import Verdict, record
from tests.pipeline.cards import finding_of, night, queued, state, week
from tests.pipeline.erp import Erp
from tests.projects import spending
from tests.web.serving import served, text

ROLES = {"department": "category", "expense": "category", "amount": "number"}
STATES = "SELECT _finding, state FROM spend.findings ORDER BY ALL"


def dated(rows):
    return rows.assign(date=pd.date_range("2026-01-13", periods=len(rows), freq="D").strftime("%F"))


@pytest.mark.parametrize("key", [["id"], None])
def test_a_row_in_another_spelling_is_the_same_version(new, key, monkeypatch):
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    new.set(key=key, columns=ROLES | {"date": "time"}, publish={"url_env": "ERP_URL"} if key else None)
    new.land("normal/history.csv", dated(spending(200)))
    rows = dated(spending(30, first=1000)).assign(
        amount=lambda rows: rows["amount"].mask(rows.index == 7, 90_000.5)
    )
    new.land("incoming/may.csv", rows.to_csv(index=False, float_format="%.2f"))
    new.run()
    record(new.table, [Verdict(finding_of(new, "R1007"), "normal")])
    before, days = new.sql(STATES), pd.to_datetime(rows["date"])
    for again in (
        rows.to_csv(index=False),
        rows.assign(date=days.dt.strftime("%F 00:00:00")).to_csv(index=False),
        rows.assign(date=days.dt.strftime("%d/%m/%Y")).to_csv(index=False, sep=";", decimal=","),
    ):
        new.land("incoming/may.csv", again)
        assert sum(scoring.rows for scoring in new.run()) == 0 and new.sql(STATES) == before
    if key:
        publish_now(new.table)
        with closing(sqlite3.connect(new.root / "erp.db")) as db:
            assert db.execute("SELECT _finding, state FROM spend_findings ORDER BY 1").fetchall() == before


@pytest.mark.parametrize(
    ("first", "second", "scored"), [("$61.50", "€61.50", 1), ("$61.50", "61.5", 0), ("61.50", "61.51", 1)]
)
def test_another_currency_or_another_cent_is_another_version(trained, first, second, scored):
    trained.land("incoming/a.csv", spending(1, first=1000).assign(amount=first))
    trained.land("incoming/b.csv", spending(1, first=1000).assign(amount=second))
    assert [scoring.rows for scoring in trained.run()] == [1, scored]


@pytest.mark.parametrize("how", ["corrected", "deleted"])
def test_a_duplicate_ends_with_its_first_payment_of_an_earlier_night(quick_cards, how):
    erp, first = Erp(quick_cards), week(0, {"amount": 333.33})
    erp.add(first)
    erp.add(week(1, {"amount": 333.33, "date": first["date"].max()}))
    finding = finding_of(quick_cards, "W1-150", "duplicate")
    erp.edit("W0-150", amount="133.33") if how == "corrected" else erp.delete("W0-150")
    assert state(quick_cards, "W1-150", "duplicate") == ("changed", None)
    assert not quick_cards.sql(f"FROM spend.review_queue WHERE _finding = '{finding}'")
    changed = f"SELECT _row_id FROM spend.changed_rows WHERE _finding = '{finding}'"
    assert quick_cards.column(changed) == [quick_cards.row_id("W0-150")]


def test_a_flagged_row_that_is_deleted_or_edited_is_changed_with_its_cells_before_and_after(quick_cards):
    site, erp = quick_cards, Erp(quick_cards)
    erp.add(week(0, {"amount": 88_000.0}, {"amount": 77_000.0, "card": "card 1"}))
    deleted, edited = (finding_of(site, key) for key in ("W0-150", "W0-151"))
    erp.delete("W0-150")
    erp.edit("W0-151", amount="770")
    found = "SELECT _finding, amount FROM spend.findings WHERE state = 'changed' ORDER BY amount"
    assert site.sql(found) == [(edited, 77_000), (deleted, 88_000)]
    with served(site) as page:
        assert not {deleted, edited} & (page.listed().keys() | page.listed("state=decided").keys())
        said = text(page.get("/spend/changed"))
        assert "amount 88,000.00 deleted" in said and "amount 77,000.00 770.00" in said
        own = page.get(f"/spend/findings/{edited}")
        assert "amount 77,000.00 770.00" in text(own) and 'name="verdict"' not in own.text
    said = " ".join(report.render(site.table).split())
    assert (
        "amount was 77,000.00 and is 770.00" in said
        and "was deleted" in said
        and "amount was 88,000.00" in said
    )
    with pytest.raises(UserError, match="corrected or deleted"):
        record(site.table, [Verdict(deleted, "normal")])


def test_one_corrected_row_leaves_the_rest_of_its_finding_open(quick_cards):
    site, bills = (
        quick_cards,
        [{"merchant": "Grand Casino", "amount": amount} for amount in (110.0, 120.0, 130.0)],
    )
    night(site.set(rules={"betting": "merchant = 'Grand Casino'"}), 0, *bills)
    night(site, 1, rows=week(0, *bills)[150:151].assign(merchant="shop 2"))
    assert site.sql("SELECT rows, amount, state FROM spend.findings WHERE kind = 'rule'") == [
        (2, 250, "open")
    ]
    assert site.column("SELECT DISTINCT _row_id FROM spend.changed_rows") == [site.row_id("W0-150")]


def test_a_row_that_only_gains_a_column_changes_no_finding(quick_cards):
    night(quick_cards, 0, {"amount": 88_000.0})
    night(quick_cards, 1, rows=week(0, {"amount": 88_000.0}).assign(approver="Kim"))
    assert "W0-150" in queued(quick_cards) and not quick_cards.sql(
        "FROM spend.findings WHERE state = 'changed'"
    )


def test_a_pending_finding_keeps_its_owner_when_its_row_is_corrected(quick_cards):
    night(quick_cards, 0, {"amount": 88_000.0})
    record(
        quick_cards.table, [Verdict(finding_of(quick_cards, "W0-150"), "pending", owner="Treasury")], "ana"
    )
    night(quick_cards, 1, rows=week(0, {"amount": 99_000.0})[150:])
    found = "SELECT amount, state, owner FROM spend.findings WHERE amount > 50000 ORDER BY amount"
    assert quick_cards.sql(found) == [(88_000, "changed", "Treasury"), (99_000, "pending", "Treasury")]


def test_with_no_key_a_file_that_was_corrected_asks_for_one_and_a_rolling_one_does_not(new):
    def said(name, rows):
        known = run_summary.events(new.table)
        new.land(f"incoming/{name}", rows)
        new.run()
        return " ".join(run_summary.sentences(new.table, run_summary.since(new.table, known)))

    rows = spending(60, first=1000)
    new.set(key=None, columns=ROLES | {"id": "ignore"}).land("normal/history.csv", spending(200))
    new.run()
    assert "key" not in said("may.csv", rows[:40]) + said("may.csv", rows[10:50])
    corrected = rows[10:50].assign(amount=rows["amount"].mask(rows.index == 20, 61.0))
    assert (
        "without 1 row of its last version" in (sentence := said("may.csv", corrected))
        and "needs a key" in sentence
    )


def test_a_query_sees_one_version_of_a_row_at_the_instant_of_its_correction(trained, tmp_path):
    for name, amount in ("a", 90_000), ("b", 80_000):
        trained.land(f"incoming/{name}.csv", spending(1, first=1000).assign(amount=amount))
        trained.run()
    folder, chance = (
        trained.table.layout.derived.scored(trained.table.find_batch("b.csv").id),
        random.Random(0),
    )
    with trained.connect() as db:

        def amounts(view):
            return db.sql(f"SELECT amount FROM spend.{view}").fetchall()

        # As if the batch had come between the query's look at the lists of corrections and its look at the rows.
        (folder / "repeats.parquet").rename(tmp_path / "list")
        assert amounts("scores") == amounts("review_queue") == [(90_000,)]
        (tmp_path / "list").rename(folder / "repeats.parquet")
        for view in ["scores", "review_queue"] * 10:
            folder.rename(tmp_path / "batch")
            (commit := threading.Timer(chance.random() / 100, (tmp_path / "batch").rename, [folder])).start()
            assert amounts(view) in ([(90_000,)], [(80_000,)])
            commit.join()
