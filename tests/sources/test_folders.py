import os
import threading

import pytest

from tests.projects import spending

NEW = spending(20, first=1000, wrong=1)


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux tells that a file is open for writing")
def test_a_file_that_is_open_for_writing_is_left(trained):
    text = NEW.to_csv(index=False)
    with trained.land("incoming/new.csv", text[:200]).open("a") as file:
        assert trained.run() == []
        file.write(text[200:])
    assert [scoring.rows for scoring in trained.run()] == [20]


def test_a_file_that_grows_during_the_quiet_time_is_left(trained):
    text = NEW.to_csv(index=False)
    trained.set(quiet_seconds=0.3).land("incoming/new.csv", text[:100])
    done = threading.Event()

    def grow():
        while not done.wait(0.02):
            trained.land("incoming/new.csv", text[:200])

    copier = threading.Thread(target=grow)
    copier.start()
    try:
        assert trained.run() == []
    finally:
        done.set()
        copier.join()
    trained.land("incoming/new.csv", text)
    assert [scoring.rows for scoring in trained.run()] == [20]


def test_other_folders_and_globs_replace_the_landing_folders(new):
    for name, rows in {"past/2025/a.csv": spending(100), "now/x-1.csv": NEW, "now/y.csv": NEW[:3]}.items():
        (new.root / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(new.root / name, index=False)
    new.set(source={"normal": "past", "incoming": ["now/x-*.csv"]}).run()
    assert new.states() == {"2025/a.csv": "learned", "x-1.csv": "scored"}


@pytest.mark.parametrize(
    ("normal", "incoming"), [("data", "data/new"), ("data/old", "data"), ("data/*/*.csv", "data/*/b*.csv")]
)
def test_a_source_inside_the_other_keeps_its_files(new, normal, incoming):
    for name, rows in {"data/old/a.csv": spending(100), "data/new/b.csv": NEW}.items():
        (new.root / name).parent.mkdir(parents=True)
        rows.to_csv(new.root / name, index=False)
    new.set(source={"normal": normal, "incoming": incoming}).run()
    assert new.sql("SELECT _source, rows_read FROM spend.batches") == [("normal", 100), ("incoming", 20)]


def test_the_warehouse_is_no_part_of_a_folder_around_it(new):
    spending(100).to_csv(new.root / "history.csv", index=False)
    new.set(source={"normal": "."}).run()
    new.run()
    assert [file for file in new.states() if file.startswith("warehouse")] == []
    assert new.states()["history.csv"] == "learned"
