import io
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openpyxl

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.instance import open_instance
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.verdicts import VERDICTS, Verdict, record
from anollm_pipeline.store.write_lock import writing
from anollm_pipeline.web import index
from tests.projects import full_disk
from tests.web.purchases import finding_of, purchases
from tests.web.serving import field, personal, served, text

LOG = "SELECT DISTINCT verdict, reviewer, note FROM spend.verdicts"


def dear(site):
    return site.column(
        'SELECT _finding FROM spend.findings WHERE reason LIKE \'%"dear"%\' ORDER BY "rows" DESC'
    )


def test_a_verdict_leads_to_the_next_finding_and_can_be_undone(site, page):
    first, second, *_ = before = page.listed()
    answer = page.form(first)("anomaly", note="it's =1+1")
    assert f"/findings/{second}" in answer.url and f"Recorded anomaly on {first}" in text(answer)
    assert site.column("SELECT DISTINCT note FROM spend.verdicts") == ["it's =1+1"]
    assert list(page.listed("state=anomaly&search=%3D1%2B1")) == [first] and first not in page.listed()
    assert ": it's =1+1" in text(page.get("/spend/?state=decided"))
    answer = page.post("/spend/undo", sequence=field(answer, "sequence"))
    assert f"/findings/{first}" in answer.url and "and undone" in text(answer)
    assert page.listed() == before and site.sql(LOG) == []


def test_of_two_reviewers_on_one_finding_the_second_is_refused_and_keeps_their_note(site, page):
    finding = finding_of(site, "P1000")
    ana, ben = (personal(site, page, name).form(finding) for name in ("Ana", "Ben"))
    ana("normal", note="A deposit")
    refused = ben("anomaly", note="A slipped point")
    assert refused.status_code == 409 and field(refused, "note") == "A slipped point"
    assert "Nothing was recorded" in text(refused) and "normal by Ana" in text(refused)
    assert site.sql(LOG) == [("normal", "Ana", "A deposit")]

    forms = [personal(site, page, name).form(finding) for name in ("Cy", "Di", "Ed")]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda form: form("anomaly").status_code, forms)) == [200, 409, 409]
    assert len(site.sql(LOG)) == 2


def test_a_verdict_on_a_row_that_was_corrected_meanwhile_is_refused(site, page):
    finding, boxes = finding_of(site, "P1000"), page.listed()
    decide, everything = page.form(finding), list(boxes.values())
    site.land("incoming/corrected.csv", purchases(1, 1000, "2026-03-02").assign(amount=950_000))
    site.run()
    assert decide("normal").status_code == 409
    assert page.post("/spend/", finding=everything, verdict="normal").status_code == 409
    assert site.sql(LOG) == []
    assert "20,500.00" not in text(page.get(f"/spend/findings/{finding_of(site, 'P1000')}"))


def test_all_that_meet_the_filters_are_decided_at_once_unless_the_list_has_changed(site, page, monkeypatch):
    monkeypatch.setattr("anollm_pipeline.web.inbox.PAGE", 1)
    rules, seen = "/spend/?kind=rule", field(page.get("/spend/?kind=rule"), "everything")
    site.cli("review", "spend", "pending", dear(site)[0])
    assert page.post(rules, everything=seen, verdict="accepted").status_code == 409
    page.post(rules, everything=field(page.get(rules), "everything"), verdict="accepted")
    states = site.sql("SELECT DISTINCT kind = 'rule', state FROM spend.findings ORDER BY ALL")
    assert states == [(False, "open"), (True, "accepted")]


def test_an_owner_is_assigned_and_stays_with_the_finding(site, page):
    finding = finding_of(site, "P1000")
    page.post("/spend/", finding=page.listed()[finding], verdict="pending", owner="Treasury")
    assert list(page.listed("owner=Treasury")) == [finding] and finding not in page.listed("owner=-")
    page.post("/spend/", finding=page.listed()[finding], verdict="anomaly")
    assert list(page.listed("owner=Treasury&state=decided")) == [finding]


def test_some_rows_of_a_finding_get_a_verdict_of_their_own(site, page):
    finding = dear(site)[0]
    first, *others = site.column(f"SELECT _row_id FROM spend.finding_rows WHERE _finding = '{finding}'")
    assert page.form(finding)("anomaly", row=site.row_id("P1000")).status_code == 409
    assert re.search(f'value="{first}".*checked', page.form(finding)("anomaly", row=first, until="soon").text)
    assert f"/findings/{finding}" in page.form(finding)("anomaly", row=first).url
    page.form(finding)("normal")
    given = dict(site.sql("SELECT _row_id, verdict FROM spend.verdicts"))
    assert others and given == {first: "anomaly"} | dict.fromkeys(others, "normal")


def test_a_verdict_on_ticked_rows_spares_their_other_findings(site, page):
    site.set(rules={"first": "id = 'P2000'", "second": "id = 'P2000'"})
    site.land("incoming/april.csv", purchases(1, 2000, "2026-03-10"))
    site.run()
    one, other = page.listed("kind=rule&search=P2000")
    page.form(one)("anomaly")
    page.form(other)("normal", row=site.row_id("P2000"))
    assert list(page.listed("state=anomaly")) == [one] and list(page.listed("state=normal")) == [other]


def test_a_partys_whole_name_means_that_party_alone(site, page):
    site.land(
        "incoming/april.csv", purchases(1, 2000, "2026-03-10").assign(merchant="Shop Jones", amount="?")
    )
    site.run()
    jones = finding_of(site, "P2000")
    assert jones in page.listed("party=jon") and jones not in page.listed("party=shop+j")


