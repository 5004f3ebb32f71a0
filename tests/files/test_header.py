import pytest

from anollm_pipeline.errors import UserError
from tests.files.samples import BODY, CLEAN, HEADER


@pytest.mark.parametrize(
    ("text", "names", "count"),
    [
        ("amount\n12,5\n13,25\n7,5\n", ["amount"], 3),
        ('text\nWell, yes\nNo\n"One, two"\nFine, thanks, you\n', ["text"], 4),
        ("name,tags\nAda,a;b;c\nBo,d;e;f\n", ["name", "tags"], 2),
        ("shop,2025,2026\nShell,1.5,2.5\nEsso,3,4\n", ["shop", "2025", "2026"], 2),
        ("0,1,2\n1.5,2.5,3.5\n4,5,6\n", ["0", "1", "2"], 2),
        (",shop,amount\n0,Shell,1.5\n1,Esso,2.5\n", ["column A", "shop", "amount"], 2),
        (",name,city\na,Ada,Leeds\nb,Bo,York\nc,Cy,Hull\n", ["column A", "name", "city"], 3),
        ("Staff\ncode,,city\na,Ada,Leeds\nb,Bo,York\nc,Cy,Hull\n", ["code", "column B", "city"], 3),
        ("Report\nshop,city\nShell,Leeds\nEsso,York\n", ["shop", "city"], 2),
        ("shop,amount\nShell,abc\nEsso,2\nEsso,3\n", ["shop", "amount"], 3),
        (HEADER, ["day", "shop", "country", "amount"], 0),
    ],
)
def test_headers(read, text, names, count):
    rows, _, rejects = read(text)
    assert (list(rows), len(rows), rejects) == (names, count, [])


def test_a_file_without_a_header_is_refused_until_that_is_set(read):
    with pytest.raises(UserError, match=r"rows\.csv: line 1 .*header_row"):
        read(BODY)
    assert read(BODY, header_row=0)[0].shape == (3, 4)
    assert read("a,b,c,d\n" + CLEAN, header_row=2)[1] == [3, 4, 5]
    with pytest.raises(UserError, match="header_row is 9"):
        read(CLEAN, header_row=9)


def test_a_first_row_with_a_month_name_and_a_currency_is_no_header(read):
    with pytest.raises(UserError, match="header_row"):
        read("".join(f"0{n}-Jan-2026,Shell,{n}.50 EUR\n" for n in range(1, 6)))


@pytest.mark.parametrize(
    "text",
    [
        "item,weight,price\n,kg,GBP\n" + "tea,1,2.5\n" * 5,
        "item,qty,price\n,-,$\n" + "tea,1,2.5\n" * 5,
        "item,shop,weight\n,,kg\n" + "tea,Deli,2.5\n" * 5,
        "item,weight\nname,(kg)\n" + "tea,2.5\n" * 5,
    ],
)
def test_a_line_of_units_is_rejected(read, text):
    _, lines, [reject] = read(text)
    assert reject.line == 2 and lines == [3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "first", ["rice,NULL,NULL", "rice,NA,NA", "tea,abc,abc", "rice,12 EUR,2 EUR", "rice,abc,"]
)
def test_a_first_row_without_plain_numbers_is_a_row(read, first):
    rows, _, rejects = read(f"item,net,tax\n{first}\n" + "tea,1,2.5\n" * 5)
    assert (len(rows), rejects) == (6, [])
