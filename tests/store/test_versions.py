"""Rows that come again, change, or vanish from their file."""

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.pipeline.report import health
from anollm_pipeline.pipeline.train import policy
from tests.projects import Site, spending

NEW = spending(40, first=1000, wrong=3)
ROLES = {"department": "category", "expense": "category", "amount": "number"}
WRONG = "SELECT id FROM spend.review_queue WHERE amount > 5000 ORDER BY id"
AMOUNTS = "SELECT id, amount FROM spend.scores ORDER BY id"


def night(site, name, rows):
    site.land(name, rows)
    return sum(scoring.rows for scoring in site.run())


def changed(rows, position, amount):
    return rows.assign(amount=rows["amount"].mask(rows.index == position, amount))


@pytest.fixture
def keyless(new):
    new.set(key=None, columns=ROLES | {"id": "ignore"}).land("normal/history.csv", spending(200))
    new.run()
    return new


def test_an_ignored_column_makes_no_new_version(trained):
    night(trained, "incoming/export.csv", NEW.assign(loaded_at="Monday"))
    trained.cli("review", "spend", "normal", trained.row_id("R1039"))
    trained.set(columns=ROLES | {"loaded_at": "ignore"})  # after the verdict, which must outlast that
    assert night(trained, "incoming/export.csv", changed(NEW, 0, 61).assign(loaded_at="Tuesday")) == 1
    assert trained.column(WRONG) == ["R1037", "R1038"]


def test_a_new_column_is_kept_and_ends_no_verdict(trained):
    night(trained, "incoming/a.csv", NEW)
    trained.cli("review", "spend", "normal", trained.row_id("R1039"))
    night(trained, "incoming/b.csv", NEW.assign(approver="Kim"))
    assert trained.one("SELECT count(approver) FROM spend.raw") == 40
    assert trained.column(WRONG) == ["R1037", "R1038"]


def test_a_full_export_costs_only_its_changes(trained):
    def size():
        return sum(file.stat().st_size for file in trained.table.layout.path.rglob("*.*"))

    rows, empty = spending(5000, first=1000), size()
    assert night(trained, "incoming/export.csv", rows) == 5000
    first = size() - empty
    assert night(trained, "incoming/export.csv", pd.concat([rows, spending(1, first=9000)])) == 1
    assert size() - empty - first < first / 20
    assert trained.one("SELECT count(*) FROM spend.raw WHERE _source = 'incoming'") == 5001
    counts = "SELECT rows_read, rows_scored, rows_repeated FROM spend.batches WHERE rows_repeated > 0"
    assert trained.sql(counts) == [(5001, 1, 5000)]
    assert health.rows_add_up(trained.table).passed


@pytest.mark.parametrize("names", [["export"] * 3, ["monday", "tuesday", "wednesday"]])
def test_a_value_that_changes_back_is_back(trained, tmp_path, names):
    for name, amount in zip(names, [9000, 90, 9000], strict=True):
        night(trained, f"incoming/{name}.csv", NEW[:1].assign(amount=amount))
        assert trained.column("SELECT amount FROM spend.scores") == [amount]
    assert trained.copy(tmp_path / "copy").run() == []


def test_an_old_file_that_is_moved_or_touched_undoes_no_correction(trained):
    old = trained.land("incoming/a.csv", NEW)
    trained.run()
    night(trained, "incoming/b.csv", NEW[:1].assign(amount=7))
    old = old.rename(old.with_name("archived.csv"))
    assert trained.run() == []
    old.touch()
    assert trained.run() == []


def test_any_series_of_exports_leaves_each_rows_last_value(trained):
    random, expected = np.random.default_rng(0), {}
    for _ in range(8):
        rows = NEW[:6].assign(amount=random.choice([50.0, 60.0], 6))[random.random(6) < 0.7]
        trained.land(f"incoming/{len(expected)}-{random.integers(3)}.csv", rows)
        trained.run()
        expected |= dict(zip(rows["id"], rows["amount"], strict=True))
        assert trained.sql(AMOUNTS) == sorted(expected.items())


def test_a_batch_that_was_held_does_not_replace_a_row_confirmed_since(trained):
    night(trained, "incoming/1.csv", NEW)
    night(trained, "incoming/2.csv", changed(NEW, 0, 7).rename(columns={"department": "dept"}))
    night(trained, "incoming/3.csv", NEW[::-1])
    trained.set(files={"aliases": {"dept": "department"}}).run()
    assert trained.column("SELECT amount FROM spend.scores ORDER BY id") == NEW["amount"].tolist()


