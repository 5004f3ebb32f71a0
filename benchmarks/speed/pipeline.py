"""The pipeline through the command line, Dagster and SQL, with the `small` preset unless a line names another."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path

import duckdb
import pandas as pd

from anollm_pipeline import AnoLLM
from anollm_pipeline.demo_data import expenses
from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.score.chunk import loaded
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.pipeline.typed.batches import type_batches
from anollm_pipeline.project import Project
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.write_lock import writing
from benchmarks.speed.projects import (
    anollm,
    empty_project,
    import_dagster,
    land,
    new_project,
    project,
    run,
)
from benchmarks.speed.timing import Bench, case, costs, faster, numbers, payments, seconds
from tests.dask_cluster import dask_cluster

_MILLION = 1_000_000
_DAGSTER = "`import dagster`"
_PAYMENTS = """\
key = "id"
time = "date"
amount = "amount"
parties = ["card", "merchant"]
model = {preset = "small", steps = 100}
retrain = {max_rows = 100_000}"""


def _take_in(root: Path) -> float:
    """The seconds from landed files to typed rows."""
    with writing(Table(Project.load(root), "t")) as table:
        return seconds(lambda: (ingest(table), type_batches(table)))


def _nights(root: Path, batches: list[pd.DataFrame]) -> tuple[float, float]:
    """The seconds and the megabytes of the quickest of some nights, each with one new batch."""
    measured = []
    for rows in batches:
        land(root, f"night-{len(list(root.glob('warehouse/landing/t/incoming/*')))}", rows)
        measured.append(run(root))
    return min(measured)


@cache
def _million(bench: Bench) -> tuple[float, float]:
    return _nights(project(bench, "million"), [numbers(bench.scaled(_MILLION), seed=1)])


@case
def commands(bench: Bench) -> Iterator[str]:
    root = project(bench, "commands")
    _nights(root, [numbers(5000, seed=1)])
    for work, command in (("`run` with nothing new", "run"), ("`queue`", "queue t"), ("`--help`", "--help")):
        ours = min(anollm(root, *command.split())[0] for _ in range(3))
        yield costs(work, ours, _DAGSTER, import_dagster())


@case
def small_night(bench: Bench) -> Iterator[str]:
    """The demo's expenses, with a time, names and a memo. Fewer steps of training make scoring no cheaper."""
    normal, incoming, _ = expenses()
    for preset in "small", "fast":
        settings = f'key = "expense_id"\nmodel = {{preset = "{preset}", steps = 20}}'
        root = new_project(
            bench.scratch / f"night-{preset}", normal[: bench.scaled(len(normal), 500)], settings
        )
        ours, _ = _nights(root, [incoming[:200], incoming[200:400]])
        yield costs(f"`run` on one batch of 200 rows, `{preset}`", ours, _DAGSTER, import_dagster())


@case
def typing(bench: Bench) -> Iterator[str]:
    root = project(bench, "typing")
    path = land(root, "rows", numbers(bench.scaled(_MILLION), seed=1))
    ours = _take_in(root)
    theirs = seconds(lambda: duckdb.read_csv(str(path)).write_parquet(str(root / "plain.parquet")), repeat=2)
    yield costs("A million-row CSV to `raw` and `typed`", ours, "DuckDB's `read_csv` to Parquet", theirs)


@case
def million(bench: Bench) -> Iterator[str]:
    (ours, _), rows = _million(bench), numbers(bench.scaled(_MILLION), seed=1)
    model = AnoLLM.load(Table(Project.load(bench.scratch / "million"), "t").layout.detector("v1"))
    yield costs("`run` on a million rows", ours, "`assess` in Python", seconds(lambda: model.assess(rows)))


@case
def batches(bench: Bench) -> Iterator[str]:
    def after(root: Path, parts: list[pd.DataFrame]) -> float:
        for rows in parts:
            land(root, f"{next(names):04}", rows)
        return run(root)[0]

    names = count()
    *parts, late = (numbers(100, seed=seed + 1) for seed in range(bench.scaled(1000) + 1))
    many, waiting, new = project(bench, "many"), parts[: bench.scaled(300)], "in a new project"
    together = after(project(bench, "one"), [pd.concat(waiting)])
    yield costs("300 waiting batches", after(many, waiting), f"one batch {new}", together)
    after(many, parts[len(waiting) :])
    yield costs(
        "One batch after 1,000", after(many, [late]), f"the same {new}", after(project(bench, "new"), [late])
    )


@case
def ten_million(bench: Bench) -> Iterator[str]:
    large, empty = project(bench, "ten_million"), project(bench, "empty")
    _, ours = _nights(large, [numbers(10 * bench.scaled(_MILLION), seed=1)])
    yield costs("Peak memory of `run` on 10 million rows", ours, "on one million", _million(bench)[1], "MB")

    with duckdb.connect(large / "warehouse/anollm.duckdb", read_only=True) as db:
        db.sql("FROM t.scores").write_parquet(file := str(large / "scores.parquet"))
        plain = f"FROM '{file}' WHERE anomaly_flag ORDER BY anomaly_score DESC LIMIT 50"
        queue, theirs = (
            seconds(lambda q=q: db.sql(q).fetchall(), 3) for q in ("FROM t.review_queue LIMIT 50", plain)
        )
    yield costs("Top 50 of the queue over 10 million scores", queue, "on one Parquet file", theirs)
    late, new = (_nights(root, [numbers(200, seed=2)])[0] for root in (large, empty))
    yield costs("One batch after 10 million scored rows", late, "the same in a new project", new)
    shutil.rmtree(large)


@case
def context(bench: Bench) -> Iterator[str]:
    """Payments with a time, an amount and two parties, which came in ten files over a year.

    They are normal rows, which are context as scored rows are. The first night trains on
    as many in both projects, and is not timed.
    """
    measured = []
    for size in (bench.scaled(10 * _MILLION), bench.scaled(100_000)):
        root = empty_project(bench.scratch / f"context-{size}", _PAYMENTS)
        for part in range(10):
            land(root, f"past-{part}", payments(size // 10, 36 * part, 36, seed=part), "normal")
        first, *later = (payments(1000, 360 + night, 1, seed=20 + night) for night in range(3))
        _nights(root, [first])
        measured.append(_nights(root, later))
        shutil.rmtree(root)
    for ours, theirs, unit in zip(*measured, ("s", "MB"), strict=True):
        yield costs(
            "A night of 1,000 rows after 10 million rows of context", ours, "after 100,000", theirs, unit
        )


@case
def cluster(bench: Bench) -> Iterator[str]:
    """Scoring alone, by workers that have the model loaded. The scheduler and the driver share their cores."""
    from distributed import Client

    root, size, rates = project(bench, "cluster"), bench.scaled(600_000), []
    model = Table(Project.load(root), "t").layout.detector("v1")
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def scoring(seed: int, rows: int) -> float:
        land(root, str(seed), numbers(rows, seed=seed))
        _take_in(root)
        with writing(Table(Project.load(root), "t")) as table:
            return seconds(lambda: list(score(table)))

    with dask_cluster(bench.scratch, 1, env=one_core, stderr=subprocess.DEVNULL) as (address, start_worker):
        with (root / "dagster_project.toml").open("a") as file:
            file.write(f'scheduler = "{address}"\n')
        for workers in (1, 2):
            start_worker()
            with Client(address) as client:
                client.wait_for_workers(workers)
                client.run(lambda: loaded(model) and None)  # which sends no model back
            scoring(workers, 1000)
            rates.append(size / scoring(10 + workers, size))
    yield faster("Two one-core Dask workers", rates[1], "one", rates[0])
