"""What the published tables hold, in PostgreSQL, MariaDB and SQLite."""

import random
import shutil
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish import bulk
from anollm_pipeline.pipeline.review.history import end_standing
from anollm_pipeline.pipeline.review.verdicts import Verdict, record
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.store.drop import drop
from anollm_pipeline.store.write_lock import writing
from tests.projects import spending

NOTHING = (0, 0, 0, 0)


def corrected(rows):
    return rows.assign(amount=rows["amount"] + 1)


def dropped(site, name):
    with writing(site.table) as table:
        drop(table, name)


def rescored(site, name, alert_rate):
    with writing(site.set(alert_rate=alert_rate).table) as table:
        list(score(table, [name]))


def test_each_batch_is_one_transaction_and_is_written_once(target):
    assert target.publish() == NOTHING and target.count() == 0
    target.land("a.csv", spending(40, 1000, wrong=3))
    target.land("b.csv", spending(30, 2000, wrong=2))
    assert target.publish()[:2] == (2, 70)
    assert target.count("@findings") > 0
    assert target.publish() == NOTHING
    target.land("c.csv", pd.concat([spending(10, 3000), corrected(spending(40, 1000, wrong=3).tail(4))]))
    assert target.publish()[:2] == (1, 14)
    assert target.count() == 80
    target.check()


def test_verdicts_rescores_and_drops_follow(target):
    site, first = target.site, spending(40, 1000, wrong=3)
    target.land("a.csv", first)
    target.land("b.csv", pd.concat([corrected(first.head(5)), first.iloc[5:7], spending(5, 2000)]))
    target.publish()
    note = 'it\'s "wrong",\n\\. 100% :sure'
    record(site.table, [Verdict(site.row_id("R1039"), "anomaly", note)], "ana")
    assert target.publish()[1::2] == (0, 1)
    assert target.sql("SELECT id, _state FROM @finding_rows WHERE _state != 'open'") == [("R1039", "anomaly")]
    assert target.sql("SELECT note FROM @verdicts") == [(note,)]

    finding = site.one("SELECT _finding FROM spend.verdicts")
    record(site.table, [Verdict(finding, "pending")], standing=True)
    target.publish()
    end_standing(site.table, finding, "ana")
    target.publish()
    assert target.count("@verdicts WHERE ended_at IS NOT NULL") > 0

    flags = target.count("@scores WHERE anomaly_flag")
    rescored(site, "a.csv", 0.4)
    assert target.publish().scores == 35
    assert target.count("@scores WHERE anomaly_flag") > flags
    target.check()

    dropped(site, "b.csv")
    assert target.publish().scores == 5  # the rows that it had corrected, and no others
    target.check()
    target.land("c.csv", first.tail(2))  # unchanged, so they pass to it
    dropped(site, "a.csv")
    target.publish()
    assert target.sql("SELECT id FROM @scores ORDER BY id") == [("R1038",), ("R1039",)]
    target.check()


def test_a_line_that_was_cut_short_is_withdrawn_and_comes_back_with_a_drop(in_postgres):
    target = in_postgres
    text = spending(10, 1000)[["department", "expense", "amount", "id"]].to_csv(index=False)
    target.land("a.csv", text[:-3])
    target.publish()
    target.land("a.csv", text)
    target.publish()
    assert target.count("@scores WHERE id = 'R10'") == 0
    target.check()
    dropped(target.site, target.site.table.stored("incoming")[-1].id)
    target.publish()
    assert target.count("@scores WHERE id = 'R10'") == 1
    target.check()


