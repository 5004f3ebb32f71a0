import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.findings.schemes import references, repeats
from anollm_pipeline.findings.schemes.references import References
from tests.findings.purchases import history, holding, month, plus, purchases, with_invoices

DAY = pd.Timedelta(days=1)


@pytest.fixture(scope="module")
def payables(knn):
    return knn().fit(with_invoices(history(), 0), columns={"invoice": "id"})


def dear(rows):
    return rows[rows["amount"].between(150, 400)].iloc[[20]]


def test_a_charge_made_twice_is_one_finding_that_names_both_rows(cards):
    first = dear(month())
    rows = plus(month(), first.assign(date=first["date"] + 2 * DAY))
    [found] = holding(cards.findings(rows), 700).itertuples()
    assert (found.kind, found.rows, found.amount) == (
        "duplicate",
        [first.index[0], 700],
        first["amount"].item(),
    )
    assert all(f"{day:%F}" in found.reason for day in rows["date"][found.rows])
    assert first["merchant"].item() in found.reason
    scores = cards.assess(rows).scores.iloc[700]
    assert scores["anomaly_flag"] and scores["anomaly_reason"] == found.reason
    assert scores["anomaly_score"] < cards.threshold_


def test_the_first_charge_may_be_in_an_earlier_batch_or_in_the_history(cards):
    july, august = month(), month(2, "2026-08-01")
    rows = plus(august, july.nlargest(1, "date").assign(date=pd.Timestamp("2026-08-01")))
    assert "duplicate" not in set(holding(cards.findings(rows), 700)["kind"])
    assert holding(cards.findings(rows, earlier=july), 700)["rows"].tolist() == [[700]]
    assert cards.predict(rows, earlier=july)[700] == 1
    again = plus(july, history().tail(20).nlargest(1, "amount"))
    assert "duplicate" in set(holding(cards.findings(again), 700)["kind"])


def test_the_history_is_no_duplicate_of_itself(cards):
    assert cards.predict(history()).mean() < 0.02


def test_a_party_that_repeats_as_a_matter_of_course_is_quiet(knn):
    def with_habit(rows):
        return plus(rows, rows[rows["merchant"] == "shop 4"])

    found = knn().fit(with_habit(history())).findings(plus(with_habit(month()), dear(month())))
    merchants = [reason.split('"')[3] for reason in found["reason"][found["kind"] == "duplicate"]]
    assert dear(month())["merchant"].item() in merchants and "shop 4" not in merchants


def test_a_charge_that_was_refunded_is_no_duplicate(cards):
    first = dear(month())
    found = cards.findings(plus(month(), first, first.assign(amount=-first["amount"])))
    assert "duplicate" not in set(holding(found, 700)["kind"])


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text,
        lambda text: text + " COPY",
        lambda text: "INV" + text.replace("-", ""),
        lambda text: "00" + text.lower(),
        lambda text: text[:4] + text[5:],
        lambda text: text[:2] + text[3] + "-" + text[4:],
        lambda text: text[:-1] + str((int(text[-1]) + 5) % 10),
    ],
)
def test_an_invoice_paid_again_under_a_retyped_number(payables, retype):
    rows = with_invoices(month(), 1)
    first = dear(rows)
    again = first.assign(date=first["date"] + 20 * DAY, invoice=retype(first["invoice"].item()))
    found = holding(payables.findings(plus(rows, again)), 700)
    [reason] = found["reason"][found["kind"] == "duplicate"]
    assert first["invoice"].item() in reason and again["invoice"].item() in reason


def test_another_invoice_for_the_same_amount_is_no_duplicate(payables):
    rows = with_invoices(month(), 1)
    other = dear(rows).assign(date=lambda row: row["date"] + 20 * DAY, invoice="7K-550912")
    assert "duplicate" not in set(holding(payables.findings(plus(rows, other)), 700)["kind"])


def test_a_batch_that_is_loaded_twice_is_one_finding_and_lifts_no_bar(cards):
    july = month()
    found = cards.findings(plus(july, july))
    [rows] = found["rows"][found["kind"] == "duplicate"]
    assert len(rows) == 1400
    august = month(2, "2026-08-01")
    later = cards.findings(plus(august, dear(august)), earlier=plus(july, july))
    assert "duplicate" in set(holding(later, 700)["kind"])


