import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.detectors.vector.vectors import Vectoriser
from anollm_pipeline.settings import ModelSettings


def vectors(train, test, roles, **settings):
    """The test rows' vectors, by a vectoriser that has been through its stored form."""
    train, test = pd.DataFrame(train), pd.DataFrame(test)
    schema = Schema.draft(train, roles)
    fitted = Vectoriser.fit(schema.apply(train).values, schema.features, ModelSettings(**settings))
    return Vectoriser.model_validate_json(fitted.model_dump_json()).transform(schema.apply(test).values)


def test_numbers_are_scaled_by_the_training_rows_alone():
    assert vectors({"x": [8, 12]}, {"x": [10, 30]}, {"x": "number"}).tolist() == [[0], [10]]


def test_signed_log():
    found = vectors({"x": [-9, 9]}, {"x": [-999, 99]}, {"x": "number"}, signed_log=True)
    assert found[:, 0] == pytest.approx([-3, 2])


def test_rare_and_new_categories_share_a_slot_and_case_does_not_count():
    train = {"c": ["Fuel"] * 100 + ["Hotel"] * 100 + ["Boat"]}
    found = vectors(train, {"c": [" FUEL", "hotel", "Boat", "Kite"]}, {"c": "category"})
    assert found.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_a_blank_has_its_own_slot_if_training_saw_one():
    assert vectors({"x": [8, 12, None]}, {"x": [10, None]}, {"x": "number"}).tolist() == [[0, 0], [0, 1]]
    assert vectors({"x": [8, 12]}, {"x": [None]}, {"x": "number"}).tolist() == [[0]]


def test_times_give_calendar_parts_and_gaps_but_not_the_date():
    def trips(starts, hours):
        starts = pd.to_datetime(starts)
        return {"start": starts, "end": starts + pd.to_timedelta(hours, "h")}

    train = trips(["2024-01-01 07:00", "2024-01-02 13:00"], [1, 2])
    test = trips(
        ["2024-01-01 07:00", "2029-01-01 07:00", "2024-01-02 07:00", "2024-01-01 07:00"], [1, 1, 1, 3]
    )
    monday, years_later, tuesday, longer = vectors(train, test, {"start": "time", "end": "time"})
    assert np.array_equal(monday, years_later)
    assert not np.array_equal(monday, tuesday)
    assert np.flatnonzero(monday != longer).tolist() == [len(monday) - 1]


@pytest.mark.parametrize(
    "texts",
    [
        ["taxi to the airport", "lunch with a client", "airport taxi"],
        ["去机场的出租车", "客户午餐", "机场出租车"],
    ],
)
def test_tfidf_brings_texts_with_the_same_words_together(texts):
    taxi, lunch, new = vectors({"t": texts[:2]}, {"t": texts}, {"t": "text"}, vectors="tfidf")
    assert np.linalg.norm(new) == pytest.approx(1)
    assert new @ taxi > 0.5 > new @ lunch


def test_a_sentence_model_by_name_never_embeds_a_blank(tiny_base_model):
    train, test = {"t": ["taxi home", "lunch", None]}, {"t": ["taxi home", None, "taxi home"]}
    first, blank, again = vectors(train, test, {"t": "text"}, text_model=str(tiny_base_model))
    assert np.linalg.norm(first) == pytest.approx(1)
    assert np.array_equal(first, again)
    assert blank.tolist() == [0] * (len(blank) - 1) + [1]


ROWS = st.lists(
    st.tuples(
        st.none() | st.floats(allow_nan=False, allow_infinity=False),
        st.none() | st.text(max_size=3),
        st.none() | st.text(max_size=12),
    ),
    min_size=1,
    max_size=6,
).map(lambda rows: pd.DataFrame(rows, columns=["n", "c", "t"]))


@hypothesis_settings(max_examples=30, derandomize=True, deadline=None)
@given(ROWS, ROWS)
def test_a_vector_is_finite_and_depends_on_its_row_alone(train, test):
    roles = {"n": "number", "c": "category", "t": "text"}
    together = vectors(train, test, roles, vectors="tfidf")
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(vectors(train, test[-1:], roles, vectors="tfidf"), together[-1:])
