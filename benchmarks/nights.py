"""Runs many small nights of one synthetic table, and compares the cost of the last with that of the tenth.

Each night lands a file and calls `anollm run`, with its Dagster run. Now and then there is also a verdict, a
retrain or a held file. All is in one process and the detector is `knn`, so neither imports nor a network hide
what grows with the history. The last nights take turns with the first ones of a second project, so that other
load on the machine weighs on both alike. The folder keeps the project, and a second call goes on from there.

    python benchmarks/nights.py /tmp/nights
"""

import io
import os
import statistics
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd

from anollm_pipeline.cli import main as anollm

_ROWS = 200
_REVIEW_EVERY, _RETRAIN_EVERY, _HELD_EVERY = 5, 30, 45  # nights
_TIMED = 9  # nights of each project, whose median stands for one
_PROJECT = """\
[tables.spend]
key = "id"
time = "day"
quiet_seconds = 0
model = { detector = "knn", vectors = "tfidf" }
retrain = { max_rows = 2000 }
"""


def rows(night: int, count: int, prefix: str) -> pd.DataFrame:
    """The last amount of each incoming file is wrong."""
    random = np.random.default_rng([night, count])
    kind = random.integers(0, 3, count)
    amounts = np.array([15, 60, 140])[kind] * random.lognormal(0, 0.2, count)
    amounts[-1] *= 100 if prefix == "N" else 1
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(
        night - random.integers(0, count // _ROWS * 7, count), "D"
    )
    return pd.DataFrame(
        {
            "id": [f"{prefix}{night:03}-{number:04}" for number in range(count)],
            "day": days,
            "expense": np.array(["Paper", "Fuel", "Hotels"])[kind],
            "amount": amounts.round(2),
        }
    )


def command(folder: Path, *arguments: str) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        anollm(["--project", str(folder), *arguments], standalone_mode=False)


def one_night(folder: Path, night: int) -> dict[str, float]:
    landing = folder / "warehouse" / "landing" / "spend"
    rows(night, _ROWS, "N").to_csv(landing / "incoming" / f"{night:03}.csv", index=False)
    if retrains := night % _RETRAIN_EVERY == 1:
        rows(night, 2000, "H").to_csv(landing / "normal" / f"{night:03}.csv", index=False)
    if holds := night % _HELD_EVERY == 0:
        (landing / "incoming" / f"{night:03}.xlsx").write_text(f"corrupt {night}")
    cpu, wall = sum(os.times()[:4]), time.perf_counter()
    command(folder, "run")
    timing = {
        "cpu": sum(os.times()[:4]) - cpu,
        "wall": time.perf_counter() - wall,
        "plain": not (retrains or holds),
    }
    if holds:
        command(folder, "drop", "spend", f"{night:03}.xlsx")
    if night % _REVIEW_EVERY == 0:
        command(
            folder, "review", "spend", "anomaly", "--all", "--where", f"id = 'N{night:03}-{_ROWS - 1:04}'"
        )
    return timing


def start(folder: Path) -> int:
    """Returns the number of nights that the project has had."""
    landing = folder / "warehouse" / "landing" / "spend"
    for source in "normal", "incoming":
        (landing / source).mkdir(parents=True, exist_ok=True)
    (folder / "dagster_project.toml").write_text(_PROJECT, encoding="utf-8")
    return len(list(landing.glob("incoming/*.csv")))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--nights", type=click.IntRange(10), default=365, show_default=True)
def main(folder: Path, nights: int) -> None:
    first = max(start(folder), nights - _TIMED) + 1
    for night in range(start(folder) + 1, first):
        one_night(folder, night)
    with TemporaryDirectory(dir=folder) as scratch:
        start(young := Path(scratch))
        for night in range(1, 10 - _TIMED // 2):
            one_night(young, night)
        pairs = [
            (one_night(young, 10 - _TIMED // 2 + n), one_night(folder, first + n)) for n in range(_TIMED)
        ]
    for clock in "cpu", "wall":
        early, late = (
            statistics.median(t[clock] for t in side if t["plain"]) for side in zip(*pairs, strict=True)
        )
        last = first + _TIMED - 1
        click.echo(
            f"{clock}: {early:.2f} s around night 10, {late:.2f} s up to night {last}: {late / early:.2f} times"
        )


if __name__ == "__main__":
    main()
