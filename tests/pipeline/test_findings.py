import re

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.detectors import load_detector
from anollm_pipeline.findings import entries
from anollm_pipeline.pipeline.intake import raw
from anollm_pipeline.pipeline.report.tally import tally
from anollm_pipeline.pipeline.review.backtest import backtest
from anollm_pipeline.pipeline.score.context import Context
from tests.findings.purchases import history, plus
from tests.pipeline.cards import finding_of, keyed, night, queued, state, week
from tests.projects import Site, set_clock, spending

RULES = {"betting": "merchant ILIKE '%casino%'"}
FINDINGS = "SELECT * EXCLUDE (_batch) FROM spend.findings"
SCORES = "SELECT id, anomaly_score, anomaly_flag, anomaly_reason FROM spend.scores"


def test_the_pipeline_finds_what_python_does_in_any_chunks(cards, monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 40)
    first = week(0, {"amount": 333.33})
    second = week(1, {"amount": 333.33, "date": first["date"].max()}, {"amount": 9000.0})
    second = second.replace({"department": {"Adults": "Adult Care"}})
    night(cards, 0, rows=first)
    night(cards, 1, rows=second)
    expected = load_detector(cards.table.layout.detector("v1")).assess(second, earlier=first)
    stored = cards.sql(f"{SCORES} WHERE id LIKE 'W1-%' ORDER BY _line")
    assert [row[1] for row in stored] == pytest.approx(expected.scores["anomaly_score"].tolist(), rel=1e-4)
    assert [row[2] for row in stored] == expected.scores["anomaly_flag"].tolist()
    newest = "_batch = (SELECT max(_batch) FROM spend.scores)"
    found = cards.sql(
        f'SELECT kind, "rows", amount FROM spend.findings WHERE {newest} ORDER BY priority DESC'
    )
    assert found == [(f.kind, len(f.rows), pytest.approx(f.amount)) for f in expected.findings.itertuples()]
    assert {"change", "duplicate"} <= {kind for kind, _, _ in found}
    assert '"W0-150"' in cards.one(
        "SELECT reason FROM spend.findings WHERE kind = 'duplicate' AND amount = 333.33"
    )
    assert cards.one("SELECT count(*) FROM spend.review_queue") == cards.one(
        "SELECT count(*) FROM spend.scores WHERE anomaly_flag"
    )


def test_the_context_follows_from_the_stored_rows_alone(cards, tmp_path, monkeypatch):
    """One project goes night by night, through a correction, a drop and a lost save. The other has no cache."""
    monkeypatch.setattr(entries, "KEPT_ROWS", 300)
    monkeypatch.setattr(entries, "KEPT_DAYS", 2)
    night(cards, 0)
    night(cards, 1)
    night(cards, 2, rows=plus(week(2), week(1)[:30].assign(merchant="shop 3")))
    night(cards, 3)
    cards.cli("drop", "spend", "3.csv")
    assert not cards.table.layout.context.exists()
    night(cards, 4)
    with monkeypatch.context() as patch:
        patch.setattr(Context, "save", lambda _: None)
        night(cards, 5)
    night(cards, 6)
    fresh = cards.copy(tmp_path / "fresh")
    fresh.table.work.remove(fresh.table.layout.context)
    for site in cards, fresh:
        night(site, 7, {"amount": 9000.0})
    for query in SCORES, FINDINGS:
        assert cards.sql(f"{query} ORDER BY ALL") == fresh.sql(f"{query} ORDER BY ALL")
    for file in "counts", "entries":
        kept, rebuilt = (
            pd.read_parquet(site.table.layout.context / f"{file}.parquet") for site in (cards, fresh)
        )
        assert len(kept) == len(rebuilt)
    assert kept["seq"][kept["is_incoming"]].nunique() == 3


