import subprocess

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
