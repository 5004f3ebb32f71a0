import csv
import io
import random

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.parsing import parse, parse_padded
from anollm_pipeline.files.quoting import Dialect, records


def test_a_stray_quote_swallows_no_other_row(read):
    rows, lines, rejects = read('n\tmemo\n1\t"Big" Joe\n2\t"never closed\n3\t7" pipe\n4\tfine\n')
    assert rows["memo"].tolist() == ['"Big" Joe', '"never closed', '7" pipe', "fine"]
    assert lines == [2, 3, 4, 5] and not rejects


def test_quotes_escaped_with_a_backslash(read):
    rows, _, rejects = read('n,memo\n1,"a \\"b\\", c"\n2,"C:\\temp\\"\n')
    assert (rows["memo"].tolist(), rejects) == (['a "b", c', "C:\\temp\\"], [])


def test_a_quote_that_a_large_file_never_closes_affects_its_own_line(read):
    rows, _, rejects = read('n,memo\n1,"open\n' + f"2,{'x' * 500}\n" * 10_000)
    assert (len(rows), rows["memo"][0], rejects) == (10_001, '"open', [])


@pytest.mark.parametrize(("rows_before", "lines"), [(1, 20_000), (300, 20_000), (300, 200_000)])
def test_a_quoted_cell_over_the_limit_is_refused_however_many_lines_it_has(read, rows_before, lines):
    memo = f'{"x" * 90};said ""a"";2\n' * lines
    with pytest.raises(UserError, match=f"line {rows_before + 2} opens a quote that closes over 1,000,000"):
        read("n,memo\n" + "1,a\n" * rows_before + f'2,"{memo}"\n3,b\n')


def test_stray_quotes_far_apart_make_no_long_cell(read):
    rows, _, rejects = read("n,memo\n" + ('1,"open\n' + f"2,{'x' * 500}\n" * 10_000) * 2 + '3,"a\nb"\n')
    assert (len(rows), rows["memo"].iloc[-1], rejects) == (20_003, "a\nb", [])


def parsed(blocks, dialect):
    found = []
    for stretch in records(lambda: blocks, dialect):
        widths, _ = parse(stretch.regular, dialect.separator, 3)
        rows = parse_padded(stretch.regular, dialect.separator, widths, 50).to_pylist()
        for line, width, row in zip(stretch.lines.tolist(), widths, rows, strict=True):
            found.append((line, [cell or "" for cell in row.values()][:width]))
    return found


@pytest.mark.parametrize("dialect", [Dialect(","), Dialect("\t"), Dialect("§"), Dialect("|", padded=True)])
def test_what_the_csv_module_can_read_is_read_alike_wherever_a_block_ends(dialect):
    rng, tried = random.Random(0), 0
    pieces = ["a", "é", " ", '"', '"', '""', "\n", "\\", "\0", "\x1f", "\ufeff", *dialect.separator * 3]
    while tried < 60:
        lines = io.StringIO("a" + "".join(rng.choices(pieces, k=25))).readlines()
        reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True)
        try:
            read = [(reader.line_num, cells) for cells in reader]
        except csv.Error:
            continue
        firsts = [1, *(last + 1 for last, _ in read)]
        expected = [
            (n, cells) for n, (_, cells) in zip(firsts, read, strict=False) if "".join(cells).strip(" \t\n")
        ]
        assert parsed(["".join(lines)], dialect) == parsed(lines, dialect) == expected
        tried += 1


def test_a_line_with_a_million_separators_is_only_a_reject(read):
    rows, _, rejects = read("n,memo\n1,a\n" + "x," * 10**6 + "\n2,b\n")
    assert (rows["memo"].tolist(), [reject.line for reject in rejects]) == (["a", "b"], [3])