def test_after_any_changes_the_tables_equal_the_views(in_postgres):
    target, site, chance = in_postgres, in_postgres.site, random.Random(0)
    pool, files = spending(24, 1000, wrong=8), []
    for step in range(14):
        action = chance.choice(["land", "land", "land", "drop", "rescore", "review"]) if files else "land"
        if action == "land":
            rows = pool.sample(10, random_state=chance.randrange(1000))
            files.append(f"{step}.csv")
            target.land(files[-1], pd.concat([rows.head(6), corrected(rows.tail(4))]))
        elif action == "drop":
            dropped(site, files.pop(chance.randrange(len(files))))
        elif action == "rescore":
            rescored(site, chance.choice(files), chance.uniform(0.01, 0.4))
        elif findings := site.column("SELECT _finding FROM spend.findings WHERE state != 'changed'"):
            verdict = Verdict(chance.choice(findings), chance.choice(["normal", "anomaly", "pending"]))
            record(site.table, [verdict], standing=chance.random() < 0.5)
        if chance.random() < 0.6 or step == 13:
            target.publish()
            target.check()


def test_a_batch_that_is_dropped_before_its_turn_gives_back_the_rows_that_it_replaced(in_sqlite):
    target, first = in_sqlite, spending(20, 1000, wrong=2)
    target.publish()
    target.land("a.csv", first)
    target.land("b.csv", pd.concat([corrected(first.tail(5)), spending(1, 2000)]))
    target.sql(
        "CREATE TRIGGER no BEFORE INSERT ON @scores WHEN new.id = 'R2000' BEGIN SELECT raise(ABORT, ''); END"
    )
    with pytest.raises(UserError, match="failed on a row"):
        target.publish()
    assert target.count() == 15
    dropped(target.site, "b.csv")
    target.publish()
    assert target.count() == 20
    target.check()


def test_a_finding_that_had_a_confirmed_row_clears_no_later_one_once_that_is_corrected(in_sqlite):
    target, site = in_sqlite, in_sqlite.site

    def alike(first):
        return spending(3, first).assign(amount="unreadable")

    target.land("a.csv", pd.concat([spending(40, 5000), alike(1000)]))
    [finding] = site.column(
        f"SELECT _finding FROM spend.finding_rows WHERE _row_id = '{site.row_id('R1000')}'"
    )
    record(site.table, [Verdict(site.row_id("R1000"), "anomaly")])
    record(site.table, [Verdict(finding, "normal")])
    target.publish()
    target.land("b.csv", pd.concat([spending(40, 6000), alike(2000)]))
    target.publish()
    assert target.count(f"@findings WHERE verdict_of = '{finding}'") == 0
    target.land("c.csv", spending(1, 1000))
    target.publish()
    assert target.count(f"@findings WHERE verdict_of = '{finding}'") == 0
    target.check()


def test_a_table_that_it_did_not_make_is_left_alone(target):
    target.land("a.csv", spending(10, 1000))
    target.publish()
    target.sql("DROP TABLE @findings")
    target.sql("CREATE TABLE @findings AS SELECT 'ours' AS _batch")
    with pytest.raises(UserError, match="spend_findings exists, and anollm did not make it"):
        target.publish()
    assert target.sql("SELECT * FROM @findings") == [("ours",)] and target.count() == 10
    target.site.set(publish={"url_env": "ERP_URL", "schema": "audit", "prefix": "spend_2"})
    target.publish()
    assert target.count("@2_scores") == 10


def test_another_projects_tables_are_left_alone(in_sqlite):
    target = in_sqlite
    target.land("a.csv", spending(10, 1000))
    target.publish()
    target.site.table.layout.published.unlink()
    with pytest.raises(UserError, match="another anollm project made it"):
        target.publish()
    assert target.count() == 10


def test_lost_tables_and_edited_rows_are_written_again(in_postgres):
    target = in_postgres
    target.land("a.csv", spending(10, 1000, wrong=1))
    target.publish()
    for lost in ("scores", "published"):
        target.sql(f"DROP TABLE @{lost}")
        assert target.publish().scores == 10
        target.check()
    target.sql("DELETE FROM @scores WHERE id = 'R1003'")
    assert "Wrote 10 scores" in target.site.cli("publish", "spend", "--all")
    target.check()


