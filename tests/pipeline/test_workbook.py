"""The queue's way to a spreadsheet and back."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from anollm_pipeline.files import ReadOptions, read_frame
from anollm_pipeline.pipeline.review import verdict_file, workbook
from anollm_pipeline.pipeline.review.verdict_file import record_file
from anollm_pipeline.pipeline.review.verdicts import Verdict, record
from tests.projects import Site, labelled, spending

QUEUE = "SELECT id FROM spend.review_queue WHERE id IN ('R1017', 'R1018', 'R1019') ORDER BY id"
OWN = {"date": "time", "verdict": "ignore", "Note": "ignore", "owner": "ignore", "reason": "ignore"}


def dated(rows):
    """With columns of its own that are named like the workbook's."""
    return rows.assign(date="2026-03-01", verdict="anomaly", Note="=1+1", owner="Sam", reason="007")


NEW = dated(spending(20, first=1000)).astype({"amount": object})
NEW.loc[17:, "amount"] = [90_000.5, "see note", 99_999]
NEW.loc[:11, ["department", "expense", "amount"]] = ["Casino", "Fuel", 60]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    site = Site.new(
        tmp_path_factory.mktemp("workbook"), context=False, rules={"bets": "department = 'Casino'"}
    )
    site.set(columns={"department": "category", "expense": "category", "amount": "number"} | OWN)
    site.land("normal/history.csv", dated(spending(300)))
    site.land("incoming/new.csv", NEW)
    site.run()
    site.cli("queue", "spend", "--out", site.root / "queue.xlsx")
    return site


class Book:
    """The exported workbook, in a spreadsheet library that did not write it."""

    def __init__(self, site):
        self.site, self.path = site, site.root / "queue.xlsx"
        self.sheets = openpyxl.load_workbook(self.path)

    def line(self, key, sheet="Findings"):
        """A line's cells by their headers, given its row's id or its kind."""
        header, *rows = self.sheets[sheet].rows
        lines = (dict(zip((cell.value for cell in header), row, strict=True)) for row in rows)
        return next(line for line in lines if key in (line["id"].value, line["kind"].value))

    def fill(self, key, sheet="Findings", **cells):
        for name, value in cells.items():
            self.line(key, sheet)[name].value = value
        return self

    def hand_in(self, *options, code=0):
        self.sheets.save(self.path)
        return self.site.cli("review", "spend", "--from", self.path, *options, code=code)


@pytest.fixture
def site(scored, tmp_path):
    return scored.copy(tmp_path / "project")


@pytest.fixture
def book(site):
    return Book(site)


def test_the_first_sheet_has_each_finding_with_a_typed_row_and_room_for_a_verdict(scored):
    book = Book(scored)
    sheet, line = book.sheets.worksheets[0], book.line("R1017")
    assert [cell.value for cell in sheet["D"][1:]] == scored.column("SELECT _finding FROM spend.findings")
    assert [line[name].value for name in ("verdict", "note", "reviewer")] == [None] * 3
    assert (line["amount"].value, line["date"].value) == (90_000.5, datetime(2026, 3, 1))
    assert (line["Note of spend"].value, line["Note of spend"].data_type, line["reason"].value) == (
        "=1+1",
        "s",
        "007",
    )
    assert line["file and line"].value == "new.csv:19"
    [rule] = sheet.data_validations.dataValidation
    assert rule.formula1 == '"normal,anomaly,accepted,pending"' and line["verdict"].coordinate in rule.sqref
    assert sheet.auto_filter.ref == sheet.dimensions  # so a sort takes the ids along

    def marked(key):
        return {name: cell.value for name, cell in book.line(key).items() if cell.font.b}

    assert marked("R1018") == {"amount": "see note"}
    assert marked("rule") == {"department": "Casino"}
    assert "see note" in book.line("R1018")["reason of finding"].value


def test_verdicts_come_back_from_a_workbook_that_was_rearranged(site, book):
    book.fill("R1017", verdict=" Anomaly", note="=refund", reviewer="Ana").fill("R1018", verdict="pending")
    book.line("R1017")["note"].data_type = "s"
    book.fill("R1019", note="hm")
    sheet = book.sheets["Findings"]
    header, *rows = [[cell.value for cell in row] for row in sheet.rows]
    mine = book.sheets.create_sheet("Mine", 0)
    for row in [["March"], [], *([*row[::-1], "checked"] for row in [header, *rows[::-1]]), ["Total", 3]]:
        mine.append([f" {cell}" if str(cell).startswith("=") else cell for cell in row])
    book.sheets.remove(sheet)
    book.sheets.create_sheet("Empty")
    assert "1 line with a note and no verdict" in book.hand_in("--reviewer", "kim")
    assert site.column(QUEUE) == ["R1018", "R1019"]
    assert site.sql("SELECT verdict, note, reviewer, owner FROM spend.verdicts ORDER BY verdict") == [
        ("anomaly", "=refund", "Ana", None),
        ("pending", None, "kim", "kim"),
    ]


