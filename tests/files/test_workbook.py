import struct
from datetime import timedelta

import openpyxl
import pytest
import xlwt

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, read_file, read_frame
from tests.files.samples import NAMES, ROWS, ods, ods_row, rewritten, workbook, xlsb


def test_a_sheet_with_a_title_a_stray_cell_an_error_and_a_total(tmp_path):
    rows = [[], ["Spending"], [], NAMES, *ROWS, [], [*ROWS[0], "see me"], [*ROWS[0][:4], "#DIV/0!"]]
    path = workbook(
        tmp_path / "a.xlsx", rows=[[None, *row] for row in [*rows, ["Total", None, None, None, 15]]]
    )
    frame, lines, rejects = read_file(path).collect()
    assert list(frame) == NAMES and lines.tolist() == [5, 6, 9]
    assert frame["price"][2] == "#DIV/0!"
    assert [(reject.line, reject.reason) for reject in rejects] == [
        (8, "it has a cell outside the named columns"),
        (10, "it is a total"),
    ]


def test_the_one_sheet_with_a_table_is_read_and_several_are_asked_about(tmp_path):
    table = [NAMES, *ROWS]
    assert (
        len(read_frame(workbook(tmp_path / "a.xlsx", cover=[["Spending"], ["2026"]], rows=table, blank=[])))
        == 2
    )
    path = workbook(tmp_path / "b.xlsx", May=table, June=table[:2])
    with pytest.raises(UserError, match='Set sheet to one of "May", "June"'):
        read_frame(path)
    assert [len(read_frame(path, ReadOptions(sheet=sheet))) for sheet in ("june", 1, "2")] == [1, 2, 1]
    with pytest.raises(UserError, match='no sheet "July"'):
        read_frame(path, ReadOptions(sheet="July"))


def test_a_small_narrow_sheet_under_the_same_headers_is_a_table_too(tmp_path):
    late = [["Late entries"], ["Day", "price"], *[[ROWS[0][0], 5]] * 3]
    with pytest.raises(UserError, match='Set sheet to one of "May", "Late"'):
        read_frame(workbook(tmp_path / "a.xlsx", Late=late, May=[NAMES, *ROWS * 10]))


def test_any_other_sheet_that_is_left_out_is_named(tmp_path, caplog):
    sheets = {"May": [NAMES, *ROWS * 10], "Refunds": [["to", "sum"], *[["Ada", 5]] * 9], "Blank": []}
    path = workbook(tmp_path / "a.xlsx", **sheets)
    assert len(read_frame(path)) == len(read_frame(path, ReadOptions(sheet="May"))) == 20
    [message] = caplog.messages
    assert 'a.xlsx: read the sheet "May", and left out "Refunds"' in message


@pytest.mark.parametrize("omitted", [rb' r="[A-Z]+\d+"', rb' r="[A-Z]*\d+"', rb' r="[BC]\d+"'])
def test_cells_need_not_say_their_place(tmp_path, omitted):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", rows=[["n", "zip", "cost"], [1, 2134, 2]]))
    book.active["B2"].number_format = "00000"
    book.save(path := tmp_path / "a.xlsx")
    assert read_frame(rewritten(path, omitted, b"")).to_numpy().tolist() == [["1", "02134", "2"]]
    book.active.append([2, 90210, "=A3*2"])
    book.save(path)
    with pytest.raises(UserError, match="line 3 has a formula with no stored value"):
        read_frame(rewritten(path, omitted, b""))


def test_real_workbooks(shared_data):
    months = shared_data / "cards/months"
    august = read_frame(months / "2017-08.xls")
    september, lines, rejects = read_file(months / "2017-09.xls").collect()
    assert set(september) - set(august) == {"TRANS TAX AMT"}
    assert (len(september), lines[-1], rejects) == (4598, 4599, [])
    october = read_frame(months / "2017-10.xls", ReadOptions(aliases={"Directorates": "Directorate"}))
    assert not Schema.draft(august).apply(october).unreadable


def test_a_duration_is_in_hours_as_it_is_in_csv(tmp_path):
    rows = read_frame(workbook(tmp_path / "a.xlsx", rows=[["who", "worked"], ["Ada", timedelta(hours=36.5)]]))
    assert rows["worked"][0] == "36:30:00" and Schema.draft(rows).apply(rows).values["worked"][0] == 36.5


def test_the_sheet_that_was_read_is_named(tmp_path):
    assert read_file(workbook(tmp_path / "a.xlsx", cover=[["Spending"]], May=[NAMES, *ROWS])).sheet == "May"


def test_merged_cells_and_padded_codes_are_as_the_sheet_shows_them(tmp_path):
    rows = [["Spending"], ["team", "zip", "ssn", "n"], ["IT", 2134, 1020003, 5], [None, 90210, "none", 6]]
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", rows=[*rows, [None, 123456, 7, 7.5]]))
    book.active.merge_cells("A1:D1")
    book.active.merge_cells("A3:A4")
    for column, code in {"B": "00000", "C": r"000\-00\-0000", "D": "0.00"}.items():
        for cell in book.active[column][2:]:
            cell.number_format = code
    book.save(tmp_path / "a.xlsx")
    assert read_frame(tmp_path / "a.xlsx").fillna("-").to_numpy().tolist() == [
        ["IT", "02134", "001-02-0003", "5"],
        ["IT", "90210", "none", "6"],
        ["-", "123456", "000-00-0007", "7.5"],
    ]


