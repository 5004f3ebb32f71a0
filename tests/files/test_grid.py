import pytest

from tests.files.samples import BODY, CLEAN, HEADER


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("2026-01-08,Shell", "2 cells where the header has 4"),
        ("2026-01-08,Shell, Ltd,FR,", "5 cells"),
        ("Total,,,1209.25", "total"),
        (",Grand total:,,1209.25", "total"),
        ('2026-01-08,"Shell', "2 cells"),
        (HEADER.strip(), "repeats the header"),
        ("---,---,---,---", "ruled line"),
    ],
)
@pytest.mark.parametrize("after", ["", BODY])
def test_a_line_that_is_no_row_is_rejected_by_number(read, line, reason, after):
    rows, lines, [reject] = read(CLEAN + line + "\n" + after)
    assert (reject.line, reject.text) == (5, line) and reason in reject.reason
    assert lines == [2, 3, 4] + [6, 7, 8] * bool(after) and len(rows) == len(lines)


def test_footers(read):
    _, lines, rejects = read(CLEAN + ",,,1209.25\n\nSource: the ledger,,,\n")
    assert lines == [2, 3, 4] and [reject.line for reject in rejects] == [5, 7]
    assert [reject.line for reject in read("shop,amount\nShell,1\nEsso,2\nTotal,3\n")[2]] == [4]


def test_rows_that_only_resemble_footers_stay(read):
    assert not read("shop,amount\nTotal,1\nEsso,2\nTotal,7\n")[2]
    assert not read(CLEAN + ",,,9.99\n")[2]
    assert not read(CLEAN + "2026-01-08,,,\n")[2]


@pytest.mark.parametrize(
    "line",
    [
        "Total,,GBP,60",
        "Total,6 rows,,60",
        "Summe,,,60 EUR",
        "Итого,,,60",
        ",Closing balance,,1060",
        ",All,GBP,60",
    ],
)
def test_totals_as_banks_and_other_languages_write_them(read, line):
    rows, _, [reject] = read("day,shop,currency,amount\n" + "2026-01-05,Shell,GBP,10\n" * 6 + line)
    assert (len(rows), reject.line, reject.reason) == (6, 8, "it is a total")


def test_a_spreadsheets_subtotals_are_rejected_and_a_name_like_one_stays(read):
    sales, it = (f"{name},2026-01-05,Shell,10\n" * 15 for name in ("Sales", "IT"))
    text = f"team,day,shop,amount\n{sales}Sales Total,,,150\nTotal Access,,,7\n{it}Total IT,,,150\n"
    rows, _, rejects = read(text)
    assert [reject.line for reject in rejects] == [17, 34] and "Total Access" in set(rows["team"])


@pytest.mark.parametrize("last", ["2026-01-07,Esso,6,Bo,", "2026-01-07,Esso,6,,", ",Esso,6,Bo,late"])
def test_a_last_row_that_adds_up_by_chance_is_a_row(read, last):
    rows, _, rejects = read("day,shop,qty,who,memo\n" + "2026-01-05,Shell,1,Ada,fuel\n" * 6 + last)
    assert (len(rows), rejects) == (7, [])


def test_an_unnamed_sum_of_many_different_numbers_is_a_total(read):
    body = "".join(f"2026-01-05,Shell,GBP,{n}.5\n" for n in range(12))
    assert [reject.line for reject in read(f"day,shop,currency,amount\n{body},Month,GBP,72")[2]] == [14]