def test_a_standing_verdict_is_listed_with_what_it_settled_and_is_ended(site, page):
    finding = dear(site)[0]
    for fields in (
        {"until": "2999-01-01"},
        {"standing": 1, "until": "2001-01-01"},
        {"standing": 1, "until": "soon"},
    ):
        assert page.form(finding)("accepted", **fields).status_code == 400
    page.form(finding)("accepted", standing=1, until="2999-01-01", note="Under contract")
    card = site.one(
        f"SELECT min(card) FROM spend.scores JOIN spend.finding_rows USING (_row_id) WHERE _finding = '{finding}'"
    )
    site.land(
        "incoming/april.csv",
        purchases(1, 2000, "2026-03-10").assign(card=card, merchant="Shop J", amount=201.5),
    )
    site.run()
    said = text(page.get("/spend/standing"))
    settled = page.listed(f"state=all&verdict_of={finding}")
    assert finding_of(site, "P2000", ["rule"]) in settled and not settled.keys() & page.listed().keys()
    assert "Under contract" in said and f"is 2999-01-01. It has settled {len(settled)} other finding" in said
    assert "Ended by Ana" in text(personal(site, page, "Ana").post("/spend/standing", end=finding))


def test_a_verdict_during_a_run_does_not_wait_and_outlasts_it(site, page):
    finding = finding_of(site, "P1000")
    with writing(site.table):
        assert page.form(finding)("anomaly").status_code == 200
        site.land("incoming/april.csv", purchases(5, 2000, "2026-03-10"))
        site.run()
    assert finding in page.listed("state=anomaly")


def test_a_full_disk_is_reported_and_the_same_post_works_afterwards(site, page):
    decide = page.form(finding_of(site, "P1000"))
    with full_disk(at=0):
        answer = decide("anomaly")
    assert answer.status_code == 503 and "No space left" in answer.text and site.sql(LOG) == []
    assert decide("anomaly").status_code == 200


def test_a_workbook_comes_back_under_the_name_of_whoever_uploads_it(site, page):
    book = openpyxl.load_workbook(io.BytesIO(page.get("/spend/workbook?search=P1003").content))
    header, line = list(book.worksheets[0].iter_rows())
    cells = {name.value: cell for name, cell in zip(header, line, strict=True)}
    cells["verdict"].value, cells["reviewer"].value = "anomaly", "The director"
    book.save(filled := io.BytesIO())
    ana = personal(site, page, "Ana")
    assert ana.post("/spend/upload", files={"workbook": ("..", b"nonsense")}).status_code == 400
    answer = ana.post("/spend/upload", files={"workbook": ("../../queue.xlsx", filled.getvalue())})
    assert "queue.xlsx had 1 new verdict" in text(answer) and site.sql(LOG) == [("anomaly", "Ana", None)]
    ana.post("/spend/undo", sequence=field(answer, "sequence"))
    assert site.sql(LOG) == []


def test_dagster_agrees_after_a_verdict_and_links_to_the_page_with_no_token(site):
    with open_instance(site.table.project) as instance:
        with served(site) as page:
            page.form(finding_of(site, "P1000"))("anomaly")
        key = Names(site.table.project.file, "spend").key("review_queue")
        shown = instance.get_latest_materialization_event(key).asset_materialization.metadata
    assert shown["dagster/row_count"].value == site.one("SELECT count(*) FROM spend.review_queue")
    assert shown["review page"].value == "http://127.0.0.1:3001/spend/"


def test_the_index_agrees_with_the_views_after_any_verdicts_with_no_rebuild(site, monkeypatch):
    for night in 2000, 3000:  # with the same causes, so that verdicts carry over
        rows = purchases(6, night, "2026-03-10").assign(card="C1", merchant=["Shop A", "Shop J"] * 3)
        site.land(
            f"incoming/{night}.csv", rows.assign(amount=[20_000 + night, 200] * 3 + rows["amount"] / 100)
        )
        site.run()
    monkeypatch.setattr(index, "_CLOCK_TICK_NS", 0)
    table, chance = site.table, random.Random(1)
    (kept := index.Index(table)).refresh()
    monkeypatch.delattr(index, "_build")
    ids = site.column(
        "SELECT _finding FROM spend.finding_details UNION SELECT _row_id FROM spend.finding_rows ORDER BY ALL"
    )
    ids, given, inherited = ids + [name for name in ids if name.startswith("F-")] * 3, [], set()
    states = "SELECT _finding, state, owner, verdict_of FROM {} ORDER BY ALL"
    record(table, [Verdict(finding_of(site, "P2001", ["rule"]), "normal")], "ana", standing=True)
    for _ in range(16):
        if given and chance.random() < 0.3:
            with suppress(UserError):  # a later verdict is on the same rows
                history.undo(table, given.pop(chance.randrange(len(given))), "ana")
        else:
            verdict = Verdict(chance.choice(ids), chance.choice([*VERDICTS, "normal"]))
            given.append(record(table, [verdict], "ana", standing=chance.random() < 0.4).sequence)
        with kept.reading() as reading:
            found = reading.db.sql(states.format("findings WHERE folded_into IS NULL")).fetchall()
        assert found == site.sql(states.format("spend.findings"))
        inherited |= {finding for finding, *_, verdict_of in found if verdict_of}
    assert inherited
