"""Projects for the cases that go through the command line. Each has one table, `t`."""

import shutil
import sys
from functools import cache
from pathlib import Path

import duckdb
import pandas as pd

from benchmarks.speed.timing import Bench, numbers, process


def empty_project(root: Path, settings: str) -> Path:
    for source in "normal", "incoming":
        (root / "warehouse/landing/t" / source).mkdir(parents=True)
    (root / "dagster_project.toml").write_text(f"[tables.t]\nquiet_seconds = 0\n{settings}\n")
    return root


def new_project(root: Path, normal: pd.DataFrame, settings: str = 'model = {preset = "small"}') -> Path:
    """Trained on `normal`. More settings can be added at the end of its project file."""
    empty_project(root, settings)
    land(root, "history", normal, "normal")
    run(root)
    return root


def project(bench: Bench, name: str) -> Path:
    """A copy of a `small` project that has learned `numbers`. It is trained once for all cases."""
    return copy_of(_trained(bench), bench.scratch / name)


def copy_of(trained: Path, root: Path) -> Path:
    """Without the landed files, whose copies the next run would take for news and read again."""
    shutil.copytree(trained, root, ignore=shutil.ignore_patterns("history.csv"))
    return root


def land(root: Path, name: str, rows: pd.DataFrame, source: str = "incoming") -> Path:
    path = root / "warehouse/landing/t" / source / f"{name}.csv"
    duckdb.from_df(rows).write_csv(str(path))
    return path


def anollm(root: Path, *arguments: object) -> tuple[float, float]:
    """The command's seconds and peak megabytes."""
    return process(sys.executable, "-m", "anollm_pipeline.cli", "--project", root, *arguments)


def run(root: Path) -> tuple[float, float]:
    return anollm(root, "run")


@cache
def import_dagster() -> float:
    return min(process(sys.executable, "-c", "import dagster")[0] for _ in range(3))


@cache
def _trained(bench: Bench) -> Path:
    return new_project(bench.scratch / "trained", numbers(bench.scaled(10_000, least=1000)))