def test_readers_keep_the_old_rows_while_all_are_written_again(target, monkeypatch):
    target.land("a.csv", spending(10, 1000, wrong=1))
    target.land("b.csv", spending(10, 1005, wrong=1))  # which corrects 5 rows of the first
    target.publish()
    target.sql("UPDATE @scores SET anomaly_reason = 'edited'")
    findings, insert, seen = target.count("@findings"), bulk.insert, set()

    def insert_and_read(*arguments):
        written = insert(*arguments)
        seen.add((target.count("@scores WHERE anomaly_reason = 'edited'"), target.count("@findings")))
        return written

    monkeypatch.setattr(bulk, "insert", insert_and_read)
    assert "Wrote 15 scores" in target.site.cli("publish", "spend", "--all")
    assert seen == {(15, findings)}
    target.check()


def test_a_database_that_was_restored_from_a_backup_catches_up(in_sqlite, tmp_path):
    in_sqlite.land("a.csv", spending(10, 1000))
    in_sqlite.publish()
    shutil.copy(tmp_path / "erp.db", tmp_path / "backup.db")
    in_sqlite.land("b.csv", spending(5, 2000))
    in_sqlite.publish()
    shutil.copy(tmp_path / "backup.db", tmp_path / "erp.db")
    assert in_sqlite.publish().scores == 5
    in_sqlite.check()


KEYS = {
    "integer": ("9007199254740993", 2**53 + 1),
    "decimal": ("12345678901234567890.5", Decimal("12345678901234567890.5")),
    "uuid": (str(uuid.UUID(int=7)), uuid.UUID(int=7)),
    "date": ("2026-02-01", date(2026, 2, 1)),
    "timestamp": ("2026-02-01 10:00:00.25", datetime(2026, 2, 1, 10, 0, 0, 250_000)),
    "timestamptz": ("2026-02-01 10:00:00+02", datetime(2026, 2, 1, 8, tzinfo=UTC)),
    'Odd "name" 5%': ("x", "x"),
}


def test_a_key_keeps_its_types_and_its_corrections_are_found(new, postgres, monkeypatch):
    monkeypatch.setenv("ERP_URL", postgres.url)
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    types = {name: name for name in KEYS if name.isalpha()}
    site = new.set(key=["id", *KEYS], publish={"url_env": "ERP_URL", "key_types": types})
    cells = {name: text for name, (text, _) in KEYS.items()}
    site.land("normal/history.csv", spending(300).assign(**cells))
    rows = spending(1, 1000).assign(**cells)
    for name, version in ("a.csv", rows), ("b.csv", corrected(rows)):
        site.land(f"incoming/{name}", version)
        site.run()
        site.cli("publish", "spend")
    [row] = postgres.sql("SELECT * FROM spend_scores")
    assert row[:8] == ("R1000", *(value for _, value in KEYS.values()))
    assert abs(datetime.now(UTC) - row[-1]).total_seconds() < 600


def test_a_key_that_is_not_of_its_type_is_refused_until_the_type_is_changed(in_postgres):
    target = in_postgres
    target.site.set(publish={"url_env": "ERP_URL", "schema": "audit", "key_types": {"ID": "integer"}})
    target.land("a.csv", spending(2, 1000).assign(id=["7", "007"]))
    target.publish()
    assert target.sql("SELECT id FROM @scores") == [(7,), (7,)]
    target.land("b.csv", spending(2, 2000).assign(id=["8", "2.6"]))
    with pytest.raises(UserError, match='"id" has a value that is no integer'):
        target.publish()
    assert target.count() == 2
    target.site.set(publish={"url_env": "ERP_URL", "schema": "audit"})
    assert target.publish().scores == 4
    target.check()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"publish": {"url_env": "postgresql://me:s3cret@127.0.0.1/erp"}}, "name of an environment variable"),
        ({"publish": {"url_env": "ERP_URL", "shema": "audit"}}, 'Did you mean "schema"'),
        ({"publish": {"url_env": "ERP_URL"}, "key": None}, "needs a key"),
        ({}, "not set to publish"),
    ],
)
def test_a_mistake_in_the_settings_is_named(new, settings, expected):
    said = new.set(**settings).cli("publish", "spend", code=1)
    assert expected in said and "s3cret" not in said
