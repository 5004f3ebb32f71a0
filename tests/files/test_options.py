import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, is_junk


def test_junk_names():
    assert all(
        map(is_junk, ["~$book.xlsx", "in/.DS_Store", "Thumbs.db", "a.csv.crdownload", "a.csv.part", "a.csv~"])
    )
    assert not any(map(is_junk, ["book.xlsx", ".hidden/a.csv", "part-0001.parquet", "_2026.csv"]))


@pytest.mark.parametrize(
    "given", [{"date_format": "dd/mm/yyyy"}, {"encoding": "klingon"}, {"decimal": ";"}, {"separator": "::"}]
)
def test_mistaken_settings_are_named(given):
    with pytest.raises(UserError, match=f"^{next(iter(given))}: "):
        ReadOptions.parse(given)
