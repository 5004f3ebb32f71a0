import re

import pytest

from anollm_pipeline.pipeline import night
from anollm_pipeline.pipeline.review.queue import read_queue
from anollm_pipeline.store import nights
from anollm_pipeline.store.write_lock import writing
from anollm_pipeline.web import nearby
from tests.projects import Site, set_clock, spending
from tests.web.purchases import finding_of, purchases
from tests.web.serving import field, served, text


def test_the_inbox_is_the_queue(unchanged, scored):
    assert list(unchanged.listed()) == [line.finding for line in read_queue(scored.table, 50).top]
    assert re.search(
        r"Shop A · C\d .*?amount is 20,500.00 .*? 2026-03-02 ?P1000 20,500.00 open", text(unchanged.get())
    )


@pytest.mark.parametrize(
    ("query", "condition"),
    [
        ("kind=rule", "kind = 'rule'"),
        ("party=shop+j", "merchant = 'Shop J'"),
        ("search=P1003", "id = 'P1003'"),
        ('search=20500.00+"shop+a"', "id = 'P1000'"),
        ("search=onerror", "id = 'P1002'"),
        ("batch=latest&owner=-&state=open", "true"),
        ("state=decided", "false"),
        ("search=%25'%00&kind='&batch='&owner='&state='&party='&order='&page=-1", "false"),
    ],
)
def test_filters_and_search(unchanged, scored, query, condition):
    assert unchanged.get(f"/spend/?{query}").status_code == 200
    assert set(unchanged.listed(query)) == set(
        scored.column(f"""
            SELECT _finding FROM spend.findings JOIN spend.finding_rows USING (_finding)
            JOIN spend.scores USING (_row_id) WHERE {condition}""")
    )


def test_a_finding_shows_all_that_is_needed_to_decide(unchanged, scored):
    answer = unchanged.get(f"/spend/findings/{finding_of(scored, 'P1000')}")
    said = text(answer)
    assert "march <b>.csv, line 2" in said and re.search(r"amount 20,500.00 Expected [\d.]+ to [\d.]+", said)
    assert "<mark><bdi>20,500.00" in answer.text and "<mark><bdi>P1000" not in answer.text
    others = scored.one("SELECT count(*) - 1 FROM spend.typed WHERE merchant = 'Shop A'")
    assert f"merchant Shop A amount, log scale {others} other rows" in said
    assert answer.text.count('<circle class="this"') == 2
    similar = said.split("most similar normal rows")[1]
    assert len(re.findall(r"\.csv:\d+ P\d+ \S+ C\d Shop A \d\d\.\d\d ", similar)) == 5


def test_a_duplicate_shows_the_row_of_an_earlier_file_that_it_repeats(unchanged, scored):
    said = text(unchanged.get(f"/spend/findings/{finding_of(scored, 'P1001', ['duplicate'])}"))
    assert re.search(
        r"same parties and amount .* P1001 .* history.csv:601 P599 2026-03-01 C\d Shop I 191.37", said
    )


def test_every_finding_opens_and_lists_its_rows(unchanged, scored):
    for finding in unchanged.listed():
        said = text(unchanged.get(f"/spend/findings/{finding}"))
        keys = f"SELECT id FROM spend.finding_rows JOIN spend.scores USING (_row_id) WHERE _finding = '{finding}'"
        assert all(key in said for key in scored.column(keys))
    assert "amount see note Expected a number" in text(
        unchanged.get(f"/spend/findings/{finding_of(scored, 'P1003')}")
    )
    assert {unchanged.get(path).status_code for path in ("/spend/findings/F-'", "/nowhere/", "/spend/x")} == {
        404
    }


def test_the_monthly_report_is_served(unchanged):
    assert "Duplicate" in text(unchanged.get("/spend/report"))
    assert "has not begun" in text(unchanged.get("/spend/report?month=2999-01"))


