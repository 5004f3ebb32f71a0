import numpy as np
import pandas as pd
import pytest

from tests.findings.purchases import history, holding, month, plus, purchases


def changes(findings):
    return findings[findings["kind"] == "change"]


def test_an_ordinary_month_has_no_change_and_few_findings(cards):
    found = cards.findings(month())
    assert changes(found).empty and len(found) <= 14


def test_a_renamed_department_is_one_finding_and_its_odd_rows_stand_apart(network):
    rows = month().replace({"department": {"Adults": "Adult Care"}})
    renamed = np.flatnonzero(rows["department"] == "Adult Care")
    odd = rows[(rows["department"] == "Adult Care") & (rows["expense"] == "Fuel")].index[:5]
    rows.loc[odd, ["merchant", "amount"]] = [[f"betting shop {n}", 900.0 + 400 * n] for n in range(5)]
    found = network.findings(rows)
    [change] = changes(found).itertuples()
    assert change.rows == renamed.tolist() and change.amount == pytest.approx(rows["amount"][renamed].sum())
    assert change.reason.startswith('department is "Adult Care"') and '"Adults"' in change.reason
    assert f"{len(renamed)} rows that come to {change.amount:,.2f}" in change.reason
    apart = set(holding(found.drop(change.Index), *renamed)["rows"].sum())
    assert set(odd) <= apart and len(apart) <= 12
    assert network.predict(rows)[renamed].all()


def test_cards_that_move_to_another_department_are_one_finding(cards):
    rows = month()
    moved = rows["card"].isin(["card 0", "card 4"])
    [change] = changes(
        cards.findings(rows.assign(department=rows["department"].mask(moved, "Roads")))
    ).itertuples()
    assert change.rows == np.flatnonzero(moved).tolist()
    assert change.reason.startswith('department is now "Roads" for 2 values of card (it was "Adults")')


@pytest.mark.parametrize("model", ["cards", "network"])
@pytest.mark.parametrize(("factor", "words"), [(100, "100 times"), (0.01, "1/100 of")])
def test_a_categorys_amounts_in_another_unit_are_one_finding(request, model, factor, words):
    rows, model = month(), request.getfixturevalue(model)
    fuel = (rows["expense"] == "Fuel").to_numpy()
    rows.loc[fuel, "amount"] *= factor
    found = model.findings(rows)
    [change] = changes(found).itertuples()
    assert change.rows == np.flatnonzero(fuel).tolist()
    assert change.reason.startswith(f'amount is about {words} its usual size where expense is "Fuel"')
    assert len(holding(found, *change.rows)) <= 5 and model.predict(rows)[fuel].all()


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"vat": None}, "vat is blank"),
        ({"vat": "full"}, 'vat is "full"'),
        ({"amount": 25.0}, "amount is 25.00"),
        ({"amount": np.nan}, "amount is blank"),
        ({"amount": lambda rows: -rows["amount"]}, "amount has the opposite sign"),
    ],
)
def test_a_column_gone_blank_or_stuck_is_one_finding(network, cells, words):
    found = network.findings(month().assign(**cells))
    [change] = changes(found).itertuples()
    assert change.reason.startswith(words) and len(change.rows) == 700
    assert len(found) <= 20


def test_a_file_of_one_department_or_one_weekday_is_no_change(knn, cards):
    assert changes(cards.findings(month().query("department == 'Roads'"))).empty

    def with_weekday(rows):
        return rows.assign(weekday=rows["date"].dt.day_name())

    night = with_weekday(purchases(60, "2026-07-01", 1))
    assert changes(knn().fit(with_weekday(history())).findings(night)).empty


def test_a_code_and_its_description_change_as_one(knn):
    def coded(rows):
        return rows.assign(code="D-" + rows["department"].str[:3] + rows["department"].str.len().astype(str))

    rows = coded(month().replace({"department": {"Roads": "Highways"}}))
    [reason] = changes(knn().fit(coded(history())).findings(rows))["reason"]
    assert '"Highways"' in reason and '"D-Hig8"' in reason


def test_a_long_invoice_to_a_new_country_is_one_finding(knn):
    def as_lines(rows, first):
        orders = rows[::5].assign(invoice=[f"{first + n}" for n in range(len(rows[::5]))], country="UK")
        lines = orders.loc[orders.index.repeat(5)]
        return lines.assign(amount=(lines["amount"] * np.linspace(0.8, 1.2, len(lines))).round(2))

    july = as_lines(month(), 600_000)
    invoice = pd.concat([july.iloc[[0]]] * 168).assign(
        invoice="700000", country="Japan", amount=np.arange(168) + 20.5
    )
    found = knn().fit(as_lines(history(), 500_000)).findings(plus(july, invoice))
    assert holding(found, *range(700, 868))["rows"].tolist() == [list(range(700, 868))]


