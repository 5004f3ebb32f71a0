import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from anollm_pipeline.cli import main
from anollm_pipeline.files import xlsx
from anollm_pipeline.scan.score import ADDED
from tests.findings.purchases import history, plus

SMALL = ("--preset", "small", "--steps", "60")
KNN = ("--detector", "knn")


def spending(count, seed, faults=0):
    random = np.random.default_rng(seed)
    shop = random.choice(["Deli", "=1+1", "[bold]Inn"], count)
    amount = pd.Series(shop).map({"Deli": 10, "=1+1": 50, "[bold]Inn": 120}) * random.lognormal(0, 0.2, count)
    bad = np.isin(np.arange(count), np.arange(faults) * 50 + 7)
    amount[bad] *= 1000.0 ** np.arange(1, faults + 1)
    ids = [f"{seed}{n:05}" for n in range(count)]
    return pd.DataFrame({"id": ids, "shop": shop, "amount": amount.round(2), "bad": bad})


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spending(300, 1).drop(columns="bad").to_csv("normal.csv", index=False)
    spending(200, 0, faults=2).to_csv("new.csv", index=False)
    return lambda *arguments: CliRunner().invoke(main, ["scan", *arguments], catch_exceptions=False)


def test_against_normal_rows(scan, tmp_path):
    with (tmp_path / "new.csv").open("a") as file:
        file.write("000200,Deli,abc,true\nshort,row\n")
    result = scan("new.csv", "--normal", "normal.csv", "--label", "bad", "--out", "out.csv", *SMALL)
    assert result.exit_code == 0, result.output
    assert (
        "202 rows read, 1 rejected, 201 scored" in result.stdout
        and "line 203: it has 2 cells" in result.stderr
    )
    assert '"id" is left out' in result.stderr
    assert {int(line) for line in re.findall(r"^line (\d+)", result.stdout, re.M)[:3]} == {9, 59, 202}
    assert "AUC 1.000, average precision 1.000" in result.stdout and "[bold]Inn" in result.stdout

    given, out = pd.read_csv("new.csv", dtype=str)[:-1], pd.read_csv("out.csv", dtype=str)
    assert list(out) == [*given, *ADDED]
    assert out[list(given)].equals(given.replace("=1+1", "'=1+1"))
    assert (out["anomaly_flag"][[7, 57, 200]] == "true").all() and "abc" in out["anomaly_reason"][200]


def test_against_itself_no_row_is_its_own_neighbour(scan):
    spending(200, 0, faults=1).drop(columns="bad").to_parquet("new.parquet")
    assert scan("new.parquet", "--out", "out.parquet", *KNN).exit_code == 0
    out = pd.read_parquet("out.parquet")
    assert out.drop(columns=ADDED).equals(pd.read_parquet("new.parquet"))
    assert out["anomaly_score"].idxmax() == 7 and out["anomaly_flag"][7] and out["anomaly_flag"].sum() < 6
    assert out.sort_values("anomaly_score")["anomaly_percentile"].is_monotonic_increasing

    # Its own output holds the same features, so it gets the same scores.
    again = scan("out.parquet", "--out", "again.parquet", *KNN)
    assert "earlier scan" in again.stderr and pd.read_parquet("again.parquet").equals(out)


def test_a_workbook_gets_numbers_as_numbers_and_codes_as_typed(scan, monkeypatch):
    assert scan("new.csv", "--normal", "normal.csv", "--out", "out.xlsx", *KNN).exit_code == 0
    given, (_, first, *_) = (
        pd.read_csv("new.csv", dtype={"id": str}),
        openpyxl.load_workbook("out.xlsx").active.values,
    )
    assert list(first[:3]) == given.iloc[0].tolist()[:3]
    monkeypatch.setattr(xlsx, "MAX_ROWS", 100)
    assert "100 rows in a sheet" in scan("new.csv", "--normal", "absent.csv", "--out", "out.xlsx").stderr


def test_a_label_is_no_feature(scan):
    rows = spending(400, 0).assign(bad=np.random.default_rng(1).random(400) < 0.2)
    rows.to_csv("new.csv", index=False)
    auc = float(re.search(r"AUC (\d\.\d+)", scan("new.csv", "--label", "BAD", *KNN).stdout)[1])
    assert 0.35 < auc < 0.65


def test_a_renamed_column_is_named_with_its_alias(scan):
    spending(50, 0).rename(columns={"shop": "shops"}).to_csv("new.csv", index=False, sep=";", decimal=",")
    assert '--alias "shops=shop"' in scan("new.csv", "--normal", "normal.csv", *KNN).stderr
    result = scan("new.csv", "--normal", "normal.csv", "--alias", "shops=shop", *KNN)
    assert "50 scored" in result.stdout and '"bad" is not among' in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new.csv", "--out", "./new.csv"], "would overwrite"),
        (["new.csv", "--normal", "normal.csv", "--out", "normal.csv"], "would overwrite"),
        (["new.csv", "--out", "out.xls"], "must end in"),
        (["new.csv", "--label", "bed"], 'Did you mean "bad"'),
        (["new.csv", "--detector", "kn"], 'Did you mean "knn"'),
        (["new.csv", "--preset", "huge"], "preset"),
        (["new.csv", "--column", "shop"], "with = between"),
        (["absent.csv"], "Cannot read absent.csv"),
        (["few.csv"], "at least 40 normal rows, and there are 5"),
    ],
)
def test_mistakes_end_with_a_message_and_change_nothing(scan, tmp_path, arguments, message):
    spending(5, 0).to_csv("few.csv", index=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = scan(*arguments)
    assert result.exit_code == 1 and message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_every_unreadable_amount_is_flagged_and_they_make_one_finding(scan):
    rows = spending(3000, 0).drop(columns="bad").astype({"amount": object})
    rows.loc[np.arange(122) * 20, "amount"] = [f"see note {number}" for number in range(122)]
    rows.to_csv("new.csv", index=False)
    result = scan("new.csv", "--out", "out.parquet", *KNN)
    assert pd.read_parquet("out.parquet")["anomaly_flag"][np.arange(122) * 20].all()
    assert result.stdout.count("flagged: check") == 1 and "and 113 more" in result.stdout


def test_a_file_by_itself_shows_its_duplicates(scan):
    rows = history()
    plus(rows, rows.nlargest(1, "amount")).to_csv("new.csv", index=False)
    assert re.search(r"flagged: duplicate, .* with line \d+\n.*same amount", scan("new.csv", *KNN).stdout)
