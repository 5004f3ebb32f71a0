import duckdb
import pandas as pd
import pytest

from tests.projects import spending


def test_cells_stay_text_in_the_terminal_and_in_exports(explained, tmp_path):
    explained.land("incoming/new.csv", spending(1, first=1000).assign(expense="=1+1", amount="\x1b[2J[bold]"))
    explained.run()
    for shown in explained.cli("queue", "spend"), explained.cli("sql", "FROM spend.raw"):
        assert "[2J[bold]" in shown and "\x1b" not in shown
    explained.cli("sql", "SELECT expense, -1.5 AS x FROM spend.scores", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").to_dict("records") == [{"expense": "'=1+1", "x": -1.5}]


@pytest.mark.parametrize("query", ["FROM spend.score", "CREATE TABLE mine AS SELECT 1"])
def test_a_faulty_query_is_a_mistake(new, query):
    assert "Error" in new.cli("sql", query, code=1)


@pytest.mark.parametrize(("name", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_an_export_keeps_columns_of_one_name_apart(new, tmp_path, name, read):
    new.cli("sql", "SELECT i AS a, -i AS a FROM range(3) AS t(i) ORDER BY i DESC", "--out", tmp_path / name)
    assert read(tmp_path / name).to_numpy().tolist() == [[2, -2], [1, -1], [0, 0]]


def test_a_client_that_holds_the_file_for_writing_stops_nothing(trained):
    (file := trained.root / "warehouse" / "anollm.duckdb").chmod(0o644)  # root may write to it as it is
    with duckdb.connect(file):
        assert trained.cli("sql", "SELECT count(*) AS n FROM spend.raw").split() == ["n", "300"]