def test_a_row_beats_its_finding_however_often_the_workbook_is_handed_in(site, book):
    def verdicts():
        return site.column("""
            SELECT arg_max(verdicts.verdict, sequence) FROM spend.verdicts JOIN spend.scores USING (_row_id)
            WHERE department = 'Casino' GROUP BY id ORDER BY id""")

    book.fill("rule", verdict="accepted").fill("R1001", "Rows", verdict="anomaly").hand_in()
    assert verdicts() == ["accepted", "anomaly", *["accepted"] * 10]
    assert "Recorded 0 verdicts" in book.hand_in()
    book.fill("rule", verdict="normal").hand_in()
    assert verdicts() == ["normal", "anomaly", *["normal"] * 10]


def test_an_old_workbook_does_not_undo_a_colleagues_verdict(site, book):
    finding = book.line("R1017")["_finding"].value
    site.cli("review", "spend", "anomaly", finding, "--reviewer", "Ana")
    said = book.fill("R1017", verdict="normal").fill("R1019", verdict="normal").hand_in("--reviewer", "kim")
    assert f"on {finding}: Ana has called it anomaly since the export" in said
    assert site.sql("SELECT verdict, reviewer FROM spend.verdicts") == [("anomaly", "Ana"), ("normal", "kim")]


@pytest.mark.parametrize(("later", "reviewer"), [("anomaly", "kim"), ("pending", "Ana")])
def test_a_line_that_is_handed_in_again_takes_back_no_later_verdict(site, book, later, reviewer):
    def state():
        return site.one(f"SELECT state FROM spend.findings WHERE _finding = '{finding}'")

    finding = book.line("R1017")["_finding"].value
    book.fill("R1017", verdict="normal").hand_in("--reviewer", "kim")
    site.cli("review", "spend", later, finding, "--reviewer", reviewer)
    assert "Recorded 1 verdict." in book.fill("R1019", verdict="normal").hand_in("--reviewer", "kim")
    assert state() == later
    line = book.line("R1017")["verdict"].row
    assert f"Refused line {line} of" in book.fill("R1017", verdict="accepted").hand_in("--reviewer", "kim")
    assert state() == later


def test_a_line_that_is_edited_counts_even_if_it_is_edited_back(site, book):
    finding = book.line("R1017")["_finding"].value
    for verdict in "normal", "accepted", "normal":
        book.fill("R1017", verdict=verdict).hand_in("--reviewer", "kim")
        assert site.one(f"SELECT state FROM spend.findings WHERE _finding = '{finding}'") == verdict
    assert "kim has called it normal" in book.fill("R1017", verdict="anomaly").hand_in("--reviewer", "ben")


def test_the_owner_has_a_column_and_outlasts_an_upload(site, book):
    owners = "SELECT owner FROM spend.findings WHERE state = 'pending'"
    book.fill("R1017", verdict="pending", owner="Treasury").hand_in("--reviewer", "kim")
    assert site.column(owners) == ["Treasury"]
    site.cli("queue", "spend", "--out", book.path, "--force")
    again = Book(site)
    assert again.line("R1017")["owner"].value == "Treasury"
    again.fill("R1017", verdict="pending", note="Asked the bank", owner=None).hand_in("--reviewer", "ben")
    assert site.column(owners) == ["Treasury"] and site.one("SELECT count(*) FROM spend.verdicts") == 2


def test_a_line_whose_row_was_corrected_is_refused(site, book):
    site.land("incoming/corrected.csv", NEW[17:18].assign(amount=80_000))
    site.run()
    said, line = book.fill("R1017", verdict="normal").hand_in(), book.line("R1017")["verdict"].row
    assert f'Refused line {line} of the sheet "Findings"' in said and "corrected or deleted" in said
    assert "R1017" in site.column(QUEUE)
    site.cli("drop", "spend", "new.csv")
    assert "has been dropped" in book.fill("R1019", verdict="normal").hand_in()
    assert site.sql("FROM spend.verdicts") == []


def test_a_verdict_that_comes_while_a_workbook_is_handed_in_is_not_overwritten(site, book, monkeypatch):
    finding, still_open, given = book.line("R1017")["_finding"].value, verdict_file.still_open, []

    def then_a_colleague_decides(*arguments, **options):
        found = still_open(*arguments, **options)
        given.append(colleague.submit(record, site.table, [Verdict(finding, "anomaly")], "ben"))
        wait(given, timeout=1.5)
        return found

    monkeypatch.setattr(verdict_file, "still_open", then_a_colleague_decides)
    with ThreadPoolExecutor(1) as colleague:
        book.fill("R1017", verdict="normal").hand_in("--reviewer", "kim")
    assert given[0].result().verdicts == 1
    assert site.column("SELECT reviewer FROM spend.verdicts ORDER BY sequence") == ["kim", "ben"]
    assert site.one(f"SELECT state FROM spend.findings WHERE _finding = '{finding}'") == "anomaly"


