import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema


@pytest.mark.parametrize(
    ("even", "odd", "signs"),
    [("{}.50 Cr", "{}.50 Dr", [1, -1]), ("{},50 H", "{},50 S", [1, -1]), ("{}.50", "{}.50CR", [1, -1])],
)
def test_a_side_of_the_ledger_is_a_sign(even, odd, signs):
    rows = pd.DataFrame({"x": [(odd if n % 2 else even).format(n) for n in range(40)]})
    assert (
        Schema.draft(rows).apply(rows).values["x"].tolist() == ((np.arange(40) + 0.5) * (signs * 20)).tolist()
    )


def test_degrees_are_no_credits():
    rows = pd.DataFrame({"x": [f"{n}.50 C" for n in range(40)]})
    assert Schema.draft(rows).columns["x"].unit == "C"


def test_a_side_that_training_never_showed_is_reported():
    typed = Schema.draft(pd.DataFrame({"x": [1.5]})).apply(pd.DataFrame({"x": ["2.50 CR"]}))
    assert typed.unreadable["x"].tolist() == ["2.50 CR"]