def test_a_very_large_batch_is_scored_whole_and_leaves_its_latest_rows_in_the_context(cards, monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 40)
    monkeypatch.setattr(entries, "MOST_ROWS", 60)
    rows, folder = week(0), cards.table.layout.context
    night(cards, 0, rows=rows.sample(frac=1, random_state=0))
    model = load_detector(cards.table.layout.detector("v1"))
    scores = dict(cards.sql("SELECT id, anomaly_score FROM spend.scores"))
    assert rows["id"].map(scores).tolist() == pytest.approx(model.decision_function(rows), rel=1e-4)
    kept = pd.read_parquet(folder / "entries.parquet").query("is_incoming")
    assert sorted(kept["day"]) == sorted(rows["date"])[-60:]
    staying = model.schema_.apply(rows[rows["id"].isin(kept["name"])].reset_index(drop=True))
    assert pd.read_parquet(folder / "counts.parquet").equals(model.summarize(staying).table)


def test_a_balance_is_followed_across_chunks_in_any_order(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    dates, amounts = pd.date_range("2026-01-01", periods=500), rng.normal(0, 90, 500).round(2)
    ledger = pd.DataFrame({"date": dates, "amount": amounts, "balance": (5000 + amounts.cumsum()).round(2)})
    ledger.loc[[430, 470], "balance"] += 7.77
    site = Site.new(tmp_path, key=None, columns=None)
    site.land("normal/history.csv", ledger[:400])
    site.land("incoming/new.csv", ledger[400:].sample(frac=1, random_state=0))
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 16)
    site.run()
    broken = "SELECT amount FROM spend.scores WHERE anomaly_reason LIKE '%the one before%' ORDER BY date"
    assert site.column(broken) == amounts[[430, 470]].tolist()


def test_a_date_is_far_from_its_batch_and_not_from_its_chunk(tmp_path, monkeypatch):
    dates = pd.date_range("2026-01-01", periods=105).repeat(4)
    ledger = pd.DataFrame({"date": dates, "amount": np.random.default_rng(0).normal(90, 9, 420).round(2)})
    ledger.loc[385, "date"] = pd.Timestamp("2026-07-04")
    site = Site.new(tmp_path, key=None, columns=None)
    site.land("normal/history.csv", ledger[:360])
    site.land("incoming/new.csv", ledger[360:])
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 16)
    site.run()
    swapped = "SELECT amount FROM spend.scores WHERE anomaly_reason LIKE '%expected 2026-04-07, with day%'"
    assert site.column(swapped) == [ledger["amount"][385]]


def test_a_night_reads_only_its_own_batch(cards, monkeypatch):
    night(cards, 0)
    read, chunks = [], Context._chunks
    monkeypatch.setattr(
        Context, "_chunks", lambda self, batch: read.append(batch.file) or chunks(self, batch)
    )
    night(cards, 1)
    assert read == ["1.csv"]


def test_a_correction_is_no_duplicate_and_ends_one(cards):
    rows = week(0, {"amount": 333.33}, {"amount": 333.33}, {"amount": 444.44})
    night(cards, 0, rows=rows)
    assert finding_of(cards, "W0-150", "duplicate") == finding_of(cards, "W0-151", "duplicate")
    night(cards, 1, rows=rows[151:].assign(amount=[133.33, 444.44], vat=["full", "zero"]))
    assert not cards.sql(
        "FROM spend.findings WHERE kind = 'duplicate' AND amount > 300 AND state != 'changed'"
    )


def test_a_dropped_row_has_no_duplicate_and_a_retrain_forgets_none(cards):
    day = {"date": pd.Timestamp("2026-07-07")}
    night(cards, 0, {"amount": 333.33})
    night(cards, 1, {"amount": 222.22} | day)
    cards.cli("drop", "spend", "0.csv")
    cards.set(retrain={"tolerance": 1}).run(retrain=True)
    night(cards, 2, {"amount": 333.33} | day, {"amount": 222.22} | day)
    assert cards.sql(
        "SELECT amount, _model FROM spend.findings WHERE kind = 'duplicate' AND amount > 200"
    ) == [(222.22, "v2")]


