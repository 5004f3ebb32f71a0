from copy import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from anollm_pipeline import AnoLLM
from anollm_pipeline.detectors import load_detector
from anollm_pipeline.errors import UserError
from anollm_pipeline.findings import entries
from anollm_pipeline.findings.calibration import Calibration
from anollm_pipeline.findings.priority import merely_unusual, priority
from anollm_pipeline.findings.thresholds import Tail, refitted, stretched
from tests.findings.purchases import history, holding, month, plus


def eventful():
    rows = month().replace({"department": {"Adults": "Adult Care"}})
    rows.loc[[3, 300], "amount"] *= 100
    return plus(rows, rows.nlargest(9, "amount")[2:5])


def test_a_row_is_flagged_if_and_only_if_it_is_in_a_finding(network):
    found = network.findings(eventful())
    assert list(found) == ["kind", "priority", "reason", "amount", "rows", "subject"]
    assert {"change", "duplicate"} <= set(found["kind"]) and found["priority"].is_monotonic_decreasing
    assert np.flatnonzero(network.predict(eventful())).tolist() == sorted(set(found["rows"].sum()))
    assert (network.assess(eventful()).scores["anomaly_flag"] == network.predict(eventful())).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_changes_no_finding(cards, seed):
    def described(rows):
        found = cards.findings(rows, earlier=month(5).sample(frac=1, random_state=len(rows) + rows.index[0]))
        cells = [sorted(rows["amount"].iloc[positions]) for positions in found["rows"]]
        return found.assign(rows=cells, amount=found["amount"].round(2), priority=found["priority"].round(3))

    pd.testing.assert_frame_equal(
        described(eventful().sample(frac=1, random_state=seed)), described(eventful())
    )


def test_findings_outlast_saving(cards, tmp_path):
    cards.save(tmp_path)
    pd.testing.assert_frame_equal(load_detector(tmp_path).findings(eventful()), cards.findings(eventful()))


def test_earlier_rows_are_context_and_change_no_model(network):
    july, alone = month(), network.decision_function(month(2))
    july.loc[:, "merchant"] = july["merchant"].sample(frac=1, random_state=0).array
    assert not np.allclose(network.decision_function(month(2), earlier=july), alone)
    assert np.allclose(
        network.explain(month(2), earlier=july).sum(axis=1), network.decision_function(month(2), july)
    )
    assert (network.decision_function(month(2)) == alone).all()


def test_without_context_each_row_is_judged_alone(knn):
    model, rows = knn(context=False).fit(history()), eventful()
    assert set(model.findings(rows)["kind"]) <= {"row", "check"}
    assert (
        model.predict(rows) == np.r_[model.predict(rows[:50]), model.predict(rows[50:], earlier=rows[:50])]
    ).all()


def test_no_rows_and_one_row(cards):
    assert cards.findings(month()[:0]).empty
    assert cards.findings(month()[:1].assign(amount=1e7))["rows"].tolist() == [[0]]
    assert len(cards.predict(month()[:30].assign(date=pd.NaT, card=None, amount=np.nan))) == 30


def test_a_rare_kind_of_row_is_one_finding(network):
    rows = month()
    foreign = rows[rows["expense"] == "Hotels"].index[:4]
    rows.loc[foreign, "vat"] = "abroad"
    assert holding(network.findings(rows), *foreign)["rows"].tolist() == [foreign.tolist()]


def test_many_unreadable_cells_are_one_finding(cards):
    rows = month().astype({"amount": object})
    rows.loc[:121, "amount"] = "see note"
    [found] = holding(cards.findings(rows), *range(122)).itertuples()
    assert (found.kind, found.rows) == ("check", list(range(122)))


def test_money_at_stake_counts_in_a_priority_that_stays_readable():
    large_order, odd_small_bill, wild = priority([1, 40, 11_157_348], [168_000, 186, 45], 45)
    assert 0 < wild < odd_small_bill < large_order < 100
    assert priority(0, np.nan, 1) > 0 and priority(1e300, 1e300, 1) <= 100


def test_a_row_that_meets_a_rule_is_always_a_finding(knn):
    rows = month()
    model = knn(rules={"roadside": "merchant ILIKE '%SHOP 10' AND amount > 0", "cast": "vat::INT > 0"}).fit(
        history()
    )
    found = model.findings(rows)
    met = np.flatnonzero(rows["merchant"] == "shop 10").tolist()
    assert sorted(found["rows"][found["kind"] == "rule"].sum()) == met
    assert (
        found["reason"][found["kind"] == "rule"]
        .str.startswith('meets the rule "roadside": merchant is')
        .all()
    )


