import os

import pytest

from anollm_pipeline.pipeline.report import alerts
from anollm_pipeline.pipeline.report import webhook as delivery
from tests.projects import KNN, set_clock, spending

NEW = spending(20, first=1000, wrong=2)


def night(site):
    site.run()
    alerts.send(site.table, {}, night=True)


def test_a_run_sends_one_message_with_no_cell_in_it(explained, webhook):
    explained.land("normal/more.csv", spending(50, first=500))
    explained.land("incoming/new.csv", spending(20, first=1000, wrong=2))
    explained.land("incoming/<!channel>.csv", spending(5, first=2000).drop(columns="amount"))
    explained.cli("run")
    explained.cli("run")
    [message] = webhook.messages
    assert "Scored 20 rows" in message and "to review: " in message
    assert "Review the findings at http://127.0.0.1:3001/spend/\n" in message
    assert "&lt;!channel&gt;.csv is held" in message
    assert not any(cell in message for cell in ("R1019", "Fleet", "Sales", "Office"))


def test_a_quiet_run_sends_nothing(trained, webhook):
    trained.land("incoming/new.csv", spending(300)[:3])
    night(trained)
    assert webhook.messages == []


def test_a_failure_is_sent(new, webhook):
    new.land("normal/history.csv", spending(5))
    new.cli("run", code=1)
    [message] = webhook.messages
    assert "spend.binned failed. Learning needs at least 20" in message


def test_cells_are_sent_only_if_asked_for_and_as_text(explained, webhook):
    explained.set(show_values=True).land("incoming/new.csv", spending(1, first=1000).assign(amount="<b>"))
    night(explained)
    assert 'amount is "&lt;b&gt;"' in webhook.messages[0]


def test_a_message_that_was_refused_goes_with_the_next_run(trained, webhook, caplog):
    trained.land("incoming/new.csv", spending(20, first=1000, wrong=2))
    webhook.status = 500
    night(trained)
    assert "(500)" in caplog.text and "token" not in caplog.text
    webhook.status = 200
    night(trained)
    assert len(webhook.messages) == 1


def test_unchanged_rows_alert_nobody(trained, webhook):
    for order in 1, -1:
        trained.land("incoming/export.csv", NEW[::order])
        night(trained)
    assert len(webhook.messages) == 1


def test_flags_that_a_standing_verdict_settles_alert_nobody(trained, webhook):
    trained.set(rules={"paper": "expense = 'Paper'"})
    usual = spending(300).query("expense == 'Paper'")
    trained.land("incoming/a.csv", usual[:1])
    night(trained)
    trained.cli(
        "review", "spend", "accepted", trained.one("SELECT _finding FROM spend.findings"), "--standing"
    )
    trained.land("incoming/b.csv", usual[1:2])
    night(trained)
    [message] = webhook.messages
    assert "1 finding to review: 1 rule" in message
    assert trained.one("SELECT count(*) FROM spend.scores WHERE anomaly_flag") == 2


def test_no_alert_is_lost_when_the_clock_is_set_back(trained, webhook, monkeypatch):
    trained.land("incoming/a.csv", NEW)
    night(trained)
    set_clock(monkeypatch, hours=-1)
    trained.land("incoming/b.csv", spending(20, first=2000, wrong=2))
    night(trained)
    assert "b.csv" in webhook.messages[1]


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"alert_rat": 0.1}, 'Did you mean "alert_rate"'),
        ({"source": {"incoming": "no/such/folder"}}, "does not exist"),
        ({"source": {"incoming": "exports"}}, "does not exist"),
        ({"model": {"detector": "kn"}}, 'Did you mean "knn"'),
    ],
)
def test_a_mistake_in_the_project_file_is_sent_once_a_day(trained, webhook, monkeypatch, mistake, said):
    trained.set(**mistake)
    for hours, messages in (0, 1), (1, 1), (24, 2):
        set_clock(monkeypatch, hours=hours)
        assert said in trained.cli("run", "--strict", code=1)
        assert len(webhook.messages) == messages
    assert webhook.messages[0].count(said) == 1


def test_a_damaged_table_is_sent_too(trained, webhook):
    trained.table.layout.ledger.write_text("damaged")
    with pytest.raises(ValueError):
        trained.cli("run")
    [message] = webhook.messages
    assert "ValidationError" in message


