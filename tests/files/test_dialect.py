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


@pytest.mark.parametrize(
    ("header", "row", "last"),
    [
        ("id,dept,Debit|Credit", "1,Sales,12.5", "Debit|Credit"),
        ("id,dept,Debit|Credit", "1,Sales,12|0", "Debit|Credit"),
        ('id,dept,"Amount; net"', "1,Sales,12.5", "Amount; net"),
        ("id,dept,Amount; net", "1,Sales,12.5", "Amount; net"),
        ("id;Name, Vorname;Betrag, netto", "1;Roth, Eva;12,5", "Betrag, netto"),
    ],
)
@pytest.mark.parametrize("count", [0, 1, 30])
def test_a_mark_inside_a_name_is_no_separator(read, header, row, last, count):
    rows, _, rejects = read(f"{header}\n" + f"{row}\n" * count)
    assert (rows.shape, rows.columns[-1], rejects) == ((count, 3), last, [])


def test_the_separator_setting_holds(read):
    assert list(read("a,b~c\n1,2~3\n", separator="~")[0]) == ["a,b", "c"]
    assert list(read("a,b\tc\n1,2\t3\n", separator="tab")[0]) == ["a,b", "c"]
    assert list(read("a,b\n1,2\n", separator=";")[0]) == ["a,b"]