def test_clearing_a_change_leaves_its_odd_rows_and_holds_for_the_next_batch(cards):
    def renamed(number):
        rows = week(number).replace({"department": {"Adults": "Adult Care"}})
        odd = rows.index[rows["department"] == "Adult Care"][0]
        return rows.assign(amount=rows["amount"].mask(rows.index == odd, 25_000 * 20**number)), rows["id"][
            odd
        ]

    rows, odd = renamed(0)
    night(cards, 0, rows=rows)
    [change] = re.findall(r"(F-\w+) +change", cards.cli("queue", "spend"))
    cards.cli("review", "spend", "normal", change)
    left = queued(cards) & set(rows["id"][rows["department"] == "Adult Care"])
    assert odd in left and len(left) <= 2  # of 42 rows, one may be flagged by chance
    rows, next_odd = renamed(1)
    night(cards, 1, rows=rows)
    left = queued(cards) & set(rows["id"][rows["department"] == "Adult Care"])
    assert next_odd in left and len(left) <= 3  # by chance, one is an odd amount and one in a burst
    assert cards.sql(
        "SELECT state, verdict_of FROM spend.findings WHERE kind = 'change' ORDER BY _batch"
    ) == [
        ("normal", None),
        ("normal", change),
    ]
    cards.set(retrain={"tolerance": 1}).run(retrain=True)
    learned = cards.learned_as_normal()
    assert odd not in learned and sum(key.startswith("W0") for key in learned) > 20


def test_a_cleared_bill_stops_at_once_but_not_a_far_larger_one(cards):
    night(cards, 0, {"amount": 2400.0})
    cards.cli("review", "spend", "normal", cards.row_id("W0-150"))
    night(cards, 1, {"amount": 2650.0})
    night(cards, 2, {"amount": 265_000.0})
    assert cards.models() == {"v1": "live"}
    assert "W1-150" not in queued(cards) and "W2-150" in queued(cards)
    cards.cli("review", "spend", "anomaly", cards.row_id("W0-150"))
    assert "W1-150" in queued(cards)


def test_a_rare_kind_of_row_costs_one_finding_and_one_verdict(cards):
    def abroad(number):
        rows = week(number)
        return rows.assign(vat=rows["vat"].mask(rows.index < 3, "abroad"))

    night(cards, 0, rows=abroad(0))
    cards.cli("review", "spend", "normal", finding_of(cards, "W0-0"))
    night(cards, 1, rows=abroad(1))
    assert queued(cards).isdisjoint(f"W{number}-{row}" for number in range(2) for row in range(3))


def test_a_standing_verdict_has_an_owner_and_expires(cards, monkeypatch):
    cards.set(rules=RULES)
    casino, until = {"merchant": "Grand Casino"}, pd.Timestamp.now() + pd.Timedelta(days=30)
    night(cards, 0, casino)
    cards.cli("review", "spend", "accepted", finding_of(cards, "W0-150", "rule"))
    night(cards, 1, casino | {"amount": 120.0})
    assert state(cards, "W1-150") == ("open", None)
    cards.cli(
        "review",
        "spend",
        "accepted",
        finding_of(cards, "W1-150", "rule"),
        "--standing",
        "--until",
        f"{until:%F}",
        "--owner",
        "Audit",
    )
    night(cards, 2, casino | {"amount": 130.0}, {"merchant": "Other Casino"})
    assert state(cards, "W2-150") == ("accepted", "Audit") and state(cards, "W2-151") == ("open", None)
    set_clock(monkeypatch, days=40)
    night(cards, 3, casino | {"amount": 140.0})
    assert state(cards, "W2-150")[0] == "accepted" and state(cards, "W3-150")[0] == "open"
    cards.set(rules=RULES | {"never": "amount < 0"}).cli("rescore", "spend", "2.csv", "3.csv")
    assert state(cards, "W2-150") == ("accepted", "Audit") and state(cards, "W3-150") == ("open", None)
    assert "Add --standing" in cards.cli("review", "spend", "normal", "x", "--until", "2030-01-01", code=1)