def test_a_broken_project_file_still_finds_its_own_webhook(trained, webhook, monkeypatch):
    monkeypatch.delenv("ANOLLM_WEBHOOK_URL")
    (trained.root / ".env").write_text(f"OUR_HOOK={webhook.address}\nDAGSTER_HOME=/nowhere\n")
    trained.set(webhook_env="OUR_HOOK").cli("run")
    file = trained.root / "dagster_project.toml"
    good = file.read_text()
    for text, code in ("[tables", 1), (good, 0), ("[tables", 1):
        file.write_text(text)
        trained.cli("run", code=code)
    assert len(webhook.messages) == 2 and "OUR_HOOK" not in os.environ


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        (NEW[:0], "has a header and no rows"),
        (NEW.assign(id=None), "Every one of its rows was rejected"),
        (NEW.drop(columns="amount"), "is held"),
    ],
)
def test_a_problem_is_repeated_daily_while_it_lasts(trained, webhook, monkeypatch, content, said):
    trained.land("incoming/new.csv", content)
    for hours, messages in (0, 1), (1, 1), (24, 2):
        set_clock(monkeypatch, hours=hours)
        night(trained)
        assert len(webhook.messages) == messages and said in webhook.messages[-1]
    printed = trained.cli("run", "--strict", code=1)
    assert said in printed and "Nothing new" not in printed


def test_a_feed_that_stops_is_a_problem_until_it_goes_on(trained, webhook, monkeypatch):
    trained.land("incoming/a.csv", spending(300)[:3])
    night(trained)
    set_clock(monkeypatch, hours=50)
    assert "Nothing new" not in trained.cli("run")
    trained.land("incoming/b.csv", spending(300)[3:6])
    night(trained)
    assert "Nothing new" in trained.cli("run", "--strict")
    [message] = webhook.messages
    assert "fresh_hours is 48. Check the feed" in message


def test_a_table_with_no_model_is_a_problem(new, webhook):
    new.land("incoming/new.csv", NEW)
    assert "Nothing new" not in new.cli("run")
    assert "until a model is trained. Put files in" in webhook.messages[0]


def test_many_rejects_alert_and_a_footer_does_not(trained, webhook):
    for name, rows, junk in ("a", spending(300)[:3], 1), ("b", spending(300)[3:9], 3):
        trained.land(f"incoming/{name}.csv", rows.to_csv(index=False) + ",Fleet,Fuel,60\n" * junk)
        night(trained)
    [message] = webhook.messages
    assert "Rejected 3 lines of b.csv" in message


def test_all_is_well_once_a_day_if_asked_for(trained, webhook, monkeypatch):
    trained.set(all_is_well=True)
    for hours in 0, 1, 24:
        set_clock(monkeypatch, hours=hours)
        trained.cli("run")
    assert ["All is well" in message for message in webhook.messages] == [True, True]


@pytest.mark.parametrize(
    ("status", "said"),
    [(302, "address is wrong"), (404, "address is wrong"), (429, "busy"), ("hang", "Timeout")],
)
def test_a_failure_that_is_not_delivered_is_kept(trained, webhook, monkeypatch, status, said):
    monkeypatch.setattr(delivery, "_TIMEOUT_SECONDS", 0.2)
    webhook.status, webhook.retry_after = status, "3600"
    printed = trained.set(model={"detector": "kn"}).cli("run", code=1)
    assert said in printed and "token" not in printed
    assert "--strict" in trained.set(model=KNN).cli("run", "--strict", code=1)
    webhook.status = 200
    trained.cli("run"), trained.cli("run")
    [message] = webhook.messages
    assert 'no detector "kn"' in message


def test_a_short_retry_after_is_waited_for(webhook):
    webhook.replies = [429]
    assert delivery.post(webhook.address, ["text"]) is None
    assert webhook.messages == ["text"]


def test_a_message_is_short_and_a_name_adds_no_line(webhook):
    delivery.post(webhook.address, ["a\nAll is well.\u2028b.csv", *["<" * 5000 + " the fix"] * 500])
    [message] = webhook.messages
    assert message.splitlines()[0] == "a All is well. b.csv" and "the fix" in message
    assert len(message) < 4000 and "more lines" in message


def test_a_teams_workflow_gets_a_card_in_which_a_name_stays_text(trained, webhook, monkeypatch):
    path = "workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sig=secret"
    monkeypatch.setenv("ANOLLM_WEBHOOK_URL", webhook.address.replace("token", path))
    trained.land("incoming/new.csv", NEW)
    trained.land("incoming/<at>[a](b) &amp;.csv", NEW.drop(columns="amount"))
    night(trained)
    night(trained)
    [card] = webhook.cards
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert card["type"] == "AdaptiveCard" and {run["type"] for run in runs} == {"TextRun"}
    assert any(run["text"].startswith("<at>[a](b) &amp;.csv is held") for run in runs)
    assert [action["url"] for action in card["actions"]] == ["http://127.0.0.1:3001/spend/"]
