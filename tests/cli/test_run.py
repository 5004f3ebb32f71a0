import shutil
import subprocess
import sys

import pytest

from tests.projects import SMALL, Site, spending


def test_an_empty_table_says_where_to_put_files(new):
    assert "landing/spend/normal" in new.cli("run")
    new.land("incoming/new.csv", spending(5))
    assert "until a model is trained" in new.cli("run")
    assert "no normal rows" in new.cli("run", "--retrain", code=1)
    assert 'Did you mean "spend"' in new.cli("run", "spent", code=1)


def test_one_tables_fault_does_not_stop_the_next(trained):
    file = trained.root / "dagster_project.toml"
    file.write_text('[tables.broken]\n[tables.broken.model]\ndetector = "kn"\n' + file.read_text())
    trained.land("incoming/new.csv", spending(5, first=1000))
    said = trained.cli("run", code=1)
    assert 'Did you mean "knn"' in said and "spend: Scored 5 rows" in said


@pytest.mark.parametrize("arguments", [["run"], ["queue", "spend"], ["--help"]])
def test_everyday_commands_import_little(trained, arguments):
    trained.land("incoming/new.csv", spending(5, first=1000, wrong=1))
    trained.run()
    command = [sys.executable, "-X", "importtime", "-m", "anollm_pipeline.cli", *arguments]
    imports = subprocess.run(command, cwd=trained.root, capture_output=True, text=True, check=True).stderr
    assert not {"dagster", "pandas", "pyarrow", "torch"} & set(imports.split())


def test_six_real_months_end_with_every_row_accounted_for(tmp_path, shared_data):
    site, months = Site(tmp_path), shared_data / "cards" / "months"
    site.cli("init", "spend", months / "2017-07.xls", months / "2017-08.xls")
    site.set(model=SMALL | {"steps": 150}, quiet_seconds=0, retrain={"tolerance": 1})

    def arrive(month, folder="incoming"):
        shutil.copy(months / f"{month}.xls", site.table.landing(folder))
        return site.cli("run")

    assert "New columns" in arrive("2017-09")
    # A row that only a scheme flagged would be no label.
    worst = site.one("SELECT _row_id FROM spend.review_queue WHERE _cause IS NOT NULL LIMIT 1")
    site.cli("review", "spend", "anomaly", worst)
    assert '"Directorates" = "Directorate"' in arrive("2017-10")
    site.set(files={"aliases": {"Directorates": "Directorate"}})
    assert "2017-10.xls, 2017-11.xls" in arrive("2017-11")
    site.cli("review", "spend", "normal", "--where", "_batch LIKE '2017-11%'")
    assert "Trained v2" in arrive("2017-09", "normal")
    assert site.column(f"SELECT _is_anomaly FROM spend.binned WHERE _row_id = '{worst}'") == [True]
    site.cli("rescore", "spend", "2017-11.xls")
    site.cli("rollback", "spend")
    arrive("2018-01")

    batches = site.sql("""
        SELECT left(file, 7), state, _model, rows_read,
            rows_read - rows_rejected = (SELECT count(*) FROM spend.raw WHERE raw._batch = batches._batch),
            rows_scored = (SELECT count(*) FROM spend.scores WHERE scores._batch = batches._batch)
        FROM spend.batches""")
    assert [batch[:3] for batch in batches] == [
        ("2017-07", "learned", None),
        ("2017-08", "learned", None),
        ("2017-09", "scored", "v1"),
        ("2017-10", "scored", "v1"),
        ("2017-11", "scored", "v2"),
        ("2017-09", "learned", None),
        ("2018-01", "scored", "v1"),
    ]
    assert all(batch[4] and batch[5] for batch in batches)
    assert sum(batch[3] for batch in batches[2:5]) == 14_458  # the rows of cards/planted.parquet
    assert site.one("SELECT count(*) FROM spend.review_queue JOIN spend.verdicts USING (_row_id)") == 0
