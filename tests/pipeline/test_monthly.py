"""The monthly report, over two months of real runs on a set clock."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from anollm_pipeline.pipeline.monthly.days import days_of
from anollm_pipeline.pipeline.monthly.figures import figures
from anollm_pipeline.pipeline.monthly.month import Month
from anollm_pipeline.store import nights
from tests.projects import Site, set_clock, spending

ZONE = ZoneInfo("Asia/Tokyo")
MARCH, APRIL = (Month.parse(text, ZONE) for text in ("2026-03", "2026-04"))
SCRIPT = "<script>alert(1)</script>"
RULES = {"large": "abs(amount) > 1000", "huge": "amount > 5000"}


def dated(rows, *large):
    rows = rows.assign(date="2025-12-01")
    rows.loc[: len(large) - 1, "amount"] = large
    return rows


FIRST, SECOND = dated(spending(20, 1000), 9000, 2000, -3000, 4000), dated(spending(10, 2000), 1500)
FIRST.loc[0, "expense"] = SCRIPT


def at(monkeypatch, text):
    set_clock(
        monkeypatch,
        seconds=(datetime.fromisoformat(text).replace(tzinfo=ZONE) - datetime.now(UTC)).total_seconds(),
    )


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    site = Site.new(tmp_path_factory.mktemp("months"), timezone=ZONE.key, context=False, rules=RULES)
    site.set(amount="amount", time="date", fresh_hours=9999, alert_rate=0.0001)
    with pytest.MonkeyPatch.context() as patch:
        at(patch, "2026-03-26 02:00")
        site.land("normal/history.csv", spending(300).assign(date="2025-11-03"))
        site.land("incoming/first.csv", FIRST)
        site.run()
        site.cli("run")
        site.cli("review", "spend", "anomaly", site.row_id("R1000"), site.row_id("R1002"), "--note", SCRIPT)
        at(patch, "2026-03-28 02:00")
        site.set(rules={"typo": "nowhere > 1"}).cli("run", code=1)
        at(patch, "2026-03-29 02:00")
        site.set(rules=RULES).land("incoming/broken.xlsx", b"PK\x03\x04")
        site.cli("run")
        at(patch, "2026-04-01 02:00")  # still March in UTC
        site.land("incoming/second.csv", SECOND)
        site.land("incoming/corrected.csv", FIRST[:2].assign(amount=60.0, expense="Fuel", department="Fleet"))
        site.run()
    return site


@pytest.fixture
def site(months, monkeypatch):
    at(monkeypatch, "2026-04-05 12:00")
    return months


def test_a_confirmed_row_counts_once_and_outlasts_its_correction(site):
    found = figures(site.table, MARCH, "arrival")
    assert found.checked == pytest.approx((20, FIRST["amount"].abs().sum(), FIRST["amount"].sum(), 1))
    assert (
        site.one("SELECT count(*) FROM spend.finding_rows WHERE _row_id = '" + site.row_id("R1000") + "'")
        == 0
    )
    [rule] = [kind for kind in found.kinds if kind.kind == "rule"]
    assert (rule.confirmed, rule.changed, rule.awaiting, rule.share_confirmed) == (3, 1, 1, 1)
    assert (rule.rows, rule.value) == (4, 18_000)
    assert found.total.confirmed_value == 12_000
    assert found.largest_confirmed[0].value == 9000


def test_open_findings_of_earlier_months_show_with_their_age(site):
    found = figures(site.table, APRIL, "arrival")
    assert found.checked.rows == 12
    assert found.awaiting.findings == site.one("SELECT count(*) FROM spend.findings WHERE state = 'open'")
    assert found.awaiting.oldest == 10
    week, month, *older = found.ages
    assert week.findings and not week.earlier and month.findings == month.earlier > 0
    assert month.value == 4000 and not any(age.findings for age in older)
    assert figures(site.table, MARCH, "arrival").awaiting.findings == month.findings


def test_a_day_is_clean_failed_or_without_a_run(site):
    days = days_of(site.table, MARCH)
    assert [day.state for day in days[24:]] == [
        "unknown",
        "clean",
        "no run",
        "failed",
        "problem",
        *["no run"] * 2,
    ]
    assert "nowhere" in days[27].causes[0] and "broken.xlsx is held" in days[28].causes[0]
    assert [day.state for day in days_of(site.table, APRIL)[3:5]] == ["no run", "unknown"]
    assert not nights.last(site.table.layout).clean


def test_a_line_that_a_kill_cut_short_spoils_no_other(trained):
    layout = trained.table.layout
    nights.record(layout, ["It failed."])
    [file] = layout.nights.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert nights.last(layout) is None
    nights.record(layout, [])
    assert nights.last(layout).clean


def page(site, folder, *options):
    site.cli("report", "spend", *options, "--out", folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_page_stands_alone_and_cells_stay_text(site, tmp_path):
    html = page(site, tmp_path, "--month", "2026-03")
    assert "12,000.00" in html and "could not be taken in: broken.xlsx" in html and "30 to 31 March" in html
    assert "&lt;script&gt;" in html and not re.search(r"<script|src=|href=|url\(|@import", html)
    assert "<h1>spend: April 2026" in page(site, tmp_path)


def test_a_month_from_before_the_first_batch_goes_by_the_rows_dates(site, tmp_path):
    assert "<dd>30<small>in 3 batches" in page(site, tmp_path, "--month", "2025-12")
    assert "No row was checked" in page(site, tmp_path, "--month", "2025-12", "--by", "arrival")


def test_a_table_that_has_never_run_gets_an_empty_report(new, tmp_path):
    assert "No run is on record" in page(new, tmp_path)
    assert "no time column" in new.cli(
        "report", "spend", "--by", "date", "--out", tmp_path / "a.html", code=1
    )


@pytest.mark.parametrize(
    ("month", "out", "said"),
    [
        ("March", "a.html", "such as 2026-03"),
        ("2026-05", "a.html", "has not begun"),
        ("2026-03", "a.pdf", ".html"),
    ],
)
def test_a_mistake_is_named(site, tmp_path, month, out, said):
    assert said in site.cli("report", "spend", "--month", month, "--out", tmp_path / out, code=1)