@pytest.mark.parametrize(
    "condition",
    ["amount >", "amont > 5", "amount + 1", "sum(amount) > 5", "true; DROP TABLE t", "random() < 0.5", ""],
)
def test_a_bad_rule_is_refused_by_name_before_training(knn, condition):
    with pytest.raises(UserError, match='The rule "large"'):
        knn(rules={"large": condition}).fit(history())


def tails(*shifts):
    return [
        Tail.of(np.random.default_rng(n).exponential(size=4000) + shift) for n, shift in enumerate(shifts)
    ]


def test_the_threshold_follows_batches_that_all_score_higher():
    calibrated = -np.log(0.005)
    assert refitted(calibrated, 1, tails(1.5, 1.5, 1.5), 0.005) == pytest.approx(calibrated + 1.5, abs=0.4)
    assert refitted(calibrated, 1, tails(-2, -2, -2), 0.005) == calibrated


def test_a_flood_lifts_no_threshold_and_a_lasting_fault_lifts_it_little():
    calibrated = -np.log(0.005)
    assert refitted(calibrated, 1, tails(50), 0.005) == calibrated
    assert refitted(calibrated, 1, tails(50, 0, 0), 0.005) == pytest.approx(calibrated, abs=0.4)
    assert refitted(calibrated, 1, tails(50, 50, 50, 50), 0.005) == calibrated + 3


def test_a_batch_that_scores_more_widely_stretches_its_threshold_but_a_flood_does_not():
    calibration, scores = (np.random.default_rng(seed).exponential(size=4000) for seed in range(2))
    calibration = Calibration.fit(calibration)
    calibrated = calibration.threshold(0.005)
    assert (1.4 * scores > stretched(calibrated, calibration, 1.4 * scores, 0.005)).mean() < 0.01
    for batch in scores, np.r_[scores, scores + 20], 1.4 * scores[:200]:
        assert stretched(calibrated, calibration, batch, 0.005) == calibrated


def test_the_context_stops_growing_whatever_the_order_of_its_rows(monkeypatch, cards):
    monkeypatch.setattr(entries, "KEPT_ROWS", 1000)
    rows = entries.entries_of(cards.schema_.apply(history()), cards.finding_columns_)
    whole = entries.recent(rows)
    by_parts = entries.recent(entries.recent(rows[1::2]), rows[::2])
    assert 1000 <= len(whole) < 1100 and sorted(whole["key"]) == sorted(by_parts["key"])


def test_a_check_that_a_whole_batch_fails_hides_no_odd_row():
    def numbered(rows, form):
        return rows.assign(number=[form.format(number) for number in range(len(rows))])

    model = AnoLLM("small", steps=100).fit(numbered(history(), "T{:06}"), columns={"number": "id"})
    rows = numbered(month(), "{}/new")
    odd = rows.index[rows["expense"] == "Food"][0]
    rows.loc[odd, "amount"] = 400.0
    flood, own = holding(model.findings(rows), odd).sort_values("kind").itertuples()
    assert (flood.kind, len(flood.rows), own.kind, own.rows) == ("check", 700, "row", [odd])
    assert "(expected " in own.reason and "number" not in own.reason


def test_bills_in_several_foreign_currencies_are_one_finding(knn):
    def with_currency(rows, every):
        rates = np.resize([["USD", 1.3], ["HUF", 340], ["CZK", 29]], (len(rows), 2))
        abroad = (np.arange(len(rows)) % every == 0) & (rows["expense"] == "Hotels")
        original = rows["amount"] * np.where(abroad, rates[:, 1].astype(float), 1)
        return rows.assign(currency=np.where(abroad, rates[:, 0], "GBP"), original=original.round(2))

    rows = with_currency(month(), 20)
    found = knn(amount="amount").fit(with_currency(history(), 200)).findings(rows)
    [foreign] = holding(found, *np.flatnonzero(rows["currency"] != "GBP")).itertuples()
    assert rows["currency"][foreign.rows].nunique() >= 2


def test_a_rule_reads_a_time_on_its_own_clock(knn):
    def in_tokyo(rows):
        return rows.assign(date=rows["date"].dt.strftime("%FT02:00:00+09:00"))

    model = knn(rules={"night": "hour(date) < 6"}).fit(in_tokyo(history()))
    rows = model.schema_.apply(in_tokyo(month()))
    stored = pa.Table.from_pandas(rows.in_utc())
    for table in None, stored:
        assert model.judge(rows, None, None, table=table)[1].rows["anomaly_flag"].all()


