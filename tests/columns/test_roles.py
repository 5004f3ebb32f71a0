import uuid

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema, as_frame
from anollm_pipeline.files import read_frame

N = 400
random = np.random.default_rng(0)
events = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(random.integers(0, 10**7, N)), unit="s")
nights = pd.Timestamp("2026-01-01 02:00:13") + pd.to_timedelta(np.arange(N) // 50, unit="D")
PHRASE = "paid for the team lunch with client train ticket hotel after late meeting in town"
words = np.array(PHRASE.split())


def some(*values):
    return random.choice(values, N)


def sentences(length):
    return [" ".join(random.choice(words, length)) for _ in range(N)]


CASES = [
    ("row", np.arange(N), "id"),
    ("policy", random.permutation(2 * N)[:N] + 5000, "id"),
    ("token", [str(uuid.UUID(bytes=random.bytes(16))) for _ in range(N)], "id"),
    ("paper", [f"INV-{n:06}" for n in random.integers(0, 10**6, N)], "id"),
    ("tweet", random.integers(10**18, 9 * 10**18, N), "id"),
    ("order_id", np.arange(N) // 3, "id"),
    ("contact", [f"user{n * 7}@example.com" for n in range(N)], "id"),
    ("batch_id", np.arange(N) // 100, "ignore"),
    ("_loaded_at", events, "ignore"),
    ("stamp", nights, "ignore"),
    ("stamp", [pd.Timestamp("2026-01-01 02:00:13.5")] * N, "ignore"),
    ("invoice", random.integers(10**6, 10**7, N), "id"),
    ("device", ["".join(random.choice(list("ABCDEFGH"), 12)) for _ in range(N)], "id"),
    ("period", events.strftime("%Y-%m"), "ignore"),
    ("origin", nights.strftime("export_%Y%m%d.csv"), "ignore"),
    ("x", [f"{n / 10} kg" for n in range(N)], "number"),
    ("amount", [f"RM{n}.50" for n in range(N)], "number"),
    ("seat", [f"{n % 30}B" for n in range(N)], "category"),
    ("sales order", [f"SO-{n}" for n in range(N)], "id"),
    ("sales rep", [f"R{n % 30}" for n in range(N)], "category"),
    ("uv index", some(1, 2, 3), "number"),
    ("visits per user", some(1, 2, 3), "number"),
    ("created", events, "time"),
    ("day", events.normalize(), "time"),
    ("every_hour", pd.date_range("2026-01-01", periods=N, freq="h"), "time"),
    ("posted", events.strftime("%Y%m%d").astype(int), "time"),
    ("event_time", events.as_unit("s").astype("int64"), "time"),
    ("Invoice date", random.integers(45000, 45400, N), "time"),
    ("posted_on", random.integers(45000, 45400, N), "time"),
    ("sales per day", random.integers(45000, 45400, N), "number"),
    ("response time", random.integers(45000, 45400, N), "number"),
    ("amount", np.arange(N), "number"),
    ("x", np.sort(random.normal(size=N)), "number"),
    ("x", np.sort(random.choice(10**6, N, replace=False)), "number"),
    ("rating", some(1, 2, 3, 4, 5), "number"),
    ("paid", some(10, 20, 30), "number"),
    ("number of items", some(1, 2, 3), "number"),
    ("x", [*random.integers(0, 500, N - 4), "abc", "abc", "?", "inf"], "number"),
    ("x", [7] * N, "number"),
    ("x", ["GBP"] * N, "category"),
    ("x", [None] * N, "category"),
    ("x", some(True, False), "category"),
    ("x", some("00123", "00456", "10789"), "category"),
    ("x", some(1234567890123456789, 1234567890123456788), "category"),
    ("x", some("1E5", "2E3", "7E1"), "category"),
    ("x", some("1", "2", "3", "A", "B"), "category"),
    ("x", some("1.2.10", "1.3.11", "2.0.12"), "category"),
    ("country", some("NA", "DE", "FR"), "category"),
    *[(name, some(1, 2, 264), "category") for name in ("VendorID", "zip", "payment_type", "storeid")],
    ("supplier", [f"{text.title()} Ltd" for text in sentences(3)], "category"),
    ("account description", some(*sentences(3)[:30]), "category"),
    ("memo", some(*sentences(3)[:100]), "text"),
    ("x", sentences(9), "text"),
    (
        "x",
        ["".join(random.choice(list("今天我们和客户在城里吃了午饭然后坐车回家"), 20)) for _ in range(N)],
        "text",
    ),
]


@pytest.mark.parametrize(
    ("name", "cells", "role"), CASES, ids=[f"{i}-{case[0]}" for i, case in enumerate(CASES)]
)
def test_a_role_is_the_same_from_typed_cells_and_from_text(name, cells, role):
    rows = pd.DataFrame({"other": 1.5, name: cells})
    for form in (rows, rows.astype("str")):
        column = Schema.draft(form).columns[name]
        assert column.role == role, column.why


def roles_of(rows):
    return {name: column.role for name, column in Schema.draft(as_frame(rows)).columns.items()}


def named(roles, role):
    return {name for name in roles if roles[name] == role}


def test_the_letters_of_an_array_are_no_hints():
    assert set(roles_of(random.integers(0, 9, (30, 240))).values()) == {"number"}


def test_real_exports(shared_data):
    taxi = roles_of(read_frame(shared_data / "raw/nyc_taxi_2019-03.csv"))
    assert {"VendorID", "RatecodeID", "PULocationID", "payment_type"} <= named(taxi, "category")
    assert {"passenger_count", "fare_amount", "mta_tax"} <= named(taxi, "number")
    assert len(named(taxi, "time")) == 2 and not named(taxi, "ignore") | named(taxi, "id")

    spending = roles_of(read_frame(shared_data / "raw/gla_spending_2008-2013.csv"))
    assert named(spending, "id") == {"ID", "DocNo", "Source"}
    assert named(spending, "category") == {"VendorID", "Vendor", "AccountCode", "AccountDescription"}

    cards = roles_of(read_frame(shared_data / "cards/months/2017-08.xls"))
    assert named(cards, "number") == {"ORIGINAL GROSS AMT", "BILLING GROSS AMT"}
    assert named(cards, "time") == {"TRANS DATE"} and len(named(cards, "category")) == 11


def test_a_running_id_is_found_in_a_shuffled_half(shared_data):
    claims = pd.read_parquet(shared_data / "mixed/vehicle_insurance.parquet").sample(frac=0.5, random_state=0)
    assert named(roles_of(claims), "id") == {"policy number"}


def test_no_measure_is_ignored_and_every_corpus_is_text(shared_data):
    for path in sorted((shared_data / "odds").glob("*.parquet")):
        assert not {"id", "ignore"} & set(roles_of(pd.read_parquet(path).head(1000)).values()), path.name
    for path in sorted((shared_data / "text").glob("*.parquet")):
        assert roles_of(pd.read_parquet(path).head(200))["text"] == "text", path.name