def test_a_large_table_is_searched_near_the_row_unless_all_is_asked_for(unchanged, scored, monkeypatch):
    monkeypatch.setattr(nearby, "_NORMAL_ROWS", 100)
    monkeypatch.setattr(nearby, "_SCORED_ROWS", 20)
    path = f"/spend/findings/{finding_of(scored, 'P1000')}"
    rows = "SELECT count(*) - 1 FROM spend.typed WHERE merchant = 'Shop A' AND id[2:]::INTEGER BETWEEN 500 AND 1019"
    said = text(unchanged.get(path))
    assert "are from 120 rows" in said and f"Shop A amount, log scale {scored.one(rows)} other rows" in said
    assert "are from" not in text(unchanged.get(f"{path}?everywhere=1"))


def test_an_empty_inbox_says_what_became_of_last_night(site, page, monkeypatch):
    table = site.table
    while box := page.listed().values():  # findings that were folded come out
        assert page.post("/spend/", finding=list(box), verdict="accepted").ok
    box = page.listed("state=all")

    def says(words):
        return "The inbox is empty" in (said := text(page.get())) and words in said

    nights.record(table.layout, [])
    assert says("Last night's run went well.") and says(f"80 rows gave {len(box)} findings")
    nights.record(table.layout, [], ["april.csv is held."])
    assert says("left rows unchecked. april.csv is held.")
    nights.record(table.layout, ["The disk is full."])
    assert says("failed, so rows may be unchecked. The disk is full.")
    set_clock(monkeypatch, days=2)
    assert says("There was no run last night.")
    nights.record(table.layout, [])
    assert says("had no new rows to check")
    site.land("incoming/quiet.csv", purchases(1, 2000, "2026-03-10").assign(merchant="Shop A", amount=20.5))
    site.run()
    assert says("Last night's run was clean.")
    night.owe(table.layout)
    assert says("did not finish")
    with writing(table):
        assert says("A run is under way.")


def test_a_table_with_no_time_parties_or_reasons_and_one_that_is_added_meanwhile(tmp_path):
    site = Site.new(tmp_path, parties=False, key=None)
    with served(site) as page:
        assert "Nothing has been checked yet" in text(page.get())
        site.land("normal/history.csv", spending(100))
        site.land("incoming/new.csv", spending(10, first=1000, wrong=1))
        site.run()
        assert finding_of(site, "R1009") in page.listed()
        answer = page.get(f"/spend/findings/{finding_of(site, 'R1009')}")
        assert field(answer, "version") and re.search("All rows .* most similar normal rows", text(answer))
        with (site.root / "dagster_project.toml").open("a") as file:
            file.write("\n[tables.other]\n")
        assert re.search(r"spend \d+ findings? to review .* other 0 findings", text(page.get("/")))


@pytest.mark.parametrize(
    "roles",
    [
        {"state": "category", "rows": "category"},
        {"state": "category", "rows": "category", "time": "time"},
        {"x": "number", "amount": "number"},
        {"state": "category", "amount": "number", "time": "time"},
    ],
    ids=" ".join,
)
def test_every_page_opens_for_any_columns_and_extreme_cells(tmp_path, roles):
    """The columns have names that the page's own queries use."""
    rows = purchases(206, 0, "2026-01-01").rename(
        columns={"card": "state", "merchant": "rows", "date": "time"}
    )
    rows = rows.assign(x=rows["amount"] % 7, fraud=[1, *[0] * 205])[["id", "fraud", *roles]].astype(object)
    extremes = {
        "state": [None, "a\0b", "'", "$row ?", "C1", "C1"],
        "amount": [None, 1e300, -1e-300, 0, "inf", -5],
        "time": [None, "0001-01-01", "9999-12-31", "never", "2026-01-21", "2026-01-21"],
    }
    for name in extremes.keys() & roles.keys():
        rows.loc[200:, name] = extremes[name]
    rules = {f"rule {number}": f"id = 'P{number}'" for number in range(200, 206)}
    site = Site.new(tmp_path, columns=roles, label="fraud", rules=rules)
    site.land("normal/history.csv", rows[:200])
    site.land("incoming/new.csv", rows[200:])
    site.run()
    with served(site) as page:
        findings = page.listed("search=p20&order=date")
        assert len(findings) >= 6
        for finding in findings:
            assert "most similar normal rows" in page.get(f"/spend/findings/{finding}").text
