import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, read_frame


def test_a_frame_has_its_aliases(tmp_path):
    (tmp_path / "a.csv").write_text("Directorates ,n\nA,1\n")
    options = ReadOptions(aliases={"directorates": "Directorate"})
    assert list(read_frame(tmp_path / "a.csv", options)) == ["Directorate", "n"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "n,sh\0op\n1,a\n"), ("a.jsonl", '{"n": 1, "\\u0000": 2}')]
)
def test_a_nul_in_a_header_is_refused(read, name, text):
    with pytest.raises(UserError, match="column B holds a NUL"):
        read(text, name)


def test_repeated_columns_must_agree(read):
    with pytest.raises(UserError, match=r'named "cur".*line 3'):
        read("cur,n,CUR \nGBP,1,GBP\nGBP,2,EUR\n")
