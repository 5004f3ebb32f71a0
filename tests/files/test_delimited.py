import csv
import io
from random import Random

import pytest

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.files import read_file
from tests.files.samples import BODY, CLEAN, HEADER

SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


SAVED = {
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons below a title with a comma": "Spending, January\n" + SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200,00", "1.200"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Spending\n\n" + CLEAN,
    "padded title": "Spending,,,\nExported,2026-02-01,,\n,,,\n" + CLEAN,
    "notes": "Report:,Spending\nFrom:,2026-01-01,To:,2026-01-31\n\n" + CLEAN,
    "group names above the header": "When,Where,,\n" + CLEAN,
    "header with spaces": CLEAN.replace("shop,", " shop ,"),
    "separator after every line": CLEAN.replace("\n", ",\n"),
    "separator after the rows": HEADER + BODY.replace("\n", ",\n"),
    "separator after the header": HEADER.replace("\n", ",\n") + BODY,
    "margin": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "spaces after separators": CLEAN.replace(",", ", ").replace("Shell", '"Shell"'),
    "repeated column": "".join(f"{line},{line.split(',')[2]}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_same_rows(read, way):
    clean, _, _ = read(CLEAN)
    rows, _, rejects = read(SAVED[way])
    expected = Schema.draft(clean).apply(clean).values
    assert expected["amount"].tolist() == [12.5, 1200, -3.25]
    assert list(rows) == list(clean) and not rejects
    assert Schema.draft(clean).apply(rows).values.equals(expected)
    assert Schema.draft(rows).apply(rows).values.equals(expected)


def test_codes_stay_as_typed(read):
    codes = ["00123", "#1", "1E5", "1234567890123456789", "NA", "0x1F", "T", "=1+1", "<b>", " x "]
    rows, _, _ = read("code,n\n" + "".join(f"{code},1\n" for code in codes))
    assert Schema.draft(rows).apply(rows).values["code"].tolist() == codes


def awkward_tables():
    """A last line with only its first cell is taken for a footer, so each table ends in a full one."""
    yield [["", "\nb;"], [";", "1\n;"]], ",", csv.QUOTE_MINIMAL
    random = Random(0)
    for _ in range(60):
        cells = ["".join(random.choices('ab1 ,;\t|"\né', k=random.randrange(7))) for _ in range(10)]
        rows = [cells[at : at + 2] for at in range(0, 2 * random.randrange(1, 6), 2)]
        yield [*rows, ["a", "b"]], random.choice(",;\t"), random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])


@pytest.mark.parametrize(("cells", "separator", "quoting"), list(awkward_tables()))
def test_whatever_a_csv_writer_wrote_is_read_back_with_its_lines(read, cells, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(["n", "first", "second"])
    written, starts = [[str(n), *row] for n, row in enumerate(cells)], []
    for row in written:
        starts.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    rows, lines, rejects = read(text.getvalue())
    assert (rows.fillna("").to_numpy().tolist(), lines, rejects) == (written, starts, [])


def test_a_large_file_streams_and_keeps_count_of_its_lines(tmp_path):
    memo, count = "x" * 400, 40_000
    lines = [f'{n},"{memo}\n{memo}"' if 20_000 <= n < 26_000 else f"{n},{memo}" for n in range(count)]
    (tmp_path / "big.csv").write_text("n,memo\n" + "\n".join(lines) + "\nshort\n")
    chunks = list(read_file(tmp_path / "big.csv").chunks)
    assert max(len(chunk.lines) for chunk in chunks) < count / 3
    assert [int(n) for chunk in chunks for n in chunk.rows["n"].to_pylist()] == list(range(count))
    assert [line for chunk in chunks for line in chunk.lines] == [
        n + 2 + min(max(n - 20_000, 0), 6000) for n in range(count)
    ]
    assert [reject.line for chunk in chunks for reject in chunk.rejects] == [count + 6002]


def test_a_semicolon_file_of_doubtful_numbers_is_not_guessed_at(tmp_path):
    for separator in ";,":
        (tmp_path / "rows.csv").write_text("shop;amount\nShell;12.500\nEsso;1.250\n".replace(";", separator))
        assert read_file(tmp_path / "rows.csv").usual_decimal == {";": None, ",": "."}[separator]


@pytest.mark.parametrize("with_memo", [lambda n: n % 5 == 0, lambda n: n % 20, lambda n: n < 300])
def test_the_separator_before_an_empty_last_cell_may_be_left_off(read, with_memo):
    lines = [f"{n},Shell,{n}.5" + ",late" * bool(with_memo(n)) for n in range(400)]
    rows, _, rejects = read("id,shop,amount,memo\n" + "\n".join(lines))
    assert rows["memo"].notna().tolist() == [bool(with_memo(n)) for n in range(400)] and not rejects
