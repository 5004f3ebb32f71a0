from datetime import timedelta

import pytest

from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import ReadOptions, read_file, read_frame
from tests.files.samples import NAMES, ROWS, workbook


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
