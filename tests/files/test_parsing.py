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