def test_only_normal_is_learned_and_a_duplicate_is_no_label(cards):
    twice = {"amount": 333.33}
    night(
        cards,
        0,
        twice,
        twice,
        *({"amount": 2000.0 * 20**n, "card": f"card {n}", "merchant": f"shop {5 * n + 2}"} for n in range(4)),
    )
    verdicts = {150: "anomaly", 152: "normal", 153: "accepted", 154: "pending", 155: "anomaly"}
    for row, verdict in verdicts.items():
        cards.cli("review", "spend", verdict, finding_of(cards, f"W0-{row}"), "--reviewer", "Kim")
    assert queued(cards) & {f"W0-{row}" for row in range(150, 156)} == {"W0-154"}
    assert state(cards, "W0-154", None) == ("pending", "Kim") and "pending with Kim" in cards.cli(
        "queue", "spend"
    )
    cards.set(retrain={"tolerance": 1}).run(retrain=True)
    learned = "SELECT id, _is_anomaly FROM spend.binned JOIN spend.raw USING (_row_id) WHERE id LIKE 'W0%' ORDER BY id"
    assert cards.sql(learned) == [("W0-152", False), ("W0-155", True)]
    cards.cli("rescore", "spend", "0.csv")
    assert queued(cards).isdisjoint(f"W0-{row}" for row in (150, 151, 152, 153, 155))


def test_a_verdict_on_a_finding_keeps_those_on_its_rows_and_comes_from_a_file_too(cards, tmp_path):
    night(cards, 0, rows=week(0).replace({"department": {"Adults": "Adult Care"}}))
    change = cards.one("SELECT _finding FROM spend.findings WHERE kind = 'change'")
    row = cards.one(f"SELECT min(_row_id) FROM spend.finding_rows WHERE _finding = '{change}'")
    cards.cli("review", "spend", "anomaly", row)
    (tmp_path / "verdicts.csv").write_text(f"_finding,verdict\n{change},normal\n")
    cards.cli("review", "spend", "--from", tmp_path / "verdicts.csv")
    assert cards.column(f"SELECT verdict FROM spend.verdicts WHERE _row_id = '{row}'") == ["anomaly"]
    assert "change" not in tally(cards.table).kinds()
    assert 'no finding "F-0"' in cards.cli("review", "spend", "normal", "F-0", code=1)


def test_a_new_rule_needs_no_retrain_and_rescore_applies_it(cards):
    night(cards, 0)
    cards.set(rules={"first": "id = 'W0-0'"}).cli("rescore", "spend", "0.csv")
    assert finding_of(cards, "W0-0", "rule") and cards.models() == {"v1": "live"}
    assert 'meets the rule "first": id is "W0-0"' in cards.cli("queue", "spend", "--kind", "rule")


@pytest.mark.parametrize("condition", ["merchant ILIKE", "merchnt = 'x'", "amount * 2", 5])
def test_a_bad_rule_is_refused_by_name_when_the_project_is_read(cards, condition):
    assert "betting" in cards.set(rules={"betting": condition}).cli("queue", "spend", code=1)


def test_context_false_and_named_columns_reach_the_model(new):
    new.set(columns=None, context=False, parties="merchant").land(
        "normal/history.csv", keyed(history(), "W9-")
    )
    night(new, 0, {"amount": 333.33}, {"amount": 333.33})
    assert set(tally(new.table).kinds()) <= {"row", "check"} and not new.table.layout.context.exists()
    assert load_detector(new.table.layout.detector("v1")).finding_columns_.parties == ("merchant",)


