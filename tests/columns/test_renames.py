import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.renames import renames
from anollm_pipeline.files import read_frame

ROLES = {"merchant": "category", "amount": "number", "day": "time"}


def month(seed, rows=300):
    random = np.random.default_rng(seed)
    amounts = random.lognormal(4, 1, rows)
    return pd.DataFrame(
        {
            "merchant": [f"Shop {name}" for name in random.zipf(1.5, rows)],
            "holder": random.choice(["Ana Ruiz", "Ben Cole"], rows),
            "amount": amounts.round(2),
            "tax": (amounts / 6 * (random.random(rows) < 0.3)).round(2),
            "day": [f"2026-0{seed}-{day:02}" for day in random.integers(1, 28, rows)],
        }
    ).astype(str)


def test_each_renamed_column_is_told_by_its_cells_whatever_its_name():
    new = month(2).set_axis(["amt", "merchant name", "x", "amount due", "y"], axis=1)
    assert renames(month(1)[list(ROLES)], ROLES, new) == {"merchant": "amt", "amount": "x", "day": "y"}


@pytest.mark.parametrize("column", ROLES)
def test_a_column_that_is_gone_gets_no_advice(column):
    assert renames(month(1)[[column]], ROLES, month(2).drop(columns=column)) == {}


def test_two_columns_that_fit_alike_get_no_advice():
    new = month(2)[["amount"]].assign(billed=lambda rows: rows["amount"])
    assert renames(month(1)[["amount"]], ROLES, new) == {}


def test_real_merchants_are_not_taken_for_the_tax(shared_data):
    july, november = (read_frame(shared_data / "cards" / "months" / f"2017-{m}.xls") for m in ("07", "11"))
    november = november.rename(columns={"MERCHANT NAME": "SUPPLIER"})
    known, roles = july[["MERCHANT NAME"]], {"MERCHANT NAME": "category"}
    assert renames(known, roles, november) == {"MERCHANT NAME": "SUPPLIER"}
    assert renames(known, roles, november.drop(columns="SUPPLIER")) == {}
