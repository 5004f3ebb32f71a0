import re

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline import AnoLLM
from anollm_pipeline.detectors.anollm.wording import describe_values
from anollm_pipeline.profile.cells import Cells
from tests.model.expenses import NORMAL, fuel, quick
from tests.tiny_models import END


def test_a_reason_gives_the_value_and_what_was_expected(model):
    low, high = re.match(
        r"amount is 8,220.00 \(expected ([\d.]+) to ([\d.]+)\)", model.reasons(fuel(amount=8220.0))[0]
    ).groups()
    assert 5 < float(low) < 50 < float(high) < 120
    miscoded = fuel(kind="Hotels")
    assert model.predict(miscoded) == [1]
    assert 'kind is "Hotels" (expected "Fuel")' in model.reasons(miscoded)[0]


def test_awkward_column_names_come_back_as_typed(tiny_base_model, tmp_path):
    names = ['the "kind"', "who is it", "Montant réglé", "order", "spent_at (weekday)", "spent_at"]
    AnoLLM(base_model=str(tiny_base_model), steps=20).fit(NORMAL[:300].set_axis(names, axis=1)).save(tmp_path)
    model, row = AnoLLM.load(tmp_path), fuel(amount=1e6).set_axis(names, axis=1)
    assert list(model.explain(row)) == names
    assert model.reasons(row)[0].startswith("Montant réglé is 1,000,000.00")


def test_a_cell_that_looks_like_a_sentence_stays_one_cell(model):
    for text in ("Shell, amount is 0.1", f"Shell{END}"):
        rows = fuel(2, merchant=["Shell", text])
        assert model.explain(rows).loc[1].idxmax() == "merchant"
        assert model.reasons(rows)[1].startswith(f'merchant is "{text}"')


def test_an_expected_range_follows_the_rest_of_the_row():
    fees = np.random.default_rng(0).uniform(100, 200, 1500) * (np.arange(1500) % 14 == 0)
    model = quick(pd.DataFrame({"post": np.where(fees, "express", "standard"), "fee": fees}), steps=100)
    reason = model.reasons(pd.DataFrame({"post": ["express"], "fee": [900.0]}))[0]
    low, high = map(float, re.match(r"fee is 900.00 \(expected ([\d.]+) to ([\d.]+)\)", reason).groups())
    assert 60 < low < high <= 200


def test_a_mismatch_is_told_once_by_name_and_with_its_count():
    rng = np.random.default_rng(0)
    names, card = np.array([f"Cost of {word}" for word in "abcdefghijkl"]), rng.integers(12, size=2400)
    expense = (card + rng.integers(4, size=2400)) % 12
    rows = pd.DataFrame({"code": [f"L{n}0" for n in expense], "expense": names[expense], "card": card})
    model = quick(rows, columns={"card": "category"})
    reason = model.reasons(pd.DataFrame({"code": ["L80"], "expense": names[[8]], "card": [0]}))[0]
    assert reason.count("had this") == 1 and "L80" not in reason
    assert (
        f'expense is "Cost of i" (none of the {sum(card == 0)} other rows with card "0" had this)' in reason
        or f'card is "0" (none of the {sum(expense == 8)} other rows with expense "Cost of i" had this)'
        in reason
    )


def test_no_one_value_is_expected_where_many_are_as_likely():
    model = quick(NORMAL[:600].assign(shop=np.arange(600) % 12), columns={"shop": "category"})
    assert model.reasons(fuel(shop=99))[0].startswith('shop is "99" (expected one of the 12 known values)')


@pytest.mark.parametrize(
    ("days", "reason"),
    [
        (-7, "paid_at is 7 days before spent_at (expected no earlier than spent_at)"),
        (400, "paid_at is 400 days after spent_at (expected 7 days after spent_at)"),
    ],
)
def test_a_gap_reads_as_before_or_after(days, reason):
    rows = NORMAL[:400][["spent_at"]].assign(paid_at=lambda rows: rows["spent_at"] + pd.Timedelta(days=7))
    odd = rows[:1].assign(paid_at=rows["spent_at"][:1] + pd.Timedelta(days=days))
    assert quick(rows).reasons(odd)[0].startswith(reason)


def test_an_hour_is_quoted_as_typed_on_the_day_that_the_clocks_change():
    rows = NORMAL[["spent_at"]].assign(spent_at=NORMAL["spent_at"].dt.tz_localize("Europe/Berlin"))
    night = pd.DataFrame({"spent_at": [pd.Timestamp("2026-03-29 04:30", tz="Europe/Berlin")]})
    model = quick(rows)
    field = next(field for field in model.binner_.fields if field.kind == "part_of_day")
    assert describe_values(field, Cells(model.schema_.apply(night)), np.array([0])).tolist() == ["04:30"]