def test_a_backtest_shows_what_a_setting_would_give_and_stores_nothing(cards):
    night(cards, 0, {"merchant": "Grand Casino"})
    night(cards, 5)
    before = cards.sql(FINDINGS), sorted(cards.table.layout.path.rglob("*"))

    def findings(*options):
        lines = re.findall(r"^2026-0[78] +(\d+) +(\d+) +\S+%", cards.cli("backtest", "spend", *options), re.M)
        return np.array(lines, int).sum(axis=0).tolist()

    assert findings() == [301, len(before[0])]
    assert findings("--alert-rate", "0.2")[1] > len(before[0]) + 10
    assert "Grand Casino" in cards.cli("backtest", "spend", "--set", f"rules.betting={RULES['betting']}")
    assert (cards.sql(FINDINGS), sorted(cards.table.layout.path.rglob("*"))) == before


def test_a_backtest_of_the_history_alone_learns_its_first_half(cards):
    shown = cards.cli("backtest", "spend", "--set", "model.detector=knn", "--set", "limits=[500, 1000]")
    assert re.findall(r"^(2026-\d\d) +\d+ +\d+ +\S+%", shown, re.M) == ["2026-04", "2026-05", "2026-06"]


def test_one_cleared_row_of_a_finding_clears_no_later_one_and_ends_no_standing_verdict(cards):
    def unreadable(number):
        rows = week(number).astype({"amount": object})
        return rows.assign(amount=rows["amount"].mask(rows.index < 3, "see note"))

    night(cards, 0, rows=unreadable(0))
    cards.cli("review", "spend", "normal", cards.row_id("W0-0"))
    night(cards, 1, rows=unreadable(1))
    assert "W1-0" in queued(cards)
    cards.cli("review", "spend", "normal", cards.row_id("W0-1"), cards.row_id("W0-2"))
    assert "W1-0" not in queued(cards)
    cards.cli("review", "spend", "anomaly", cards.row_id("W0-1"))
    assert "W1-0" in queued(cards)
    cards.cli("review", "spend", "accepted", finding_of(cards, "W0-0", "check"), "--standing")
    cards.cli("review", "spend", "anomaly", cards.row_id("W0-1"))
    assert "W1-0" not in queued(cards)


def test_the_duplicates_of_a_dropped_batch_go_with_it(cards):
    night(cards, 0, {"amount": 333.33})
    night(cards, 1, {"amount": 333.33, "date": pd.Timestamp("2026-07-07")})
    twice = "FROM spend.findings WHERE kind = 'duplicate' AND amount = 333.33"
    assert cards.sql(twice)
    cards.cli("drop", "spend", "0.csv")
    assert not cards.sql(twice)


def test_no_verdict_on_a_rule_hides_a_grossly_wrong_row(cards):
    cards.set(rules=RULES)
    casino = {"merchant": "Grand Casino"}
    night(cards, 0, casino | {"amount": 900_000.0})
    cards.cli("review", "spend", "accepted", finding_of(cards, "W0-150", "rule"), "--standing")
    night(cards, 1, casino | {"amount": 800_000.0}, casino)
    assert state(cards, "W1-150")[0] == "accepted"
    assert queued(cards) >= {"W0-150", "W1-150"}


@pytest.mark.parametrize(("time", "cell"), [("paid_at", "paid_at"), (None, "paid_at::TIMESTAMP")])
def test_a_rule_reads_an_ignored_time_on_its_own_clock(new, time, cell):
    new.set(time=time, columns={"paid_at": "ignore"}, rules={"night": f"hour({cell}) < 6"})
    noon, night = "2026-06-01 12:00:00+09:00", "2026-06-01 03:00:00+09:00"
    new.land("normal/history.csv", spending(100).assign(paid_at=noon))
    new.land("incoming/june.csv", spending(3, first=100).assign(paid_at=[noon, night, noon]))
    new.run()
    met = "FROM spend.findings JOIN spend.finding_rows USING (_finding) JOIN spend.scores USING (_row_id)"
    assert new.column(f"SELECT id {met} WHERE kind = 'rule'") == ["R101"]
    [period] = backtest(new.table, new.table.settings, "month")
    assert period.findings.query("kind == 'rule'")["rows"].tolist() == [[1]]