def test_a_drop_keeps_the_rows_that_later_files_brought_too(trained):
    fixed = changed(NEW, 0, 61)
    for name, rows in {"1": pd.concat([spending(1, 3000), NEW]), "2": fixed, "3": fixed[::-1]}.items():
        night(trained, f"incoming/{name}.csv", rows)
    figures = "SELECT id, amount, anomaly_score, anomaly_flag FROM spend.scores WHERE id < 'R2' ORDER BY id"
    before = trained.sql(figures)
    assert "39 of them" in trained.cli("drop", "spend", "1.csv")
    assert trained.sql(figures) == before and trained.one("SELECT count(*) FROM spend.scores") == 40
    trained.cli("drop", "spend", "2.csv")
    assert trained.sql(figures) == before
    assert trained.one("SELECT _line FROM spend.typed WHERE id = 'R1039'") == 2
    assert trained.column(WRONG) == ["R1037", "R1038", "R1039"]
    assert trained.run() == [] and health.rows_add_up(trained.table).passed


@pytest.mark.parametrize("key", [["id"], None])
def test_dropped_rows_stay_out_when_their_file_grows(new, key):
    new.set(key=key, columns=ROLES | {"id": "ignore"}).land("normal/history.csv", spending(100))
    text = NEW.to_csv(index=False) + "secret\n"
    night(new, "incoming/log.csv", text)
    new.cli("drop", "spend", "log.csv")
    for line in "R1,Fleet,Fuel,60\n", "R2,Fleet,Fuel,61\n":
        text += line
        assert night(new, "incoming/log.csv", text) == 1
    assert new.column("SELECT id FROM spend.scores ORDER BY id") == ["R1", "R2"]
    assert new.sql("FROM spend.rejects") == []


def test_a_faulty_file_that_was_dropped_can_be_sent_again(trained):
    night(trained, "incoming/export.csv", NEW)
    trained.cli("drop", "spend", "export.csv")
    assert night(trained, "incoming/export.csv", changed(NEW, 5, 61)) == 40


def test_a_month_that_is_sent_again_under_a_new_name_is_noticed(keyless):
    night(keyless, "incoming/may.csv", NEW)
    keyless.cli("review", "spend", "normal", "--where", "id = 'R1039'")
    again = pd.concat([changed(NEW, 3, 61), NEW[5:6]]).sample(frac=1, random_state=0)
    keyless.land("incoming/may-v2.csv", again)
    assert "39 rows of may-v2.csv that came before" in keyless.cli("run")
    assert keyless.column(WRONG) == ["R1037", "R1038"]
    assert keyless.one("SELECT count(*) FROM spend.scores") == 42  # the change, and a second R1005


def test_files_that_share_rows_by_chance_are_no_repeats(keyless):
    few_values = [
        spending(60, first).assign(amount=lambda rows: rows["amount"].round(-1)) for first in (1, 2)
    ]
    for number, rows in enumerate([*few_values, NEW, NEW[:3]]):
        assert night(keyless, f"incoming/{number}.csv", rows) == len(rows)


@pytest.mark.parametrize("key", [["id"], None])
@pytest.mark.parametrize(("position", "added"), [(0, 0), (50, 0), (99, 0), (50, 5), (99, 5)])
def test_a_row_that_is_deleted_from_a_normal_file_stops_training(new, key, position, added):
    history = spending(100)
    new.set(key=key, columns=ROLES | {"id": "ignore"})
    night(new, "normal/history.csv", history)
    edited = pd.concat([history.drop(position), spending(added, first=500)])
    night(new, "normal/history.csv", edited)
    assert new.learned_as_normal() == set(edited["id"])
    assert policy.retrain_due(new.table) is None


@pytest.mark.parametrize("key", [["id"], None])
@pytest.mark.parametrize("order", [1, -1])
def test_rows_that_move_to_another_normal_file_still_train(new, key, order):
    rows = spending(100)
    new.set(key=key, columns=ROLES | {"id": "ignore"}).land("normal/history.csv", rows)
    new.run()
    for name, part in [("2025", rows[:40]), ("history", rows[40:].drop(50))][::order]:
        new.land(f"normal/{name}.csv", part)
    new.run()
    assert new.learned_as_normal() == set(rows["id"]) - {"R50"}


def test_a_deleted_row_that_is_put_back_trains_again(trained):
    for rows in spending(300).drop(7), spending(300):
        trained.land("normal/history.csv", rows)
        trained.run(retrain=True)
    assert len(trained.learned_as_normal()) == 300


@pytest.mark.parametrize("order", ["oldest first", "newest first", "by department"])
def test_the_oldest_rows_stop_training_though_their_file_gains_others(tmp_path, order):
    rows = spending(130).assign(day=pd.date_range("2026-01-01", periods=130).astype(str))
    site = Site.new(tmp_path, time="day")
    for window in rows[:100], rows[10:110], rows[20:130].drop(60):
        by_department = window.sort_values(["department", "amount"])
        site.land(
            "normal/recent.csv",
            {"oldest first": window, "newest first": window[::-1]}.get(order, by_department),
        )
        site.run()
    assert site.learned_as_normal() == set(rows["id"][20:]) - {"R60"}


def test_a_normal_file_that_is_overwritten_each_night_loses_none(trained):
    night(trained, "normal/history.csv", spending(50, first=500))
    assert len(trained.learned_as_normal()) == 350
