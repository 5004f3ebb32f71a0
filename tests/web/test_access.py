import re
from urllib.parse import urlencode

import pytest

from anollm_pipeline.pipeline.review import address
from anollm_pipeline.pipeline.review.verdicts import user_name
from anollm_pipeline.web import guard
from tests.projects import set_clock
from tests.web.purchases import finding_of
from tests.web.serving import Client, personal, served, text


def pages(site):
    finding = finding_of(site, "P1000")
    return [
        "/",
        "/spend/",
        f"/spend/findings/{finding}",
        "/spend/standing",
        "/spend/workbook",
        "/spend/report",
    ]


@pytest.mark.parametrize("token", [None, "", "wrong", "é" * 500])
def test_with_no_valid_token_nothing_of_the_project_is_shown(unchanged, scored, token):
    stranger = Client(unchanged.address)
    for path in pages(scored):
        answer = stranger.get(path, params={"token": token})
        assert answer.status_code == 401 and not re.search("Shop|spend|20,500", answer.text)
    assert not stranger.session.cookies
    assert stranger.post("/spend/undo", sequence=1).status_code == 401


def test_the_token_leaves_the_address_for_a_cookie_that_scripts_cannot_read(unchanged):
    token = unchanged.link.split("=")[1]
    answer = Client(unchanged.address).get(f"/spend/?kind=rule&token={token}", allow_redirects=False)
    assert answer.headers["location"] == "/spend/?kind=rule"
    assert "HttpOnly" in answer.headers["set-cookie"] and "SameSite=lax" in answer.headers["set-cookie"]
    elsewhere = Client(unchanged.address).get(f"//other.invalid/?token={token}", allow_redirects=False)
    assert elsewhere.headers["location"] == "/other.invalid/"
    page = unchanged.get()
    assert token not in page.text and page.headers["cache-control"] == "no-store"
    assert not re.search(r'(src|href)="(?![/#])', page.text)


def test_a_personal_link_signs_verdicts_is_stored_as_a_hash_and_stops_when_revoked(site, page):
    ana, finding = personal(site, page, "Ana Ruiz"), finding_of(site, "P1000")
    token = ana.link.split("=")[1]
    assert not [
        file for file in site.root.rglob("*") if file.is_file() and token.encode() in file.read_bytes()
    ]
    decide = ana.form(finding)
    decide("pending", reviewer="someone else")
    assert site.column("SELECT DISTINCT reviewer FROM spend.verdicts") == ["Ana Ruiz"]
    assert "Ana Ruiz" in site.cli("reviewers")

    decide = ana.form(finding)
    site.cli("reviewers", "revoke", "ana ruiz")
    assert [ana.get().status_code, ana.session.get(ana.link).status_code] == [401, 401]
    assert decide("normal").status_code == 401
    assert site.column("SELECT DISTINCT verdict FROM spend.verdicts") == ["pending"]
    assert "has no link" in site.cli("reviewers", "revoke", "Ana Ruiz", code=1)


def test_a_new_link_ends_the_old_one_and_so_does_signing_out(site, page):
    old, new = personal(site, page, "Ben"), personal(site, page, "Ben")
    assert [old.get().status_code, new.get().status_code] == [401, 200]
    new.post("/_sign-out")
    assert new.get().status_code == 401


def test_a_post_from_another_site_records_nothing(site, page):
    box = next(iter(page.listed().values()))
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://other.invalid"},
        {"Origin": page.address + "0"},
        {"Origin": page.address, "Sec-Fetch-Site": "same-site"},
    ):
        assert page.post("/spend/", headers, finding=box, verdict="normal").status_code == 403
    assert site.sql("FROM spend.verdicts") == []
    assert page.post("/spend/", finding=box, verdict="normal").status_code == 200


@pytest.mark.parametrize(
    "host", ["other.invalid", "localhost.other.invalid:80", "192.0.2.7", "127.0.0.1.other.invalid", ""]
)
def test_another_name_for_the_server_is_refused(unchanged, host):
    cookies = unchanged.session.cookies.get_dict()
    answer = unchanged.get(headers={"Host": host}, cookies=cookies)
    assert answer.status_code == 400 and "Shop" not in answer.text
    assert unchanged.get(headers={"Host": "localhost:8000"}, cookies=cookies).status_code == 200


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_behind_a_proxy_with_tls_only_personal_links_work_and_their_cookie_is_secure(site, monkeypatch, host):
    monkeypatch.setenv(address.VARIABLE, "https://Review.example.invalid:443/")
    link = site.cli("reviewers", "add", "Ana").split()[0]
    public, token = link.split("/?token=")
    assert public == "https://review.example.invalid"
    with served(site, host) as page:
        assert page.link is None
        proxied = {"Host": "review.example.invalid"}
        cookie = page.get(f"/?token={token}", headers=proxied, allow_redirects=False).headers["set-cookie"]
        assert "Secure" in cookie
        page.session.headers["Cookie"] = cookie.split(";")[0]
        box = next(iter(page.listed().values()))
        assert "Recorded" not in text(
            page.post("/spend/", {"Origin": "https://example.invalid"}, finding=box)
        )
        page.post("/spend/", {"Origin": public}, finding=box, verdict="normal")
    assert site.column("SELECT DISTINCT reviewer FROM spend.verdicts") == ["Ana"]


def test_mistakes_in_starting_it_name_their_fix(unchanged, scored, monkeypatch):
    assert "--port" in scored.cli("serve", "--port", unchanged.address.rsplit(":")[-1], code=1)
    monkeypatch.setenv(address.VARIABLE, "https://example.invalid/review")
    assert "no path" in scored.cli("serve", "--port", 0, code=1)
    assert address.inbox(scored.table) == "http://127.0.0.1:3001/spend/"


def test_a_printed_link_outlasts_a_restart_and_a_stranger_is_told_how_to_get_in(site, monkeypatch):
    with served(site) as first:
        token = first.link.split("=")[1]
    assert token not in (site.root / "warehouse" / "review" / "links.json").read_text()

    def status(page):
        return Client(page.address).get(f"/spend/?token={token}").status_code

    with served(site) as second:
        assert status(second) == 200
        said = text(Client(second.address).get())
        assert "printed in its terminal" in said and "anollm reviewers add NAME" in said
        set_clock(monkeypatch, days=31)
        assert status(second) == 401
        monkeypatch.undo()
    with served(site, "0.0.0.0") as for_a_team:
        assert status(for_a_team) == 401
    site.cli("reviewers", "revoke", user_name())
    with served(site) as third:
        assert status(third) == 401


def test_a_chunked_post_is_taken_up_to_the_limit(site, monkeypatch):
    monkeypatch.setattr(guard, "_MOST_BYTES", 2000)
    with served(site) as page:
        form = urlencode({"finding": next(iter(page.listed().values())), "verdict": "normal"}).encode()
        headers = {"Origin": page.address, "Content-Type": "application/x-www-form-urlencoded"}

        def post(body):
            return page.session.post(f"{page.address}/spend/", data=body, headers=headers)

        pieces = [form, b"&note=", b"x" * 3000]
        for answer in post(iter(pieces)), post(b"".join(pieces)):
            assert answer.status_code == 413 and "Nothing was recorded" in answer.text
        assert site.sql("FROM spend.verdicts") == []
        assert post(iter([form[:15], form[15:]])).status_code == 200
    assert site.column("SELECT DISTINCT verdict FROM spend.verdicts") == ["normal"]
