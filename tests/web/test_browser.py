"""The page in headless Chromium."""

import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.projects import KNN, Site
from tests.web.purchases import MEMO, SCRIPT, finding_of, purchases
from tests.web.serving import personal, served, started


@pytest.fixture
def tab(browser):
    """It fails the test if a page has an error, breaks its own policy, or fetches from another site."""
    context, faults = browser.new_context(), []
    tab = context.new_page()
    tab.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    tab.on("pageerror", faults.append)
    tab.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    tab.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )
    yield tab
    context.close()
    assert faults == []


def press(tab, *keys):
    """The last key leads to another page."""
    with tab.expect_navigation():
        for key in keys:
            tab.keyboard.press(key)


def review_by_keyboard(tab, site, table):
    """As a new reviewer: from the printed link to an empty inbox, which is still empty after a restart."""
    states = f"SELECT state FROM {table}.findings ORDER BY priority DESC, _finding LIMIT 2"
    with started(site.root) as link:
        tab.goto(link)
        assert "token" not in tab.url
        waiting = site.one(f"SELECT count(*) FROM {table}.findings")
        expect(tab.locator("h1")).to_contain_text(f"{waiting} findings to review")
        press(tab, "j", "Enter")
        expect(tab.locator("circle.this").first).to_be_visible()
        press(tab, "t", *"an ap", "Enter", "a")  # a note of the very letters that give verdicts
        assert site.sql(f"SELECT DISTINCT verdict, note FROM {table}.verdicts") == [("anomaly", "an ap")]
        press(tab, "n")
        assert site.column(states) == ["anomaly", "normal"]
        press(tab, "u")
        press(tab, "o", *"Kim", "Escape", "p")
        assert site.column(states) == ["anomaly", "pending"]
        press(tab, "i")
        expect(tab.locator("tbody tr").first).to_contain_text("Kim")
        press(tab, "j", "j", "c")
        assert tab.locator("tbody tr:has(a:focus)").count() == 1
        while tab.locator("tbody tr").count():  # findings that were folded come out
            tab.keyboard.press("*")
            if (everything := tab.get_by_label(re.compile("Take all"))).count():
                everything.press("Space")
            press(tab, "c")
        expect(tab.locator("h1")).to_have_text("The inbox is empty")
    assert "is empty" in site.cli("queue", table)
    with started(site.root, re.search(r":(\d+)", link)[1]) as again:
        assert tab.goto(link).status == 200  # the printed link outlasts a restart
        tab.goto(again)
        expect(tab.locator("h1")).to_have_text("The inbox is empty")


def test_a_new_reviewer_empties_the_inbox_by_keyboard(tab, site):
    review_by_keyboard(tab, site, "spend")


def test_a_new_reviewer_empties_the_inbox_of_a_real_card_month(tab, shared_data, tmp_path):
    months, site = shared_data / "cards" / "months", Site(tmp_path)
    site.cli("init", "spend", months / "2017-08.xls")
    site.set(model=KNN, quiet_seconds=0, rules={"large": '"BILLING GROSS AMT" > 20000'})
    shutil.copy(months / "2017-09.xls", site.table.landing("incoming"))
    site.run()
    review_by_keyboard(tab, site, "spend")


def test_markup_in_cells_names_and_notes_stays_text_and_fits_a_phone(tab, site, page):
    finding = finding_of(site, "P1002", ["rule"])
    reviewer = personal(site, page, SCRIPT)
    reviewer.form(finding)("pending", note=SCRIPT, owner=SCRIPT, standing=1)
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.goto(reviewer.link)
    for path in "", f'?search="{SCRIPT}"&party={SCRIPT}', "standing", f"findings/{finding}":
        tab.goto(f"{page.address}/spend/{path}")
        expect(tab.locator("main")).to_contain_text(SCRIPT)
        assert tab.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 1, 1]
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    expect(tab.locator(".cells tr").last).to_have_text(f"{MEMO} {SCRIPT}")


def test_a_form_on_another_site_cannot_give_a_verdict(tab, site, page, tmp_path):
    box = next(iter(page.listed().values()))
    (tmp_path / "index.html").write_text(f"""
        <form method="post" action="{page.address}/spend/"><input name="finding" value="{box}">
        <button name="verdict" value="normal">Go</button></form> <a href="{page.address}/spend/">Review</a>""")
    tab.goto(page.link)
    with another_site(tmp_path) as other:
        tab.goto(other)
        tab.get_by_text("Go").click()
        expect(tab.locator("main")).to_contain_text("came from another site")
        tab.goto(other)
        tab.get_by_text("Review").click()  # as from Dagster or an alert
        expect(tab.locator("h1")).to_contain_text("to review")
    assert site.sql("FROM spend.verdicts") == []


def test_the_page_works_by_mouse_with_scripts_off(browser, site, page):
    tab = browser.new_context(java_script_enabled=False).new_page()
    tab.goto(page.link)
    tab.get_by_label("Kind").select_option("rule")
    tab.get_by_role("button", name="Filter").click()
    tab.get_by_label(finding := finding_of(site, "P1002", ["rule"])).check()
    tab.get_by_role("button", name="Anomaly").click()
    expect(tab.get_by_role("status")).to_contain_text(f"Recorded anomaly on {finding}")


@contextmanager
def another_site(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_ticks_and_the_note_stay_while_other_rows_are_opened(tab, site):
    rows = purchases(51, 2000, "2026-03-10").assign(
        card="C1", merchant="Shop J", amount=np.arange(190.0, 241)
    )
    site.land("incoming/april.csv", rows)
    site.run()
    finding = finding_of(site, "P2000", ["rule"])
    with served(site) as page:
        tab.goto(page.link)
        tab.goto(f"{page.address}/spend/findings/{finding}")
        boxes = tab.locator("input[name=row]")
        ticked = {boxes.nth(place).get_attribute("value") for place in (0, 1)}
        boxes.nth(0).check()
        boxes.nth(1).check()
        tab.locator("input[name=note]").fill("Only these")
        tab.locator("#rows tbody a").nth(2).click()
        expect(tab.locator("input[name=row]:checked")).to_have_count(2)
        tab.get_by_text("Next page").click()
        expect(tab.locator(".pager")).to_contain_text("Page 2")
        expect(tab.locator("[data-scope]")).to_have_text("2 rows")
        press(tab, "a")
        given = site.sql("SELECT _row_id, note FROM spend.verdicts WHERE verdict = 'anomaly'")
        assert set(given) == {(row, "Only these") for row in ticked}
        expect(tab.locator("input[name=note]")).to_have_value("")
        tab.keyboard.press("*")
        expect(tab.locator("[data-scope]")).to_have_text("25 rows")
        expect(tab.locator(".decide .covers")).to_be_hidden()
        tab.keyboard.press("s")
        expect(tab.locator(".decide .covers")).to_contain_text('rule "dear"', use_inner_text=True)


def test_only_the_repeats_of_a_duplicate_can_be_ticked_at_once(tab, site):
    rows = purchases(3, 2000, "2026-03-10").assign(card="C1", merchant="Shop I", amount=187.65)
    site.land("incoming/april.csv", rows)
    site.run()
    with served(site) as page:
        tab.goto(page.link)
        tab.goto(f"{page.address}/spend/findings/{finding_of(site, 'P2000', ['duplicate'])}")
        tab.get_by_text("Tick only the repeats").click()
        expect(tab.locator("[data-scope]")).to_have_text("2 rows")
