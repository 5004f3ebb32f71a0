from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anollm_pipeline.files import read_frame


def test_parquet_types(tmp_path):
    cells = {
        "id": pa.array([1234567890123456789, None]),
        "money": pa.array([Decimal("10.50"), Decimal("100.00")]),
        "small": pa.array([0.1, float("nan")], pa.float32()),
        "day": pa.array([date(2026, 1, 2), None]),
        "at": pa.array([0, 1500], pa.timestamp("ms", "Europe/Paris")),
        "kind": pa.array(["a", ""]).dictionary_encode(),
        "tags": pa.array([["é"], None]),
        "nothing": pa.nulls(2),
    }
    pq.write_table(pa.table(cells), tmp_path / "a.parquet")
    assert read_frame(tmp_path / "a.parquet").fillna("-").to_numpy().tolist() == [
        ["1234567890123456789", "10.5", "0.1", "2026-01-02", "1970-01-01 01:00:00+01:00", "a", '["é"]', "-"],
        ["-", "100", "-", "-", "1970-01-01 01:00:01.500000+01:00", "-", "-", "-"],
    ]


@pytest.mark.parametrize("encoding", [None, "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_is_read_in_any_encoding_and_nesting(tmp_path, encoding):
    cells = {
        "text": pa.array(["a", None]),
        "json": pa.array(["1", None], pa.json_()),
        "map": pa.array([[("a", "b")], None], pa.map_(pa.string(), pa.string())),
        "pairs": pa.array([[{"a": "b", "n": 1}], None]),
        "fixed": pa.array([["a"], ["b"]], pa.list_(pa.string(), 1)),
    }
    options = {"use_dictionary": False, "column_encoding": {"text": encoding}} if encoding else {}
    pq.write_table(pa.table(cells), tmp_path / "a.parquet", **options)
    assert read_frame(tmp_path / "a.parquet").fillna("-").to_numpy().tolist() == [
        ["a", "1", '[["a", "b"]]', '[{"a": "b", "n": 1}]', '["a"]'],
        ["-", "-", "-", "-", '["b"]'],
    ]


def test_the_last_day_of_the_calendar_as_spark_writes_it(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_frame(tmp_path / "a.parquet")["until"].tolist() == ["9999-12-31"]


def test_a_pandas_index_of_consecutive_ids_and_a_period(tmp_path):
    rows = pd.DataFrame({"month": pd.Period("2026-01")}, pd.RangeIndex(500, 120_500, name="id"))
    rows.to_parquet(tmp_path / "a.parquet")
    assert read_frame(tmp_path / "a.parquet").equals(rows.reset_index().astype("str"))