@pytest.mark.parametrize("stored", [b"<v />", b"<v></v>", b"", b"<v>0</v>"])
def test_a_formula_with_no_stored_value_is_named(tmp_path, stored):
    path = workbook(tmp_path / "a.xlsx", rows=[["qty", "cost"], [1, 2], [3, "=A3*2"]])
    with pytest.raises(UserError, match="line 3 has a formula with no stored value"):
        read_frame(rewritten(path, rb"<v ?/>|<v></v>", stored))
    assert read_frame(rewritten(path, rb"<v ?/>|<v></v>", b"<v>6</v>"))["cost"].tolist() == ["2", "6"]


def test_a_total_that_was_never_calculated_is_only_a_reject(tmp_path):
    path = workbook(tmp_path / "a.xlsx", rows=[NAMES, *ROWS, ["Total", None, None, None, "=SUM(E2:E3)"]])
    rows, _, [reject] = read_file(path).collect()
    assert (len(rows), reject.reason) == (2, "it is a total")


def test_an_open_document_sheet(tmp_path):
    rows = ods_row("shop", "city") + ods_row("Shell", "York", times=2) + ods_row(None, None, times=10**6)
    assert read_frame(ods(tmp_path / "a.ods", rows)).to_numpy().tolist() == [["Shell", "York"]] * 2


def test_an_open_document_sheet_is_read_as_shown(tmp_path):
    spanning = ods_row("IT", "a").replace(
        "<table:table-cell", '<table:table-cell table:number-rows-spanned="2"', 1
    )
    code = '<table:table-cell office:value-type="float" office:value="2134"><text:p>02134</text:p></table:table-cell>'
    rows = (
        ods_row("team", "zip") + spanning + "<table:table-row><table:covered-table-cell/>{}</table:table-row>"
    )
    shown = read_frame(ods(tmp_path / "a.ods", rows.format(code)))
    assert shown.to_numpy().tolist() == [["IT", "a"], ["IT", "02134"]]
    with pytest.raises(UserError, match="line 3 has a formula with no stored value"):
        read_frame(ods(tmp_path / "a.ods", rows.format('<table:table-cell table:formula="of:=1+1"/>')))


@pytest.mark.parametrize(
    ("facts", "inside", "expected"),
    [
        ('"float" office:value="2.6"', "<text:p>03</text:p>", "2.6"),
        ('"float" office:value="5000"', "<text:p>05</text:p>", "5000"),  # in thousands
        ('"float" office:value="0"', "<text:p>000</text:p>", "000"),
        ('"float" office:value="1020003"', "<text:p>001-02-0003</text:p>", "001-02-0003"),
        (
            '"float" office:value="7"',
            "<office:annotation><text:p>08</text:p></office:annotation><text:p>07</text:p>",
            "07",
        ),
        ('"float" office:value="2.6" table:formula="of:=2.6"', "<text:p>3</text:p>", "2.6"),
        ('"time" office:time-value="PT36H30M00S"', "<text:p>12:30</text:p>", "36:30:00"),
        ('"time" office:time-value="-PT01H30M00.25S"', "", "-1:30:00"),
        ('"time" office:time-value="PT09H30M00S"', "<text:p>9:30 AM</text:p>", "09:30:00"),
        ('"string" office:string-value="" calcext:value-type="error"', "<text:p>#DIV/0!</text:p>", "#DIV/0!"),
        ('"string"', "<text:p>a<text:tab/>b<text:line-break/>c</text:p>", "a\tb\nc"),
        ('"string"', "<text:p>PT36H30M00S</text:p>", "PT36H30M00S"),
    ],
)
def test_an_open_document_cell_is_read_as_in_any_other_workbook(tmp_path, facts, inside, expected):
    cell = f'<table:table-cell table:number-columns-repeated="2" office:value-type={facts}>{inside}</table:table-cell>'
    path = ods(tmp_path / "a.ods", ods_row("a", "b") + f"<table:table-row>{cell}</table:table-row>")
    assert read_frame(path).to_numpy().tolist() == [[expected] * 2]


def test_an_old_workbook_keeps_the_zeros_of_its_codes(tmp_path):
    sheet = (book := xlwt.Workbook()).add_sheet("rows")
    formats = {"zip": "00000", "ssn": r"000\-00\-0000", "amount": "0.00"}
    for column, (name, code) in enumerate(formats.items(), 1):
        sheet.write(2, column, name)
        for line, number in enumerate([2134, 1.5], 3):
            sheet.write(line, column, number, xlwt.easyxf(num_format_str=code))
    book.save(tmp_path / "old.xls")
    assert read_frame(tmp_path / "old.xls").to_numpy().tolist() == [
        ["02134", "000-00-2134", "2134"],
        ["1.5"] * 3,
    ]


def test_a_binary_workbook_keeps_the_zeros_of_its_codes(tmp_path):
    double = struct.pack("<d", 2134)
    whole = [
        (5, double),
        (9, double + bytes(10)),  # a formula's result
        (2, double[4:]),
        (2, struct.pack("<i", 2134 << 2 | 2)),
        (2, struct.pack("<i", 213400 << 2 | 3)),  # in hundredths
    ]
    others = [(2, struct.pack("<i", 150 << 2 | 3)), (2, struct.pack("<i", -7 << 2 | 2))]
    rows = [["zip", "ssn", "amount"], *([cell] * 3 for cell in whole + others)]
    rows.insert(1, [whole[0], (13, double[4:]), (16, double)])
    rows.insert(1, [whole[0], (16, double), (13, double[4:])])
    path = xlsb(tmp_path / "a.xlsb", ["00000", r"000\-00\-0000", "0.00"], rows)
    expected = [["02134", "000-00-2134", "2134"]] * 7 + [["1.5"] * 3, ["-7"] * 3]
    assert read_frame(path).to_numpy().tolist() == expected
    with pytest.raises(UserError, match="corrupt"):
        read_frame(rewritten(path, rb"\x82\x01\x00$", b"\x82"))
