import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.model.sentences import lines
from anollm_pipeline.profile.bins import Binner
from anollm_pipeline.profile.number_bins import NumberBins
from anollm_pipeline.settings import ModelSettings
from tests.model.expenses import expenses, fuel

numbers = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30).map(np.array)


def test_one_mistyped_amount_does_not_flatten_the_rest():
    for count in (25, 1000):
        amounts = np.append(np.linspace(5, 5000, count), 50_000_000)
        low, high = NumberBins.fit(amounts, "standard", robust=True).label(np.array([5.0, 5000.0]))
        assert float(high) - float(low) > 1


def test_zero_has_one_bin():
    bins = NumberBins.fit(np.array([-1.0, 1.0]), "standard", robust=False)
    assert list(bins.label(np.array([-0.01, 0.0, 0.01]))) == ["0.0"] * 3


@settings(derandomize=True, deadline=None)
@given(numbers, numbers, st.booleans())
def test_bins_are_finite_keep_the_order_and_survive_storage(training, values, robust):
    bins = NumberBins.fit(training, "standard", robust)
    stored = NumberBins.model_validate_json(bins.model_dump_json())
    labels = list(stored.label(np.sort(values)))
    assert labels == list(bins.label(np.sort(values)))
    assert np.isfinite(np.array(labels, dtype=float)).all()
    assert (np.diff(np.array(labels, dtype=float)) >= 0).all()


def test_a_row_reads_as_a_sentence():
    training = expenses(500).assign(amount=np.tile([40.0, 60.0], 250), items=np.tile([2, 4], 250))
    schema = Schema.draft(training)
    binner = Binner.fit(schema.apply(training), schema.features, ModelSettings())
    assert lines(binner.transform(schema.apply(fuel(amount=63.0, merchant=None)))).tolist() == [
        "kind is fuel, merchant is Unknown, amount is 1.3, items is 0.0, currency is gbp, "
        "spent_at (weekday) is Wednesday, spent_at (time of day) is 09:00-11:59"
    ]


@pytest.mark.parametrize("every", ["h", "MS"])
def test_a_few_days_or_one_a_month_say_nothing_about_weekdays(every):
    training = pd.DataFrame({"at": pd.date_range("2026-01-05", periods=48, freq=every)})
    schema = Schema.draft(training, {"at": "time"})
    binner = Binner.fit(schema.apply(training), schema.features, ModelSettings())
    assert [field.kind for field in binner.fields] == ["part_of_day"]
