import pandas as pd
import pytest

from anollm_pipeline.pipeline.intake import raw
from anollm_pipeline.pipeline.report import health, problems
from tests.projects import spending
from tests.sources.taking import take

NEW = spending(20, first=1000, wrong=1)
FIGURES = "SELECT id, department, amount, anomaly_score FROM spend.scores ORDER BY id"


def test_a_file_saved_abroad_scores_like_the_clean_one(trained, tmp_path):
    other = trained.copy(tmp_path / "other")
    trained.land("incoming/new.csv", NEW)
    shouted = NEW[["amount", "id", "expense", "department"]].rename(columns={"department": " DEPARTMENT "})
    text = "Spending;;;\r\n\r\n" + shouted.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    other.land("incoming/new.csv", text.encode("utf-16"))
    trained.run(), other.run()
    assert len(other.sql(FIGURES)) == 20
    assert other.sql(FIGURES) == trained.sql(FIGURES)


def test_a_new_column_is_reported_and_kept_in_raw(trained):
    trained.land("incoming/new.csv", NEW.assign(approver="Kim"))
    trained.run()
    [(state, message)] = trained.sql("SELECT state, message FROM spend.batches WHERE file = 'new.csv'")
    assert state == "scored"
    assert "approver" in message
    assert trained.one("SELECT count(approver) FROM spend.raw") == 20


@pytest.mark.parametrize(("second", "state"), [(NEW["expense"], "scored"), ("Other", "held")])
def test_repeated_columns_must_agree(trained, second, state):
    trained.land("incoming/new.csv", NEW.assign(second=second).rename(columns={"second": "expense"}))
    trained.run()
    assert trained.states()["new.csv"] == state


def test_a_renamed_column_holds_its_batch_until_it_has_an_alias(trained):
    held = trained.land("incoming/a.csv", NEW.rename(columns={"department": "departments"}))
    trained.land("incoming/b.csv", spending(5, first=2000))
    trained.run()
    assert trained.states() == {"history.csv": "learned", "a.csv": "held", "b.csv": "scored"}
    message = trained.one("SELECT message FROM spend.batches WHERE state = 'held'")
    assert '"departments" = "department" under [tables.spend.files.aliases]' in message
    assert not problems.as_checks(trained.table)["no_held_batches"].passed

    held.unlink()
    trained.set(files={"aliases": {"departments": "department"}}).run()
    assert trained.one("SELECT count(department) FROM spend.scores") == 25
    assert problems.as_checks(trained.table)["no_held_batches"].passed
    assert list(trained.models()) == ["v1"]


def test_a_batch_that_was_held_does_not_replace_newer_rows(trained):
    trained.land("incoming/a.csv", NEW.rename(columns={"department": "dept"}))
    trained.land("incoming/b.csv", NEW[:3].assign(amount=7.0))
    trained.run()
    trained.set(files={"aliases": {"dept": "department"}}).run()
    assert trained.sql("SELECT count(*), count(*) FILTER (amount = 7) FROM spend.scores") == [(20, 3)]


def test_a_file_with_no_header_leaks_no_cell_into_its_message(trained):
    trained.land("incoming/a.csv", NEW.to_csv(index=False, header=False))
    trained.run()
    message = trained.one("SELECT message FROM spend.batches WHERE state = 'held'")
    assert not any(str(cell) in message for cell in NEW.iloc[0])


def test_bad_lines_and_bad_keys_are_rejects(trained):
    lines = NEW.to_csv(index=False).splitlines()
    lines += ["R1,Fleet", "R2,Fleet,Fuel,5,6,7", ",Fleet,Fuel,60", "R1000,Fleet,Fuel,61", "Total,1234"]
    trained.land("incoming/new.csv", "\n".join(lines) + "\n")
    trained.run()
    rejects = dict(trained.sql("SELECT line, reason FROM spend.rejects WHERE file = 'new.csv'"))
    assert list(rejects) == [22, 23, 24, 25, 26]
    assert "key is missing" in rejects[24]
    assert "same key" in rejects[25]
    counts = "SELECT rows_read, rows_scored, rows_rejected FROM spend.batches WHERE file = 'new.csv'"
    assert trained.sql(counts) == [(25, 20, 5)]
    assert health.rows_add_up(trained.table) == (True, "25 rows were read, 20 scored and 5 rejected in all.")


