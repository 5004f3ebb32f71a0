"""The page shows what the workbook and the report do."""

import re

import openpyxl

from anollm_pipeline.pipeline.monthly import page as report
from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.pipeline.review.workbook import write_queue
from anollm_pipeline.store import nights
from tests.pipeline.cards import finding_of, night, quick_cards, week
from tests.project_fixtures import new, trained
from tests.projects import spending
from tests.web.serving import served, text

__all__ = ["new", "quick_cards", "trained"]


def test_either_row_of_a_duplicate_confirms_all_of_it_and_at_stake_is_one_figure(quick_cards):
    site = quick_cards
    night(site, 0, rows=week(0, {"amount": 450.0}, {"amount": 450.0})[150:])
    finding = finding_of(site, "W0-150", "duplicate")
    with served(site) as page:
        for key in "W0-150", "W0-151":
            answer = page.form(finding)("anomaly", row=site.row_id(key))
            at_stake = re.search(r"(\S+) at stake", text(page.get()))[1]
            assert f"<dd>450.00<small>of {at_stake} at stake" in report.render(site.table)
            assert site.one(f"SELECT amount FROM spend.findings WHERE _finding = '{finding}'") == 450
            page.post("/spend/undo", sequence=re.search(r'name="sequence" value="(\d+)"', answer.text)[1])


def test_the_workbook_and_the_page_lead_with_the_same_row(quick_cards, tmp_path):
    site, hotel = quick_cards, [{"amount": amount} for amount in (900.0, 900.0, 910.0, 910.0, 2000.0, 2000.0)]
    night(site, 0, rows=week(0, *hotel).replace({"department": {"Adults": "Adult Care"}}))
    write_queue(site.table, tmp_path / "queue.xlsx")
    header, *lines = openpyxl.load_workbook(tmp_path / "queue.xlsx").worksheets[0].values
    leads = dict(site.sql("SELECT _finding, _lead_row FROM spend.finding_details"))
    several = [line for line in (dict(zip(header, line, strict=True)) for line in lines) if line["rows"] > 1]
    assert {"change", "duplicate"} <= {line["kind"] for line in several}
    with served(site) as page:
        for line in several:
            file, number = line["file and line"].split(":")
            assert f"rows {file}, line {number} " in text(page.get(f"/spend/findings/{line['_finding']}"))
            assert line["_row_id"] == leads[line["_finding"]]


def test_a_column_whose_name_is_a_word_of_the_reason_is_not_marked(new):
    new.set(columns={"department": "category", "amount": "number", "size": "ignore", "rows": "ignore"})
    new.land("normal/history.csv", spending(300).assign(size="L", rows=1))
    new.land("incoming/new.csv", spending(40, first=1000, wrong=40).assign(size="L", rows=1))
    new.run()
    [line] = read_queue(new.table, 1, ["change"]).top
    assert "usual size" in line.reason and line.odd == ["amount"]
    with served(new) as page:
        marked = re.findall(
            r'<tr class="odd">\s*<th scope="row"><bdi>(\w+)', page.get(f"/spend/findings/{line.finding}").text
        )
    assert marked == ["amount"]


def test_a_night_that_rejects_most_lines_left_rows_unchecked(trained):
    rows = spending(100, first=1000)
    trained.land("incoming/bad.csv", rows.assign(id=rows["id"].where(rows.index < 10)))
    trained.land("incoming/good.csv", spending(10, first=2000))
    trained.run()
    alerts.send(trained.table, {}, night=True)
    with served(trained) as page:
        assert (
            "left rows unchecked" in (said := text(page.get())) and "90 of the 100 lines of bad.csv" in said
        )
    assert "Ran with a problem" in report.render(trained.table)
    trained.land("incoming/bad.csv", rows)
    trained.run()
    alerts.send(trained.table, {}, night=True)
    assert nights.last(trained.table.layout).clean
