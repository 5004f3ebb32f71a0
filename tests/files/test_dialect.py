import pytest

from anollm_pipeline.errors import UserError


@pytest.mark.parametrize("line", ['"{},{},{}"\n', "{}~{}~{}\n", "{}   {} {}\n"])
def test_a_table_packed_into_one_column_is_refused(read, line):
    text = line.format("shop", "city", "amount") + line.format("Shell", "York", 1.5) * 5
    with pytest.raises(UserError, match="each line is one cell, though it seems to hold 3"):
        read(text)
    assert read(text, header_row=1)[0].shape == (5, 1)


@pytest.mark.parametrize("text", ["net weight\n" + "12 kg\n" * 5, "the full name\n" + "Ada B King\n" * 5])
def test_one_column_may_hold_spaces(read, text):
    assert read(text)[0].shape == (5, 1)