def test_many_ordinary_rows_rank_below_one_of_their_total():
    assert merely_unusual(np.full(100, -5.0)) == pytest.approx(50)
    assert merely_unusual(np.array([900, 1, np.nan])) == pytest.approx(900, abs=0.01)
    assert np.isnan(merely_unusual(np.array([np.nan])))


def test_a_foreign_bill_names_its_currency_and_ranks_below_a_wrong_amount():
    def with_currency(rows, every):
        abroad = np.arange(len(rows)) % every == 0
        original = (rows["amount"] * np.where(abroad, 30.0 + np.arange(len(rows)) % 300, 1)).round(2)
        return rows.assign(currency=np.where(abroad, "HUF", "GBP"), original=original)

    model = AnoLLM("small", steps=100, amount="amount").fit(with_currency(history(), 1500))
    rows = with_currency(month(), 350)
    wrong = rows.index[rows["expense"] == "Food"][1]
    rows.loc[wrong, ["amount", "original"]] = rows["amount"][[0, 350]].max() + 300
    found = model.findings(rows)
    foreign = holding(found, 0, 350)
    assert foreign["reason"].str.contains('"HUF"').all() and len(foreign)
    assert foreign["priority"].max() < holding(found, wrong)["priority"].max()


@pytest.mark.parametrize("rate", [0.005, 0.05, 0.2])
def test_large_ordinary_batches_keep_any_alert_rate(rate):
    tails = [Tail.of(np.random.default_rng(seed).exponential(size=40_000)) for seed in range(4)]
    assert np.exp(-refitted(-np.log(rate), 1, tails, rate)) == pytest.approx(rate, rel=0.15)


@pytest.mark.parametrize("cells", [{"amount": 900_000.0}, {"amount": 3_000.0}, {"amount": "see note"}])
def test_a_rule_does_not_cover_what_is_grossly_wrong_in_cells_that_it_does_not_read(network, cells):
    rows = month().astype({"amount": object})
    bills = rows[rows["expense"] == "Food"][:4].assign(merchant="Grand Casino")
    rows = plus(
        rows, bills[:3], bills[3:].assign(**cells), rows[rows["expense"] == "Food"][9:10].assign(**cells)
    )

    def kinds(condition, *positions):
        model = copy(network).set_params(rules={"mine": condition})
        return set(holding(model.findings(rows), *positions)["kind"])

    assert kinds("merchant ILIKE '%casino%'", 700, 701, 702) == {"rule"}
    assert {"rule"} < kinds("merchant ILIKE '%casino%'", 703) <= {"rule", "row", "check"}
    if cells["amount"] != "see note":
        assert kinds("amount > 2000", 704) == {"rule"}


def as_claims(rows, first):
    """Each purchase as a claim, whose four steps come on four days and repeat its amount."""
    rows = rows[["date", "card", "amount"]].assign(claim=[f"C{first + n}" for n in range(len(rows))])
    steps = enumerate(["sent", "checked", "approved", "paid"])
    return plus(*(rows.assign(step=step, date=rows["date"] + pd.Timedelta(days=n)) for n, step in steps))


def test_the_steps_of_a_claim_are_one_finding_whose_amount_counts_once(knn):
    model = knn().fit(as_claims(history()[::4], 10_000))
    claims = month()[::4].reset_index(drop=True)
    claims.loc[50, "amount"] = 91_000
    found = model.findings(as_claims(claims, 20_000))
    [claim] = holding(found, 50).itertuples()
    assert (len(claim.rows), claim.amount) == (4, 91_000)
    assert "duplicate" not in set(found["kind"])


def test_a_few_claims_make_no_change_and_many_do(knn):
    normal = as_claims(history()[::4], 10_000).assign(office="Leeds").drop(columns="date")
    model = knn().fit(normal, columns={"claim": "id"})
    rows = as_claims(month()[::4], 20_000).drop(columns="date")
    for claims, changes in (4, 0), (12, 1):
        is_new = rows["claim"].str[1:].astype(int) < 20_000 + claims
        found = model.findings(rows.assign(office=np.where(is_new, "York", "Leeds")))
        assert (found["kind"] == "change").sum() == changes


def test_new_budgets_are_no_changes_where_later_claims_always_bring_them(knn):
    def with_budgets(rows):
        return rows.drop(columns="date").assign(budget=[f"b{int(n[1:]) // 15}" for n in rows["claim"]])

    normal = with_budgets(as_claims(history()[::4], 9_500)).sample(frac=1, random_state=0)
    model = knn().fit(normal, columns={"claim": "id", "budget": "category"})
    assert "change" not in set(model.findings(with_budgets(as_claims(month()[::4], 20_000)))["kind"])
