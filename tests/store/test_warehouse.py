import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from anollm_pipeline.store.drop import drop
from anollm_pipeline.store.write_lock import writing
from tests.projects import Site, spending


def test_a_connection_that_stays_open_sees_all_that_comes(new):
    new.cli("queue", "spend")
    with new.connect() as analyst:
        assert analyst.sql("FROM spend.scores").fetchall() == []
        new.land("normal/history.csv", spending(100))
        new.land("incoming/new.csv", spending(10, first=1000, wrong=1))
        new.run()
        assert analyst.sql("SELECT id FROM spend.review_queue LIMIT 1").fetchall() == [("R1009",)]
        counts = "SELECT count(*), (SELECT sum(rows_read) FROM spend.batches) FROM spend.raw"
        assert analyst.sql(counts).fetchall() == [(110, 110)]


def test_the_next_command_repairs_a_moved_project(trained, tmp_path):
    trained.land("incoming/new.csv", spending(10, first=1000))
    trained.run()
    moved = Site(trained.root.rename(tmp_path / "Kim's [new] x=1 place"))
    assert moved.cli("sql", "SELECT count(*) AS n FROM spend.scores").split() == ["n", "10"]
    moved.land("incoming/more.csv", spending(10, first=1005))
    moved.run()
    assert moved.one("SELECT count(*) FROM spend.scores") == 15


def test_a_newer_format_is_refused(trained):
    trained.table.layout.format.write_text('{"version": 99}')
    assert "Upgrade" in trained.cli("run", code=1)


def test_git_sees_the_project_file_and_no_rows(trained):
    subprocess.run(["git", "init", "--quiet", trained.root], check=True)
    status = ["git", "-C", trained.root, "status", "--porcelain", "--untracked-files"]
    assert subprocess.check_output(status, text=True) == "?? dagster_project.toml\n"


def test_a_table_that_is_added_during_a_run_keeps_its_views(trained, tmp_path):
    spending(50).to_csv(tmp_path / "other.csv", index=False)
    with writing(trained.table):
        trained.cli("init", "other", tmp_path / "other.csv")
    assert trained.sql("FROM other.scores") == []


def test_odd_characters_in_the_path_stop_nothing(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    site = trained.copy(tmp_path / "what? a\\b 5%20")
    for name in "ab":
        site.land(f"incoming/{name}.csv", spending(10 + ord(name), first=1000, wrong=1))
        assert "Scored" in site.cli("run")
    site.cli("review", "spend", "anomaly", "--where", "amount > 5000")
    site.cli("drop", "spend", "a.csv")
    assert site.cli("sql", "SELECT count(*) AS n FROM spend.scores").split() == ["n", "108"]
    assert (site.root / "warehouse" / "dagster" / "history" / "runs.db").exists()


def test_a_read_only_copy_at_another_path_can_be_read(trained, tmp_path, monkeypatch):
    trained.land("incoming/new.csv", spending(10, first=1000, wrong=1))
    trained.run()
    moved = Site(trained.root.rename(tmp_path / "archive"))
    before = {file: file.stat().st_mtime_ns for file in moved.root.rglob("*")}
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # root may write anywhere
    assert "R1009" in moved.cli("queue", "spend") and "live" in moved.cli("models", "spend")
    assert moved.cli("sql", "SELECT count(*) AS n FROM spend.scores").split() == ["n", "10"]
    assert {file: file.stat().st_mtime_ns for file in moved.root.rglob("*")} == before


def test_commands_work_beside_drops(trained):
    for number in range(12):
        trained.land(f"incoming/{number}.csv", spending(5, first=1000 + 10 * number, wrong=1))
    trained.run()

    def drop_all():
        for number in range(12):
            with writing(trained.table) as table:
                drop(table, f"{number}.csv")

    with ThreadPoolExecutor(1) as thread:
        dropping = thread.submit(drop_all)
        while not dropping.done():
            trained.cli("queue", "spend")
            trained.cli("sql", "SELECT count(*) FROM spend.raw, spend.batches")
        dropping.result()
    assert "is empty" in trained.cli("queue", "spend")
