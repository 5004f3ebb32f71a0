from collections import Counter

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.hashes import BLANK, hashed
from anollm_pipeline.profile.usual import commonest_values, usual_amounts, usual_spellings


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 1, 7, 2**64 - 1]))))
def test_a_keys_commonest_value_is_the_one_that_counting_finds(pairs):
    expected = []
    for key in sorted({key for key, _ in pairs}):
        counts = Counter(value for each, value in pairs if each == key)
        value, count = counts.most_common(1)[0]  # of equals, the first
        expected.append((key, value, counts.total(), count))
    found = commonest_values(*np.array(pairs, np.uint64).reshape(-1, 2).T)
    assert list(zip(*(each.tolist() for each in found), strict=True)) == expected


def test_a_groups_usual_amount_passes_over_blanks():
    keys, amounts = np.array([2, 1, 1, 1, 2]), np.array([5, 10, np.nan, 20, np.nan])
    assert usual_amounts(keys, amounts).to_dict() == {"median": {1: 15, 2: 5}, "rows": {1: 2, 2: 1}}
    assert usual_amounts(keys, amounts, "lower")["median"].tolist() == [10, 5]


def test_a_label_is_spelled_as_it_was_most_often_typed():
    cells = pd.Series(["FUEL", "Fuel ", "Fuel ", "tea", None, "Fuel "], dtype="str")
    assert list(usual_spellings(cells).items()) == [("fuel", "Fuel"), ("tea", "tea")]


def test_findings_and_signals_know_a_label_by_the_same_hash():
    cells = pd.Series(["Fuel", " FUEL", "tea", None], dtype="str")
    keys = Cells(Typed(cells.to_frame("x"))).labels("x").keys
    assert hashed(cells).tolist() == [keys[0], keys[0], keys[2], BLANK]