def test_an_upload_is_signed_by_whoever_made_it(site, book):
    book.fill("R1017", verdict="normal", reviewer="The boss").sheets.save(book.path)
    assert record_file(site.table, book.path, "kim", signed=True).recorded.verdicts == 1
    assert site.column("SELECT reviewer FROM spend.verdicts") == ["kim"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (
            lambda book: book.fill("R1019", verdict="fine"),
            'of the sheet "Findings" of queue.xlsx must be normal',
        ),
        (lambda book: book.fill("R1017", _finding=book.line("R1019")["_finding"].value), "sort of only some"),
        (
            lambda book: book.sheets["Findings"].delete_cols(book.line("R1017")["_export"].column),
            "_export is gone",
        ),
        (lambda book: [sheet.delete_cols(sheet.max_column) for sheet in book.sheets], "_export is gone"),
        (
            lambda book: book.sheets["Findings"].delete_cols(book.line("R1017")["_batch"].column),
            "_batch is gone",
        ),
        (
            lambda book: [setattr(c, "value", c.value.strip("_")) for c in book.sheets["Findings"][1]],
            "is gone",
        ),
    ],
)
def test_a_spoilt_workbook_records_nothing_and_is_not_replaced(site, book, spoil, said):
    spoil(book.fill("R1017", verdict="normal"))
    assert said in book.hand_in(code=1)
    assert site.sql("FROM spend.verdicts") == []
    assert "--force" in site.cli("queue", "spend", "--out", book.path, code=1)


def test_an_export_does_not_replace_work_that_is_not_recorded(site, book):
    book.fill("R1017", verdict="anomaly").sheets.save(book.path)
    assert "--force" in site.cli("queue", "spend", "--out", book.path, code=1)
    book.hand_in()
    book.fill("R1017", verdict="normal").sheets.save(book.path)
    assert "--force" in site.cli("queue", "spend", "--out", book.path, code=1)
    book.hand_in()
    site.cli("queue", "spend", "--out", book.path)
    assert "R1017" not in read_frame(book.path, ReadOptions(sheet=1))["id"].tolist()


def test_the_queue_as_csv_reads_back_and_then_is_empty(site, tmp_path):
    file = tmp_path / "queue.csv"
    for _ in "the findings", "those that were folded into them":
        site.cli("queue", "spend", "--out", file)
        lines = pd.read_csv(file, dtype=str)
        assert set(lines["Note of spend"]) == {"'=1+1"}
        lines.assign(verdict="accepted").to_csv(file, sep=";", index=False)
        said = site.cli("review", "spend", "--from", file)
    assert " 0 rows left" in said
    assert "Wrote 0 findings" in site.cli("queue", "spend", "--out", tmp_path / "empty.xlsx")
    assert "Recorded 0 verdicts" in site.cli("review", "spend", "--from", tmp_path / "empty.xlsx")


def test_a_folded_finding_has_a_line_of_its_own(site, book):
    host, line = book.line("rule")["_finding"].value, book.line("check", "Folded")
    assert line["folded into"].value == host
    book.fill("rule", verdict="accepted").fill("check", "Folded", verdict="accepted").hand_in()
    assert not site.sql("FROM spend.review_queue WHERE department = 'Casino'")


def test_a_queue_that_is_too_large_keeps_its_worst_and_says_so(scored, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_MOST_CELLS", 2 * 26)
    said = scored.cli("queue", "spend", "--out", tmp_path / "top.xlsx")
    assert "room for the worst 2 of" in said
    found = read_frame(tmp_path / "top.xlsx", ReadOptions(sheet=1))["_finding"].tolist()
    assert found == scored.column("SELECT _finding FROM spend.findings LIMIT 2")
    written = workbook.write_queue(scored.table, tmp_path / "rule.xlsx", kinds=["rule"])
    assert written[:2] == (1, 2) and "10 more rows" in written.notes[0]


def test_the_terminal_shows_each_findings_row(scored):
    assert "id: R1018" in (shown := scored.cli("queue", "spend")) and "amount: see note" in shown
    assert "reason: 007" not in shown and "reason: 007" in scored.cli("queue", "spend", "--whole")


def test_a_label_is_shown_like_any_other_cell(new):
    new.set(label="fraud").land("normal/history.csv", labelled(300, 0, 0))
    new.land("incoming/new.csv", labelled(20, 1000, 1))
    new.run()
    assert "fraud: true" in new.cli("queue", "spend")
    new.cli("queue", "spend", "--out", new.root / "queue.xlsx")
    assert Book(new).line("R1019")["fraud"].value is True
    new.cli("queue", "spend", "--out", new.root / "queue.csv")
    assert pd.read_csv(new.root / "queue.csv", index_col="id")["fraud"]["R1019"]
