import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, read_file
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.settings import FindingSettings
from tests.columns.test_keys import steps
from tests.findings.purchases import history, with_invoices


def draft(rows, ids=(), **settings):
    schema = Schema.draft(rows, dict.fromkeys(ids, "id"))
    return FindingColumns.draft(schema, schema.apply(rows), FindingSettings.parse(settings))


def test_card_purchases_are_drafted():
    assert draft(history()).describe() == 'time = "date", amount = "amount", parties = ["card", "merchant"]'


def test_the_cells_are_enough_without_the_names():
    rows = history().assign(quantity=np.arange(4000) % 7 + 1).set_axis(list("abcdefgh"), axis=1)
    assert draft(rows) == FindingColumns(time="a", amount="g", parties=("b", "c"))
    ledger = with_invoices(history(), 0).set_axis(list("abcd"), axis=1)
    assert draft(ledger, ids="d") == FindingColumns(time="a", amount="c", parties=("b",), reference="d")


def test_a_date_of_birth_a_balance_and_a_running_id_are_passed_over():
    rows = history()
    born = pd.Timestamp("1960-01-01") + pd.to_timedelta(np.arange(4000) * 7919 % 14000, "D")
    rows = pd.concat(
        [pd.DataFrame({"p": born, "q": rows["amount"].cumsum(), "r": np.arange(4000)}), rows], axis=1
    )
    columns = draft(rows.rename(columns={"amount": "s", "date": "t"}))
    assert (columns.time, columns.amount, columns.reference) == ("t", "s", None)


def test_a_number_that_several_lines_of_one_day_share_is_the_document():
    orders = history().assign(order_no=[f"SO{number:06}" for number in range(4000)])[::4]
    lines = orders.loc[orders.index.repeat(4)].assign(item=[f"part {n * 7 % 90}" for n in range(4000)])
    columns = draft(lines.reset_index(drop=True), ids=["order_no"])
    assert (columns.document, columns.parties) == ("order_no", ("card", "merchant"))


def test_a_setting_overrides_the_draft_and_false_does_without():
    columns = draft(history(), parties="Merchant", amount=False)
    assert columns == FindingColumns(time="date", parties=("merchant",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"parties": ["crd"]}, 'Did you mean "card"'), ({"amount": "vat"}, 'Give it the role "number"')],
)
def test_a_column_that_will_not_do_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        draft(history(), **settings)


def test_the_amount_at_stake_is_the_billed_one_and_not_its_foreign_copy(shared_data):
    rows = read_file(shared_data / "cards/months/2017-11.xls", ReadOptions()).collect()[0]
    columns = draft(rows)
    assert (columns.amount, columns.parties) == ("BILLING GROSS AMT", ("CARD NUMBER", "MERCHANT NAME"))


def test_our_own_line_and_voucher_numbers_are_no_reference():
    ledger = with_invoices(history(), 0).rename(columns={"invoice": "theirs"})
    lines = ledger.groupby(ledger["date"].dt.month).cumcount().astype(str)
    ledger["source"] = lines + ledger["date"].dt.strftime("-%B_%Y")
    ledger["voucher"] = [f"V{5_100_000_000 + 900 * (row - (row % 50 == 1))}" for row in range(len(ledger))]
    assert draft(ledger, ids=["theirs", "source", "voucher"]).reference == "theirs"
    ours = ledger.drop(columns="theirs")
    assert draft(ours, ids=["source", "voucher"]).reference is None
    assert (
        draft(ours.rename(columns={"voucher": "invoice"}), ids=["source", "invoice"]).reference == "invoice"
    )


def test_a_real_ledgers_reference_is_told_by_its_cells(shared_data):
    rows = read_file(shared_data / "raw/gla_spending_2008-2013.csv", ReadOptions()).collect()[0]
    assert draft(rows).describe() == 'time = "Date", amount = "Amount", parties = ["Vendor"]'
    payables = pd.read_parquet(shared_data / "payables/history.parquet")[:40_000]
    assert draft(payables.rename(columns={"invoice": "x"}), ids="x").reference == "x"


@pytest.mark.parametrize("name", ["buyer_id", "x"])
def test_a_buyer_who_seldom_returns_is_a_party_and_no_reference(name):
    buyers = [f"B{n:07}" for n in np.random.default_rng(0).integers(0, 30_000, 4000)]
    rows = history()[["date", "merchant", "amount"]].assign(**{name: buyers})
    for ids in (), [name]:
        columns = draft(rows, ids)
        assert (set(columns.parties), columns.reference) == ({name, "merchant"}, None)


def test_a_claim_whose_steps_span_days_is_the_document_and_its_amount_counts_once():
    rows = steps().assign(amount=lambda rows: 10.25 + 3 * rows["x"])
    columns = draft(rows)
    assert (columns.document, columns.per_document) == ("x", True)
    assert not draft(rows.assign(amount=rows["amount"] + rows["step"])).per_document


def test_the_amount_is_the_value_of_the_row_and_not_its_unit_price():
    rows = history().rename(columns={"amount": "price"}).assign(x=np.arange(4000) % 4 * 100 + 100)
    assert draft(rows.assign(y=(rows["price"] * rows["x"]).round(2))).amount == "y"
    assert draft(rows).amount == "price"


@pytest.mark.parametrize(("blank", "sign"), [(np.nan, 1), (0.0, 1), (np.nan, -1)])
def test_debit_and_credit_are_one_signed_amount(blank, sign):
    rows = history()
    amounts, is_credit = rows.pop("amount").abs(), np.arange(4000) % 4 > 0
    rows = rows.assign(Cr=(sign * amounts).where(is_credit, blank), Dr=amounts.where(~is_credit, blank))
    columns = draft(rows)
    assert (columns.amount, columns.credit) == ("Dr", "Cr")
    signed = columns.amounts(Schema.draft(rows).apply(rows))
    np.testing.assert_array_equal(signed, np.where(is_credit, -amounts, amounts))
    assert draft(rows.rename(columns={"Cr": "card sales", "Dr": "cash sales"})).credit is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("business/stolen_cards/history", {"parties": ("CUSTOMER_ID", "TERMINAL_ID"), "document": None}),
        ("business/travel_claims/history", {"document": "case", "amount": "Amount", "per_document": True}),
        ("business/sap_orders", {"amount": "NETWR", "reference": None}),
        ("business/sap_receipts", {"amount": "DMBTR", "reference": None}),
        ("business/sap_inventory", {"amount": "DMBTR"}),
        ("journal/history", {"amount": "debit", "credit": "credit", "document": "entry"}),
    ],
)
def test_other_systems_tables(shared_data, name, expected):
    rows = pd.read_parquet(shared_data / f"{name}.parquet").drop(columns="is_anomaly", errors="ignore")
    assert draft(rows[: len(rows) // 2]).model_dump(include=set(expected)) == expected