def test_one_categorys_amounts_with_the_opposite_sign_are_one_finding(cards):
    rows = month()
    fuel = rows["expense"] == "Fuel"
    [change] = changes(
        cards.findings(rows.assign(amount=rows["amount"].mask(fuel, -rows["amount"])))
    ).itertuples()
    assert change.rows == np.flatnonzero(fuel).tolist() and 'where expense is "Fuel"' in change.reason


@pytest.mark.parametrize(("column", "value"), [("amount", 0.0), ("amount", 9999.0), ("merchant", "shop 3")])
def test_a_default_value_in_part_of_a_batch_is_one_finding(cards, column, value):
    rows = month()
    rows.loc[::3, column] = value
    found = changes(cards.findings(rows))
    assert np.flatnonzero(rows[column] == value).tolist() in found["rows"].tolist()


def test_a_fee_that_fills_one_night_of_each_month_is_no_change(knn):
    def fees(day):
        return purchases(40, day, 1, seed=7).assign(amount=49.0)

    model = knn().fit(plus(history(), *(fees(f"2026-0{number}-25") for number in range(1, 7))))
    assert changes(model.findings(plus(purchases(20, "2026-07-25", 1), fees("2026-07-25")))).empty


def test_renumbered_parties_are_one_finding(cards):
    rows = month()
    found = cards.findings(rows.assign(merchant=rows["merchant"] + " ltd"))
    [change] = changes(found).itertuples()
    assert len(change.rows) == 700 and "values that the history never has" in change.reason
    assert len(found) <= 14


def test_a_few_refunds_in_the_history_set_no_sign_for_their_card(knn):
    refunds = history()[:3].assign(card="card 99", amount=-20.0)
    rows = plus(month(), month()[:25].assign(card="card 99"))
    assert (
        not knn().fit(plus(history(), refunds)).findings(rows)["reason"].str.contains("opposite sign").any()
    )


def test_a_column_gone_blank_hides_no_split(cards):
    parts = pd.concat([month().query("expense == 'Hotels'").iloc[[9]]] * 3).assign(
        amount=[480.0, 495.5, 470.25]
    )
    assert "split" in set(holding(cards.findings(plus(month(), parts).assign(vat=None)), 700)["kind"])


@pytest.mark.parametrize("column", ["expense", "department"])
def test_no_reason_quotes_a_value_that_was_put_back(network, column):
    rows = month()
    changed = rows.index[rows["card"].isin(["card 0", "card 1", "card 2"])]
    rows.loc[changed, column] = "Something new"
    rows.loc[changed[:12], "merchant"] = [f"shop {100 + n}" for n in range(12)]
    rows.loc[changed[:12], "amount"] *= 4
    reasons = holding(network.findings(rows), *changed).query("kind == 'row'")["reason"]
    assert len(reasons) and not reasons.str.contains(f'{column} (?:is )?"(?!Something new)').any()


@pytest.mark.parametrize("extreme", [1e-310, np.finfo(float).max])
def test_amounts_at_the_end_of_the_number_range_give_a_finding(cards, extreme):
    rows = month()
    fuel = rows["expense"] == "Fuel"
    found = cards.findings(rows.assign(amount=rows["amount"].mask(fuel, extreme)))
    assert not changes(found).empty and np.isfinite(found[["amount", "priority"]]).all(axis=None)


def renaming(rows):
    return rows.replace({"department": {"Adults": "Adult Care"}})


def in_cents(rows):
    return rows.assign(
        amount=rows["amount"].mask(rows["department"] == "Adults", (rows["amount"] * 100).round())
    )


@pytest.mark.parametrize("change", [renaming, in_cents])
def test_every_fault_that_is_found_without_a_change_is_found_with_it(network, change):
    rows = month()
    own = rows.index[(rows["department"] == "Adults") & (rows["expense"] == "Fuel")][:6]
    rows.loc[own[:2], "amount"] *= 1000
    rows.loc[own[2:4], "expense"] = "Software"
    rows.loc[own[4], "expense"] = "Legal fees"
    rows.loc[own[5], "vat"] = "abroad"

    def blamed(rows):
        assessed = network.assess(rows)
        found = pd.concat([assessed.findings, assessed.folded]).query("kind in ('row', 'check')")
        reasons = assessed.scores["anomaly_reason"]
        return {row: reasons[row].partition(" is ")[0] for row in own if len(holding(found, row))}

    without = blamed(rows)
    assert len(without) >= 4 and "change" in set(network.findings(change(rows))["kind"])
    assert without.items() <= blamed(change(rows)).items()
