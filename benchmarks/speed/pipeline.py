"""The pipeline through the command line, Dagster and SQL, with the `small` preset."""

import os
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import duckdb
import pandas as pd

from anollm_pipeline import AnoLLM
from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.pipeline.typed.batches import type_batches
from anollm_pipeline.project import Project
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.write_lock import writing
from benchmarks.speed.projects import anollm, import_dagster, land, project, run
from benchmarks.speed.timing import Bench, case, costs, faster, numbers, seconds
from tests.dask_cluster import dask_cluster

_MILLION = 1_000_000


@cache
def _million(bench: Bench) -> tuple[Path, float, float]:
    root = project(bench, "million")
    land(root, "rows", numbers(_MILLION, seed=1))
    return root, *run(root)


@case
def commands(bench: Bench) -> Iterator[str]:
    root = project(bench, "commands")
    land(root, "rows", numbers(5000, seed=1))
    run(root)
    dagster = import_dagster()
    for work, command in (("`run` with nothing new", "run"), ("`queue`", "queue t"), ("`--help`", "--help")):
        ours = min(anollm(root, *command.split())[0] for _ in range(3))
        yield costs(work, ours, "`import dagster`", dagster)


@case
def typing(bench: Bench) -> Iterator[str]:
    root = project(bench, "typing")
    path = land(root, "rows", numbers(_MILLION, seed=1))
    with writing(Table(Project.load(root), "t")) as table:
        ours = seconds(lambda: (ingest(table), type_batches(table)))
    theirs = seconds(lambda: duckdb.read_csv(str(path)).write_parquet(str(root / "plain.parquet")), repeat=2)
    yield costs("A million-row CSV to `raw` and `typed`", ours, "DuckDB's `read_csv` to Parquet", theirs)


@case
def million(bench: Bench) -> Iterator[str]:
    root, ours, _ = _million(bench)
    model, rows = AnoLLM.load(Table(Project.load(root), "t").layout.detector("v1")), numbers(_MILLION, seed=1)
    yield costs("`run` on a million rows", ours, "`assess` in Python", seconds(lambda: model.assess(rows)))


@case
def batches(bench: Bench) -> Iterator[str]:
    def after(root: Path, seeds: range, together: bool = False) -> float:
        parts = {f"{seed:04}": numbers(100, seed=seed) for seed in seeds}
        for name, rows in {"all": pd.concat(parts.values())}.items() if together else parts.items():
            land(root, name, rows)
        return run(root)[0]

    many, new = project(bench, "many"), "in a new project"
    waiting = after(many, range(1, 301))
    yield costs(
        "300 waiting batches", waiting, f"one batch {new}", after(project(bench, "one"), range(1, 301), True)
    )
    after(many, range(301, 1001))
    late = range(1001, 1002)
    yield costs(
        "One batch after 1,000", after(many, late), f"the same {new}", after(project(bench, "new"), late)
    )


@case
def ten_million(bench: Bench) -> Iterator[str]:
    root = project(bench, "ten_million")
    path = root / "warehouse/landing/t/incoming/rows.csv"
    with path.open("wb") as whole:
        for seed in range(10):
            part = land(root, "part", numbers(_MILLION, seed=seed + 1))
            whole.write(part.read_bytes().split(b"\n", 1)[1] if seed else part.read_bytes())
            part.unlink()
    yield costs(
        "Peak memory of `run` on 10 million rows", run(root)[1], "on one million", _million(bench)[2], "MB"
    )

    with duckdb.connect(root / "warehouse/anollm.duckdb", read_only=True) as db:
        db.sql("FROM t.scores").write_parquet(file := str(root / "scores.parquet"))
        plain = f"FROM '{file}' WHERE anomaly_flag ORDER BY anomaly_score DESC LIMIT 50"
        ours, theirs = (
            seconds(lambda q=q: db.sql(q).fetchall(), 3) for q in ("FROM t.review_queue LIMIT 50", plain)
        )
    yield costs("Top 50 of the queue over 10 million scores", ours, "on one Parquet file", theirs)


@case
def cluster(bench: Bench) -> Iterator[str]:
    """Scoring alone, by workers that have the model loaded. The scheduler and the driver share their cores."""
    from distributed import Client

    root, count, rates = project(bench, "cluster"), 600_000, []
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def scoring(seed: int, rows: int) -> float:
        land(root, str(seed), numbers(rows, seed=seed))
        with writing(Table(Project.load(root), "t")) as table:
            ingest(table)
            type_batches(table)
            return seconds(lambda: list(score(table)))

    with dask_cluster(bench.scratch, 1, env=one_core, stderr=subprocess.DEVNULL) as (address, start_worker):
        with (root / "dagster_project.toml").open("a") as file:
            file.write(f'scheduler = "{address}"\n')
        for workers in (1, 2):
            start_worker()
            with Client(address) as client:
                client.wait_for_workers(workers)
            scoring(workers, 200_000)
            rates.append(count / scoring(10 + workers, count))
    yield faster("Two one-core Dask workers", rates[1], "one", rates[0])
