from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from anollm_pipeline.columns.schema import Schema, Typed, as_frame
from anollm_pipeline.errors import UserError

ROWS = pd.DataFrame(
    {
        "amount": [26.15, 1.234, None],
        "count": [1, 2, 30],
        "shop_id": [1, 20, 10**10],
        "paid": [True, False, True],
        "day": pd.to_datetime(["2026-01-02", "2026-02-01", None]),
        "Name": ["None", " Unknown ", None],
    }
)
SCHEMA = Schema.draft(ROWS, decimal=",", date_format="%m/%d/%Y")
OTHER_TYPES = [
    *[("amount", kind) for kind in ("float32", "Float64", "Float32", "category", object, "double[pyarrow]")],
    *[("count", kind) for kind in ("int32", "uint8", "Int64", "float32", "category", "str", "Sparse[int]")],
    *[("shop_id", kind) for kind in ("float64", "Int64", "category", "str", object)],
    *[("paid", kind) for kind in ("boolean", "category", object, "int8", "float64")],
    *[("day", kind) for kind in ("datetime64[ns]", "datetime64[s]", "str", object, "category")],
    *[("Name", kind) for kind in (object, "category", "string")],
]
OTHER_CELLS = [
    ("amount", [Decimal("26.150"), Decimal("1.234"), None]),
    ("amount", pd.array([Decimal("26.15"), Decimal("1.234"), None], pd.ArrowDtype(pa.decimal128(9, 3)))),
    ("amount", ["26,15", 1.234, ""]),
    ("shop_id", [Decimal("1.00"), 20.0, "10000000000"]),
    ("day", [date(2026, 1, 2), "02/01/2026", pd.NaT]),
    ("day", ROWS["day"].dt.tz_localize("Asia/Tokyo")),
    ("Name", ["None", " Unknown ", "  "]),
]


@pytest.mark.parametrize(
    ("name", "cells"), [(n, ROWS[n].astype(kind)) for n, kind in OTHER_TYPES] + OTHER_CELLS
)
def test_any_type_gives_the_same_values(name, cells):
    typed = SCHEMA.apply(ROWS.assign(**{name: cells}))
    pd.testing.assert_frame_equal(typed.values, SCHEMA.apply(ROWS).values, check_exact=True)
    assert not typed.unreadable


def test_types_and_missing_values():
    values = SCHEMA.apply(ROWS).values
    assert list(map(str, values.dtypes)) == ["float64", "float64", "str", "str", "datetime64[us]", "str"]
    assert values["Name"].fillna("gone").tolist() == ["None", " Unknown ", "gone"]
    assert SCHEMA.apply(ROWS[:0]).values.dtypes.equals(values.dtypes)
    assert [column.sql_type for column in SCHEMA.columns.values()][1:5] == [
        "DOUBLE",
        *["VARCHAR"] * 2,
        "TIMESTAMP",
    ]


def test_a_flag_learned_as_digits_reads_words():
    schema = Schema.draft(pd.DataFrame({"x": [0, 1, 1]}))
    assert schema.apply(pd.DataFrame({"x": ["TRUE", "false"]})).values["x"].tolist() == [1, 0]


def test_columns_are_found_in_any_order_case_and_spacing():
    shuffled = ROWS.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ").assign(extra=1)
    assert SCHEMA.apply(shuffled).values.equals(SCHEMA.apply(ROWS).values)


def test_a_missing_feature_is_named_and_a_missing_ignored_column_is_not_needed():
    with pytest.raises(UserError, match=r'"amount".*"amounts"'):
        SCHEMA.apply(ROWS.rename(columns={"amount": "amounts"}))
    assert "amount" not in Schema.draft(ROWS, {"AMOUNT": "ignore"}).apply(ROWS.drop(columns="amount")).values


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"amont": "number"}, 'Did you mean "amount"'),
        ({"amount": "money"}, "number, category"),
        (dict.fromkeys(ROWS, "ignore"), "no column to learn from"),
    ],
)
def test_mistaken_roles_are_refused(given, message):
    with pytest.raises(UserError, match=message):
        Schema.draft(ROWS, given)


def test_unreadable_cells_follow_their_rows():
    typed = SCHEMA.apply(ROWS.assign(amount=[np.inf, 2.0, -np.inf]))
    assert typed.take([2, 1, 2]).unreadable["amount"].to_dict() == {0: "-inf", 2: "-inf"}
    assert not typed.take(np.array([False, True, False])).unreadable
    assert len(typed.take([])) == 0