def test_junk_holds_up_no_other_batch(trained):
    junk = {"empty.csv": "", "header.csv": NEW[:0], "corrupt.xlsx": b"PK\x03\x04junk", "notes.pdf": b"%PDF\0"}
    for name, content in (junk | {"~$book.xlsx": b"x", ".DS_Store": b"\0", "r[1]'s.csv": NEW}).items():
        trained.land(f"incoming/{name}", content)
    trained.run()
    assert trained.states() == {
        "history.csv": "learned",
        "header.csv": "scored",
        "corrupt.xlsx": "held",
        "notes.pdf": "held",
        "r[1]'s.csv": "scored",
    }
    assert trained.one("SELECT count(*) FROM spend.scores") == 20


def test_a_copy_that_stalled_in_a_cell_leaves_no_cut_row(new):
    new.set(key=None, columns={"id": "ignore"}).land("normal/history.csv", spending(100))
    text = NEW.to_csv(index=False)
    new.land("incoming/new.csv", text[: text.index("\nR1010") - 3])
    new.run()
    new.land("incoming/new.csv", text)
    new.run()
    assert new.column("SELECT amount FROM spend.scores ORDER BY id") == NEW["amount"].tolist()


def test_a_stalled_copy_that_was_held_gives_way_to_the_whole_file(trained):
    whole = NEW.to_parquet()
    trained.land("incoming/new.parquet", whole[:500])
    trained.run()
    trained.land("incoming/new.parquet", whole)
    trained.run()
    assert trained.column("SELECT state FROM spend.batches WHERE _source = 'incoming'") == ["scored"]


def test_the_same_content_is_taken_once_for_each_folder(trained):
    first = trained.land("incoming/a.csv", NEW)
    trained.land("incoming/b.csv", NEW)
    assert len(trained.run()) == 1
    first.rename(trained.table.landing("normal") / "a.csv")
    assert trained.run() == []
    counts = "SELECT _source, count(*) FROM spend.raw GROUP BY ALL ORDER BY ALL"
    assert trained.sql(counts) == [("incoming", 20), ("normal", 320)]


def test_overwritten_and_deleted_files_keep_their_rows(trained):
    for night in range(3):
        export = trained.land("incoming/export.csv", spending(10, first=1000 + 10 * night))
        trained.run()
    export.unlink()
    trained.run()
    assert trained.sql("SELECT count(*), count(DISTINCT _batch) FROM spend.scores") == [(30, 3)]


def test_identical_lines_without_a_key_are_two_rows_across_chunks(new, monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 16)
    new.set(key=None).land("normal/history.csv", spending(100).drop(columns="id"))
    rows = pd.concat([NEW, NEW, NEW[:1]]).drop(columns="id")
    new.land("incoming/export.csv", rows)
    new.land("incoming/may/export.csv", rows[:1])
    new.run()
    new.land("incoming/export.csv", rows[::-1])  # the same rows again, so they replace the first ones
    new.run()
    assert new.sql("SELECT count(*), count(DISTINCT _row_id) FROM spend.scores") == [(42, 42)]


def test_a_new_key_stores_no_row_twice(new):
    new.set(key=None).land("normal/a.csv", spending(50))
    take(new)
    new.set(key=["id"]).land("normal/b.csv", spending(10, first=100))
    new.land("normal/all.csv", pd.concat([spending(50), spending(5, first=200)]))
    take(new)
    [held] = new.table.held()
    assert held.file == "all.csv" and "50 of its rows came before" in held.held
    new.cli("drop", "spend", "a.csv")
    assert take(new) == [55] and new.one("SELECT count(*) FROM spend.raw") == 65
