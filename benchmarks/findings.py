"""Measures findings on real card spending and payables: the schemes found, and how many other findings there are.

python benchmarks/findings.py DATA [PART...] [--preset NAME] [--keep DIR]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
from planting import card_schemes, paid_twice

from anollm_pipeline import AnoLLM

LEARNED_STATEMENTS = 3


def report(name: str, history: pd.DataFrame, rows: pd.DataFrame, preset: str) -> None:
    """A case is found if one of its rows is in a finding. Other findings are those with no planted row."""
    found = AnoLLM(preset, random_state=0).fit(history).findings(rows[list(history)])
    flagged = np.isin(np.arange(len(rows)), found["rows"].explode().to_numpy(int))
    cases = rows.assign(found=flagged).groupby(["fault", "case"])["found"].any()
    is_planted = rows["fault"].notna().to_numpy()
    others = found[[not is_planted[positions].any() for positions in found["rows"]]]
    print(
        f"{name}: "
        + ", ".join(f"{fault} {share:.2f}" for fault, share in cases.groupby("fault").mean().items())
    )
    print(
        f"  other findings {len(others) / len(rows):.2%} of the rows, {others['kind'].value_counts().to_dict()}; "
        f"other rows flagged {flagged[~is_planted].mean():.1%}",
        flush=True,
    )


def schemes(data: Path, preset: str, _: Path) -> None:
    history, rows = (pd.read_parquet(data / "cards" / f"{name}.parquet") for name in ("history", "schemes"))
    report("cards/schemes", history, rows, preset)


def payables(data: Path, preset: str, _: Path) -> None:
    history, rows = (
        pd.read_parquet(data / "payables" / f"{name}.parquet") for name in ("history", "planted")
    )
    report("payables", history, rows, preset)


def other_months(data: Path, preset: str, _: Path) -> None:
    statements = _statements(data)
    history, rows = (pd.concat(list(statements.values())[part]) for part in (slice(3), slice(3, 6)))
    report("cards, April to June", history, card_schemes(rows, seed=0), preset)


def other_retypings(data: Path, preset: str, _: Path) -> None:
    rows = pd.read_parquet(data / "payables" / "history.parquet")
    is_march = rows["date"] >= "2010-03-01"
    report("payables, March", rows[~is_march], paid_twice(rows[is_march], seed=0), preset)


def year(data: Path, preset: str, project: Path) -> None:
    """Learn three statements, then score the others through the pipeline, with no verdict and no retrain."""

    def anollm(*arguments: object) -> None:
        command = [sys.executable, "-m", "anollm_pipeline.cli", "--project", project, *arguments]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)

    files = []
    project.mkdir(parents=True, exist_ok=True)
    for name, rows in _statements(data).items():
        rows.to_parquet(file := project / f"{name}.parquet")
        files.append(file)
    anollm("init", "cards", *files[:LEARNED_STATEMENTS], "--preset", preset)
    for file in files[LEARNED_STATEMENTS:]:
        file.rename(project / "warehouse" / "landing" / "cards" / "incoming" / file.name)
    anollm("run")
    with duckdb.connect(project / "warehouse" / "anollm.duckdb", read_only=True) as db:
        found = db.sql("SELECT file, kind FROM cards.findings JOIN cards.batches USING (_batch)").df()
        batches = db.sql("FROM cards.batches WHERE state = 'scored'").df().set_index("file")
    months = pd.crosstab(found["file"], found["kind"])
    shares = pd.DataFrame(
        {"row": months["row"], "all": months.sum(axis=1), "flagged": batches["rows_flagged"]}
    )
    shares = shares.div(batches["rows_scored"], axis=0)
    print(months.join(shares.map("{:.2%}".format).add_suffix(" %")).to_string())
    print(
        f"cards/year, the worst month: row findings {shares['row'].max():.2%}, all {shares['all'].max():.2%}"
    )


def _statements(data: Path) -> dict[str, pd.DataFrame]:
    rows = pd.read_parquet(data / "cards" / "year.parquet")
    return {
        name: own.drop(columns="statement").reset_index(drop=True) for name, own in rows.groupby("statement")
    }


PARTS: dict[str, Callable[[Path, str, Path], None]] = {
    part.__name__: part for part in (schemes, payables, other_months, other_retypings, year)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with cards/ and payables/")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the project of `year`")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for part in given.parts or PARTS:
            PARTS[part](given.data, given.preset, given.keep or Path(scratch))