def test_a_schema_survives_json():
    assert Schema.model_validate_json(SCHEMA.model_dump_json()) == SCHEMA


def test_arrays_take_letters_or_the_models_names():
    assert list(as_frame(np.zeros((2, 3)))) == ["A", "B", "C"]
    assert list(as_frame(pd.DataFrame(np.zeros((2, 3)))[[2, 0, 1]])) == ["C", "A", "B"]
    assert SCHEMA.apply(as_frame(ROWS.to_numpy(), like=SCHEMA)).values.equals(SCHEMA.apply(ROWS).values)
    with pytest.raises(UserError, match="2 unnamed columns"):
        as_frame(np.zeros((1, 2)), like=SCHEMA)


def test_repeated_columns_of_a_frame_must_agree():
    assert list(as_frame(ROWS[["count", "count"]])) == ["count"]
    with pytest.raises(UserError, match='named "x"'):
        as_frame(pd.DataFrame([[1, 2]], columns=["x", "x"]))


def test_a_word_that_normal_rows_often_hold_for_a_number_is_missing_and_a_slip_is_not():
    training = pd.DataFrame({"age": [str(20 + n % 50) for n in range(200)] + ["Unknown"] * 20 + ["abc"]})
    typed = Schema.draft(training).apply(pd.DataFrame({"age": ["31", "UNKNOWN", "abc"]}))
    assert typed.values["age"].isna().tolist() == [False, True, True]
    assert typed.unreadable["age"].to_dict() == {2: "abc"}


def test_a_few_labels_that_start_with_a_number_are_a_category():
    cars = ["1 vehicle"] * 930 + ["2 vehicles"] * 45 + ["3 to 4"] * 25
    assert Schema.draft(pd.DataFrame({"number of cars": cars})).features == {"number of cars": "category"}


def test_an_id_column_is_kept_as_text_and_may_be_absent():
    rows = pd.DataFrame({"n": [7, 8, None], "code": ["a-1", " ", "a-3"], "amount": [1.5, 2.5, 3.5]})
    schema = Schema.draft(rows, {"n": "id", "code": "id"})
    assert schema.ids == ["n", "code"] and list(schema.features) == ["amount"]
    ids = schema.apply(rows).take([2, 1]).ids
    assert ids.fillna("gone").to_dict("list") == {"n": ["gone", "8"], "code": ["a-3", "gone"]}
    assert schema.apply(rows[["amount"]]).ids.shape == Typed(rows).ids.shape == (3, 0)


def test_the_sign_beside_a_number_is_kept_in_one_spelling():
    schema = Schema.draft(pd.DataFrame({"x": [1.5, 2.5]}))
    cells = ["1.50", "€2", "3 EUR", "(US$4.00)", "＄5", "6%", "7 kr.", "(8)", "€ abc", None]
    units = schema.apply(pd.DataFrame({"x": cells})).units
    assert units["x"].to_dict() == {1: "€", 2: "€", 3: "$", 4: "$", 5: "%", 6: "kr"}
    assert not schema.apply(pd.DataFrame({"x": ["1.50", "-2"]})).units


def test_sets_of_rows_join_as_if_they_had_been_typed_together():
    rows = pd.DataFrame({"n": ["a", "b", "c", "d"], "x": ["abc", "£1", "£2", "?"]})
    schema = Schema.draft(rows, {"n": "id", "x": "number"})
    whole = schema.apply(rows)
    joined = Typed.concat([whole.take([0, 1]), whole.take([]), schema.apply(rows[["x"]][2:])])
    assert joined.values.equals(whole.values)
    assert joined.unreadable["x"].to_dict() == {0: "abc", 3: "?"}
    assert joined.units["x"].to_dict() == {1: "£", 2: "£"}
    assert joined.ids["n"].fillna("gone").tolist() == ["a", "b", "gone", "gone"]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_a_sparse_matrix_is_made_dense_or_refused(kind):
    assert as_frame(kind(np.eye(3))).equals(as_frame(np.eye(3)))
    with pytest.raises(UserError, match="too large to make dense"):
        as_frame(kind((100_000, 100_000)))


def test_a_stored_schema_with_a_zone_still_loads():
    schema = Schema.model_validate({"columns": {"at": {"role": "time", "zone": "Europe/Berlin"}}})
    assert schema.apply(pd.DataFrame({"at": ["2026-06-01T09:00+02:00"]})).values["at"][0].hour == 9