def test_the_pairs_compared_grow_in_step_with_the_rows():
    numbers = References.of(pd.Series(np.arange(20_000)).astype("str").array)
    pairs = repeats.pairs_of_one_price(np.zeros(20_000, int), numbers)
    earlier, later = np.concatenate(list(pairs), axis=1)
    assert len(earlier) <= 10 * 20_000 and (earlier < later).all()


@pytest.mark.parametrize(
    ("limits", "parts"), [(None, [480.0, 495.5, 470.25]), (None, [950.0] * 4), (700, [400.0, 380.0, 410.0])]
)
def test_a_purchase_split_under_a_limit(knn, cards, limits, parts):
    model = knn(limits=limits).fit(history()) if limits else cards
    split = pd.concat([month()[month()["expense"] == "Hotels"].iloc[[9]]] * len(parts)).assign(amount=parts)
    found = model.findings(plus(month(), split))
    [split] = holding(found[found["kind"].isin(["split", "duplicate", "burst"])], 700).itertuples()
    assert (split.kind, split.rows[-len(parts) :]) == ("split", list(range(700, 700 + len(parts))))
    assert f"under {limits or (500 if parts[0] < 500 else 1000):,}" in split.reason


def test_a_limit_shows_in_amounts_that_bunch_under_it(knn):
    rows = history()
    over = rows["amount"].between(300, 400)
    rows.loc[over, "amount"] = np.random.default_rng(0).uniform(272, 299, over.sum()).round(2)
    split = pd.concat([month()[month()["expense"] == "Food"].iloc[[9]]] * 3).assign(
        amount=[140.0, 110.0, 190.0]
    )
    found = holding(knn().fit(rows).findings(plus(month(), split)), 700)
    assert "under 300" in found["reason"][found["kind"] == "split"].item()


@pytest.mark.parametrize(
    ("rows", "changes", "words"),
    [
        (8, lambda n: {"merchant": [f"shop {100 + 5 * i}" for i in range(n)]}, "new values of merchant"),
        (30, lambda n: {"amount": 40 + np.arange(n) * 0.37}, "rows within 3 days"),
        (5, lambda n: {"amount": 2100 + np.arange(n) * 2311.0}, "a total of"),
    ],
)
def test_a_burst_beyond_the_partys_own_past(cards, rows, changes, words):
    usual = month().query("card == 'card 1' and expense == 'Stationery'").iloc[[-1]]
    burst = pd.concat([usual] * rows).assign(**changes(rows))
    found = holding(cards.findings(plus(month(), burst)), *range(700, 700 + rows))
    assert any(words in reason for reason in found["reason"][found["kind"] == "burst"])


def test_a_party_that_wakes_after_a_long_silence(knn):
    rows = history().query("card != 'card 7' or date < '2026-02-15'")
    july = month()
    found = knn().fit(rows).findings(july)
    [reason] = found["reason"][found["reason"].str.contains('card "card 7": active after')]
    assert "days of silence" in reason


def test_a_month_with_no_rows_is_nobodys_silence(cards):
    july, november = (cards.findings(month(start=start))["reason"] for start in ("2026-07-01", "2026-11-01"))
    assert november.str.contains("silence").sum() <= july.str.contains("silence").sum() + 1


def test_the_lines_of_a_document_are_no_scheme(knn):
    def as_orders(rows, first):
        return pd.concat([rows.assign(order=[f"SO{first + n}" for n in range(len(rows))])] * 2)

    july = as_orders(month(), 200_000)
    lines = pd.concat([july.iloc[[5]]] * 6).assign(amount=490.0, order="SO300000")
    found = knn().fit(as_orders(history(), 100_000)).findings(plus(july, lines))
    assert not holding(found, 1400)["kind"].isin(["duplicate", "split"]).any()


def test_a_table_that_is_busier_all_round_has_no_more_schemes(cards):
    rows = purchases(3500, "2026-07-01", 31, seed=3)
    found = cards.findings(rows)
    assert found["kind"].isin(["duplicate", "split", "burst"]).sum() <= 0.007 * len(rows)
    assert found["reason"].str.contains("rows within").sum() <= 1  # of 240 parties, each five times as busy


@pytest.mark.parametrize(
    ("first", "second", "likeness"),
    [
        ("INV-20931", "inv 20931", references.RETYPED),
        ("INV-20931", "RE/20931", references.RETYPED),
        ("20931", "２０９３１", references.RETYPED),
        ("20931", "2010\u201320931 (reminder)", references.RETYPED),
        ("6660821C10", "6660821D10", references.MISTYPED),
        ("20931", "20391", references.SWAPPED),
        ("440310", "440-041310", references.DIFFERENT),
        ("20931", " - ", references.ABSENT),
    ],
)
def test_how_alike_two_references_are(first, second, likeness):
    both = References.of(pd.array([first, second], dtype="str"))
    assert both.compare(np.array([0, 1]), np.array([1, 0])).tolist() == [likeness] * 2


