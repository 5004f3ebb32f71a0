"""Runs many small nights of one synthetic table, and compares the cost of the last with that of the tenth.

Each night lands a file and calls `anollm run`, with its Dagster run. Now and then there is also a verdict, a
retrain or a held file. All is in one process and the detector is `knn`, so neither imports nor a network hide
what grows with the history. The folder keeps the project and the timings, so a second call goes on from there.

    python benchmarks/nights.py /tmp/nights
"""

import io
import json
import os
import statistics
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import click
import numpy as np
import pandas as pd

from anollm_pipeline.cli import main as anollm

_ROWS = 200
_REVIEW_EVERY, _RETRAIN_EVERY, _HELD_EVERY = 5, 30, 45  # nights
_AROUND = 4  # nights on each side, whose median stands for one night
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


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--nights", type=click.IntRange(10 + _AROUND), default=365, show_default=True)
def main(folder: Path, nights: int) -> None:
    for source in "normal", "incoming":
        (folder / "warehouse" / "landing" / "spend" / source).mkdir(parents=True, exist_ok=True)
    (folder / "dagster_project.toml").write_text(_PROJECT, encoding="utf-8")
    log = folder / "timings.jsonl"
    timings = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
    done = len(timings)
    for night in range(done + 1, nights + 1):
        timing = one_night(folder, night)
        timings.append(timing | {"plain": timing["plain"] and night > done + 1})  # the first pays for imports
        with log.open("a") as file:
            file.write(json.dumps(timings[-1]) + "\n")
    windows = timings[9 - _AROUND : 10 + _AROUND], timings[nights - 2 * _AROUND - 1 : nights]
    for clock in "cpu", "wall":
        early, late = (statistics.median(t[clock] for t in window if t["plain"]) for window in windows)
        click.echo(
            f"{clock}: {early:.2f} s at night 10, {late:.2f} s at night {nights}: {late / early:.2f} times"
        )


if __name__ == "__main__":
    main()
