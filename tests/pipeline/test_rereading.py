"""A file that was read with the wrong settings."""

import io

import pandas as pd

from tests.projects import spending

NEW = spending(20, first=1000)
EXPENSES = "SELECT DISTINCT expense FROM spend.scores ORDER BY ALL"


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, rows in sheets.items():
            rows.to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


def test_the_right_encoding_reads_a_file_again_and_leaves_the_others(trained):
    trained.set(files={"encoding": "cp1252"})
    trained.land("incoming/czech.csv", NEW.assign(expense="Řízení").to_csv(index=False).encode("cp1250"))
    trained.run()
    assert trained.column(EXPENSES) == ["Øízení"]
    assert trained.one("SELECT encoding FROM spend.batches WHERE file = 'czech.csv'") == "cp1252"

    assert "Read czech.csv again" in trained.set(files={"encoding": "cp1250"}).cli("run")
    assert trained.column(EXPENSES) == ["Řízení"]
    assert trained.sql("SELECT encoding, rows_scored FROM spend.batches WHERE file = 'czech.csv'") == [
        ("cp1250", 20)
    ]
    assert trained.run() == [] and trained.models() == {"v1": "live"}


def test_an_encoding_for_one_file_garbles_no_unicode_one(trained):
    trained.land("incoming/a.csv", NEW.assign(expense="Řízení"))
    trained.run()
    assert trained.set(files={"encoding": "cp1250"}).run() == []
    assert trained.column(EXPENSES) == ["Řízení"]


def test_the_right_sheet_replaces_the_rows_and_the_columns_of_the_wrong_one(new):
    budget = spending(50, first=500).rename(columns={"amount": "budget"})
    new.set(columns=None, files={"sheet": "Budget"})
    new.land("normal/history.xlsx", workbook(Budget=budget, Actual=spending(100)))
    new.run()
    new.set(files={"sheet": "Actual"}).run()
    assert new.sql("SELECT sheet, rows_read, state FROM spend.batches") == [("Actual", 100, "learned")]
    assert new.table.typing().features == ["department", "expense", "amount"]
    assert new.learned_as_normal() == set(spending(100)["id"])


def test_a_setting_that_does_not_suit_an_old_file_loses_nothing(trained):
    trained.land("incoming/a.xlsx", workbook(Old=NEW))
    trained.run()
    trained.set(files={"sheet": "New"}).run()
    assert trained.states()["a.xlsx"] == "scored" and trained.one("SELECT count(*) FROM spend.scores") == 20
