import csv
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_frame, write_file

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "=\n1"]
HARMLESS = ["-12.50", "-1.234,50", "+4", "-", "<b>", 'a "b", c\nd', "00123"]
ROWS = pd.DataFrame({"=name": FORMULAS + HARMLESS, "score": -1.5})


def test_formulas_stay_text_in_csv_and_negative_numbers_stay_numbers(tmp_path):
    write_file(ROWS, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "score"]
    assert rows == [[cell, "-1.5"] for cell in [f"'{formula}" for formula in FORMULAS] + HARMLESS]


def test_parquet_keeps_every_cell(tmp_path):
    write_file(ROWS, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").equals(ROWS)
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]


@pytest.mark.parametrize("name", ["out.xls", "nowhere/out.csv"])
def test_a_bad_destination_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="Cannot write"):
        write_file(ROWS, tmp_path / name)


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = [*FORMULAS, *HARMLESS, "{=1+1}", "https://example.com", "<r><t>a</t></r>", "1E5", "TRUE"]
    write_file(pd.DataFrame({"=name": texts, "score": -1.5}), tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (text, "s", None) for text in ["=name", *texts]
    ]
    assert read_frame(tmp_path / "out.xlsx")["=name"].tolist() == texts


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        (pa.array([12.5, float("inf"), float("nan"), None]), [12.5, "inf", "NaN", None]),
        (pa.array([26.15], pa.float32()), [26.15]),
        (pa.array([10**15 - 1, 4111111111111111]), [10**15 - 1, "4111111111111111"]),
        (pa.array([Decimal("0.10"), Decimal("1234567890.1234567")]), [0.1, "1234567890.1234567"]),
        (pa.array([date(2026, 1, 31), date(1, 1, 1)]), [datetime(2026, 1, 31), "0001-01-01"]),
        (pa.array([datetime(2026, 1, 31, 9, 30)], pa.timestamp("ns")), [datetime(2026, 1, 31, 9, 30)]),
        (pa.array([datetime(2026, 1, 31, 9, tzinfo=UTC)]), ["2026-01-31 09:00:00+00:00"]),
        (pa.array([True]), [True]),
        (pa.array([[1, 2]]), ["[1, 2]"]),
    ],
)
def test_a_value_that_excel_would_change_is_written_as_text(tmp_path, cells, stored):
    write_file(pa.table({"value": cells, "other": [1] * len(cells)}), tmp_path / "out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]] == stored


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (pa.table({"a": pa.nulls(2**20)}), "1,048,575 rows"),
        (pa.table({f"c{i}": pa.nulls(0) for i in range(16_385)}), "16,384 columns"),
        (pa.table({"memo": ["short", "😀" * 20_000]}), 'row 2 has more in "memo"'),
    ],
)
def test_what_excel_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, rows, said):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(UserError, match=said):
        write_file(rows, tmp_path / "out.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