def test_an_invoice_paid_again_to_another_number_of_its_supplier(payables):
    rows = with_invoices(month(), 1)
    first = dear(rows)
    again = first.assign(date=first["date"] + 9 * DAY, merchant="shop 2")
    found = holding(payables.findings(plus(rows, again)), 700).query("kind == 'duplicate'")
    assert found["rows"].tolist() == [[first.index[0], 700]]
    assert all(
        f'merchant "{name}"' in found["reason"].item() for name in (first["merchant"].item(), "shop 2")
    )


def test_a_date_that_many_suppliers_use_as_a_reference_makes_no_duplicate(payables):
    rows = with_invoices(month(), 1)
    rents = pd.concat([dear(rows)] * 4).assign(
        invoice="070126", merchant=[f"shop {n}" for n in (2, 7, 12, 17)]
    )
    assert "duplicate" not in set(holding(payables.findings(plus(rows, rents)), 701, 702, 703)["kind"])


@pytest.mark.parametrize(("paid", "refunded"), [(3, 1), (3, 2), (4, 4), (4, 2)])
def test_a_refund_undoes_one_charge(cards, paid, refunded):
    first = dear(month())
    rows = plus(month(), *[first] * (paid - 1), *[first.assign(amount=-first["amount"])] * refunded)
    found = holding(cards.findings(rows), first.index[0], *range(700, len(rows))).query("kind == 'duplicate'")
    assert found["amount"].sum() == pytest.approx(max(paid - refunded - 1, 0) * first["amount"].item())


def test_one_partys_many_repeats_hide_no_other_duplicate(knn):
    def with_repeats(rows, seed):
        large = purchases(len(rows) // 8, rows["date"].min(), rows["date"].nunique(), seed).assign(
            card="card 4", merchant="shop 24", department="Adults", expense="Software"
        )
        large["amount"] = np.random.default_rng(seed).uniform(1000, 3000, len(large)).round(2)
        return plus(rows, large, large[::10])

    small = month().query("20 < amount < 40 and card != 'card 4'").iloc[[20]]
    rows = plus(with_repeats(month(), 8), small)
    found = knn().fit(with_repeats(history(), 9)).findings(rows)
    assert "duplicate" in set(holding(found, len(rows) - 1)["kind"])


def test_the_copies_of_a_day_that_was_loaded_twice_make_no_split(knn):
    july = month()
    parts = pd.concat([dear(july)] * 2).assign(amount=[320.0, 330.0])
    found = knn(limits=1000).fit(history()).findings(plus(july, parts, july, parts))
    assert "split" not in set(holding(found, 700, 701)["kind"])


def test_a_bursts_reason_names_the_other_party_of_each_row(cards):
    usual = month().query("card == 'card 1' and expense == 'Stationery'").iloc[[-1]]
    spree = pd.concat([usual] * 8).assign(
        merchant=[f"shop {100 + 5 * n}" for n in range(8)], amount=np.arange(8) + 90.0
    )
    [reason] = holding(cards.findings(plus(month(), spree)), 700).query("kind == 'burst'")["reason"]
    assert f'97.00 on {usual["date"].item():%F} (merchant "shop 135")' in reason


def test_one_huge_amount_blunts_no_later_total(cards):
    usual = month().query("card == 'card 39'").iloc[[-1]]
    burst = pd.concat([usual] * 5).assign(amount=2100 + np.arange(5) * 2311.0)
    found = holding(cards.findings(plus(month(), burst, month()[:1].assign(amount=1e18))), *range(700, 705))
    assert found["reason"].str.contains("a total of").any()


def test_a_partner_with_many_duplicates_is_one_finding(cards):
    first = dear(month())
    own = pd.concat([first] * 4).assign(
        amount=[301.0, 352.0, 403.0, 454.0], card=[*[first["card"].item()] * 3, "card 1"]
    )
    found = holding(cards.findings(plus(month(), own, own)), *range(700, 708)).query("kind == 'duplicate'")
    assert found["rows"].tolist() == [list(range(700, 708))]
    assert "twice. It is the worst of 4 such cases with this merchant" in found["reason"].item()
