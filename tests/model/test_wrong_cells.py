import numpy as np
import pandas as pd
import pytest

from tests.model.expenses import NORMAL, fuel, quick


def test_ever_larger_amounts_never_score_lower(model):
    amounts = NORMAL["amount"].max() * np.array([10, 1e3, 1e12, 1e300])
    scores = model.decision_function(fuel(4, amount=amounts))
    assert np.isfinite(scores).all() and (np.diff(scores) >= 0).all()
    assert model.predict(fuel(4, amount=amounts)).all()


def test_a_change_in_a_constant_column_is_flagged(model):
    assert model.predict(fuel(3, currency=["GBP", "USD", None])).tolist() == [0, 1, 1]
    assert model.reasons(fuel(currency="USD"))[0] == 'currency is "USD" (expected "GBP")'
    numbers = quick(NORMAL[:400].assign(rate=0.2, spare=np.nan))
    rows = fuel(4, rate=[0.2, 0.21, np.nan, 0.2], spare=[np.nan, np.nan, np.nan, 1])
    assert numbers.predict(rows).tolist() == [0, 1, 1, 1]
    assert numbers.reasons(rows)[1].startswith("rate is 0.21 (expected 0.20)")


@pytest.mark.parametrize("cell", ["abc", "inf", np.inf])
def test_a_cell_that_is_no_number_is_flagged_and_quoted(model, cell):
    rows = fuel(2, amount=pd.Series([50.0, cell], dtype=object))
    assert model.predict(rows).tolist() == [0, 1]
    assert model.reasons(rows)[1].startswith(f'amount is "{cell}" (expected a number)')


def test_a_gap_with_no_start_is_blamed_on_the_start():
    rows = NORMAL[:400][["spent_at"]].assign(paid_at=lambda rows: rows["spent_at"] + pd.Timedelta(days=7))
    assert quick(rows).reasons(rows[:1].assign(spent_at=pd.NaT))[0].count("is missing") == 1
