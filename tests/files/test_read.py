import gzip
import random

import pandas as pd
import pytest

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_frame
from tests.files.samples import CLEAN, NAMES, ROWS, workbook


def save(path):
    rows = pd.DataFrame(ROWS, columns=NAMES)
    if path.suffix == ".xlsx":
        workbook(path, rows=[NAMES, *ROWS])
    elif path.suffix == ".parquet":
        rows.set_axis([5, 3]).to_parquet(path)
    else:
        rows.to_json(path, orient="records", lines=path.suffix == ".jsonl", date_format="iso")
    return path


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl", ".json"])
def test_typed_cells_are_not_misread_under_the_tables_notation(tmp_path, suffix):
    (tmp_path / "a.csv").write_text(
        "day;code;shop_id;paid;price\n02/01/2026;00123;7;true;1,459\n01/02/2026 09:30;NA;8;false;12,125\n"
    )
    text = read_frame(tmp_path / "a.csv")
    schema = Schema.draft(text, decimal=",", date_format="%d/%m/%Y")
    rows = read_frame(save(tmp_path / f"a{suffix}"))
    assert list(rows) == NAMES
    assert schema.apply(rows).values.equals(schema.apply(text).values)
    assert schema.apply(rows).values["price"].tolist() == [1.459, 12.125]


@pytest.mark.parametrize("suffix", [".csv", ".xls", ".xlsx", ".parquet", ".jsonl", ".csv.gz", ".pdf"])
@pytest.mark.parametrize("data", [b"", b"\n \n", bytes(5000), random.Random(0).randbytes(5000)], ids=len)
def test_an_empty_or_corrupt_file_is_refused_by_name(tmp_path, suffix, data):
    (tmp_path / f"bad{suffix}").write_bytes(data)
    with pytest.raises(UserError, match=f"^Cannot read bad{suffix}: "):
        read_frame(tmp_path / f"bad{suffix}")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".json"])
def test_half_a_file_is_refused(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="corrupt or incomplete"):
        read_frame(path)


@pytest.mark.parametrize("name", ["r[1].csv", "ROWS.CSV", "export.xls", "données", "rows.csv.gz"])
def test_names_of_files(read, name):
    data = gzip.compress(CLEAN.encode()) if name.endswith(".gz") else CLEAN
    assert read(data, name)[0].equals(read(CLEAN)[0])


def test_read_frame_reports_rejects(tmp_path, caplog):
    (tmp_path / "rows.csv").write_text(CLEAN + "short\n")
    assert len(read_frame(tmp_path / "rows.csv")) == 3
    assert "line 5: it has 1 cell" in caplog.text
