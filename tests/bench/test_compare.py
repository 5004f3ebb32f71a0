import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from anollm_pipeline.cli.bench import bench
from anollm_pipeline.errors import UserError


def table(seed, count=200):
    values = np.random.default_rng(seed).normal(size=(count, 3))
    values[:10] += 5
    return pd.DataFrame(values, columns=["x", "y", "z"]).assign(is_anomaly=np.arange(count) < 10)


def run(*arguments):
    return CliRunner().invoke(bench, list(map(str, arguments)))


def test_a_folder_is_compared_past_failures_and_resumed(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    data.mkdir()
    table(0).to_csv(data / "=first.csv", index=False)
    np.savez(data / "second.npz", X=table(1).iloc[:, :3].to_numpy(), y=table(1)["is_anomaly"].to_numpy(int))
    (data / "corrupt.npz").write_text("not an archive")
    (data / "notes.md").write_text("not data")

    first = run(data, "--detectors", "prenet,knn", "--detectors", "pca", "--seeds", 2, "--out", out)
    assert isinstance(first.exception, UserError)
    assert "prenet on second" in str(first.exception)
    assert "corrupt.npz must hold" in str(first.exception)
    runs = pd.read_csv(out / "runs.csv")
    assert len(runs) == 8
    assert set(runs["set"]) == {"'=first", "second"}
    assert (runs["auc_roc"] > 0.99).all()
    assert (runs[["train_seconds", "rows_per_second", "peak_mb"]] > 0).all().all()
    assert len(pd.read_csv(out / "summary.csv")) == 4
    assert all((out / name).read_bytes().startswith(b"\x89PNG") for name in ("results.png", "ranks.png"))

    (data / "corrupt.npz").unlink()
    again = run(data, "--detectors", "knn,pca", "--seeds", 2, "--out", out)
    assert (again.exit_code, again.stdout) == (0, first.stdout)
    assert pd.read_csv(out / "runs.csv").equals(runs)

    table(2).to_csv(data / "=first.csv", index=False)
    run(data, "--detectors", "knn", "--seeds", 2, "--out", out)
    assert pd.read_csv(out / "runs.csv")["set"][8:].tolist() == ["'=first"] * 2


def test_a_fixed_pair_reports_each_kind_and_learns_nothing_from_columns_that_training_lacks(tmp_path):
    table(0)[10:].drop(columns="is_anomaly").to_parquet(tmp_path / "history.parquet")
    test = table(1, 400).rename(columns={"is_anomaly": "bad", "x": "X "})
    test.loc[10:59, "bad"] = True  # these rows are like any other, so only a leak could find them
    test["fault"] = ["shifted"] * 10 + ["hidden"] * 50 + [None] * 340
    test.assign(hint=100 * test["bad"]).to_parquet(tmp_path / "test.parquet")
    arguments = [
        "--label",
        "bad",
        "--by",
        "fault",
        "--detectors",
        "knn",
        "--seeds",
        1,
        "--out",
        tmp_path / "out",
    ]
    result = run(tmp_path / "test.parquet", "--train", tmp_path / "history.parquet", *arguments)
    lines = [[cell.strip() for cell in line.split("|")] for line in result.stdout.splitlines()]
    aucs = {line[2]: float(line[3]) for line in lines if len(line) == 5 and line[1] == "test"}
    assert aucs == pytest.approx({"shifted": 1, "hidden": 0.5}, abs=0.15)
    assert pd.read_csv(tmp_path / "out" / "runs.csv").loc[0, ["training_rows", "test_rows"]].tolist() == [
        190,
        400,
    ]


def test_cross_validation_of_texts_embeds_each_once_and_measures_each_runs_own_memory(
    tmp_path, tiny_base_model
):
    texts = [f"{'urgent prize' if row < 9 else 'team lunch'} {row}" for row in range(60)]
    pd.DataFrame({"text": texts, "is_anomaly": np.arange(60) < 9}).to_csv(tmp_path / "memos.csv", index=False)
    out = tmp_path / "out"
    result = run(
        *(tmp_path / "memos.csv", "--folds", 3, "--column", "text=text", "--reuse-embeddings", "--out", out),
        *("--set", f"text_model={tiny_base_model}", "--detectors", "knn,lof"),
    )
    assert result.exit_code == 0, result.exception
    runs = pd.read_csv(out / "runs.csv")
    assert runs["hidden_anomalies"].tolist() == [6, 0] * 3
    assert runs["peak_mb"].iloc[-1] < runs["peak_mb"].iloc[0]  # only the first run loads the sentence model
    assert any((out / "embeddings").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv"], "no file or folder"),
        (["--label", "anomaly"], 'Did you mean "is_anomaly"'),
        (["--folds", 1], "greater than or equal to 2"),
        (["--cross-validate", "--contamination", 0.1], "Leave out"),
        (["--column", "x=numbre"], "'number'"),
    ],
)
def test_mistakes(arguments, message, tmp_path):
    table(0).to_csv(tmp_path / "set.csv", index=False)
    error = run(tmp_path / "set.csv", *arguments, "--out", tmp_path / "out").exception
    assert isinstance(error, UserError)
    assert message in str(error)


def test_another_programs_file_is_not_overwritten(tmp_path):
    table(0).to_csv(tmp_path / "runs.csv")
    before = (tmp_path / "runs.csv").read_bytes()
    assert "not a file of results" in str(run(tmp_path / "runs.csv", "--out", tmp_path).exception)
    assert (tmp_path / "runs.csv").read_bytes() == before
