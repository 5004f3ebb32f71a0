"""Kills `anollm run` with SIGKILL at seeded random moments, and checks that one more run finishes the work.

Each round copies a new project with a synthetic table that has a time, kills its first run, runs it again, and
compares the warehouse with an undisturbed one. Meanwhile a connection polls it for any batch that shows only in part.
Scoring is a small part of a run's time, so every other kill waits for it to begin.

    python benchmarks/kill_runs.py --kills 30
"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import dagster as dg
import duckdb
import pandas as pd

from anollm_pipeline.demo_data import expenses, schemes
from anollm_pipeline.project import Project
from anollm_pipeline.store.table import Table

_INCOMING_FILES = 10
_PROJECT = """\
[tables.expenses]
key = ["expense_id"]
time = "spent_at"
quiet_seconds = 0
model = { preset = "small", steps = 30 }
"""
_OUTCOME = [
    "SELECT * EXCLUDE (_scored_at) FROM expenses.scores",
    "SELECT * EXCLUDE (arrived_at, scored_at) FROM expenses.batches",
    "SELECT _model, state, training_rows FROM expenses.models",
    *(f"FROM expenses.{view}" for view in ("raw", "rejects", "typed", "binned", "reasons", "verdicts")),
    *(f"FROM expenses.{view}" for view in ("findings", "finding_rows")),
]
_KINDS = "SELECT kind, count(*) FROM expenses.findings GROUP BY kind"
_SIZES = [
    f"SELECT '{view}', _batch, count(*) FROM expenses.{view} GROUP BY ALL"
    for view in ("raw", "typed", "scores")
]


def anollm(project: Path, *arguments: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "anollm_pipeline.cli", "--project", str(project), *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def finish(project: Path, *arguments: str) -> None:
    if anollm(project, *arguments).wait():
        raise click.ClickException(f"anollm {' '.join(arguments)} failed in {project}")


def connect(project: Path) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(project / "warehouse" / "anollm.duckdb", read_only=True)


def ask(project: Path, queries: list[str]) -> list[list[tuple]]:
    with connect(project) as db:
        return [db.sql(f"FROM ({query}) ORDER BY ALL").fetchall() for query in queries]


def make_template(folder: Path) -> None:
    normal, incoming, faults = expenses()
    incoming = pd.concat([incoming, schemes(incoming, faults)[0]])
    landing = folder / "warehouse" / "landing" / "expenses"
    for source, rows, size in (
        ("normal", normal, 1000),
        ("incoming", incoming, -(-len(incoming) // _INCOMING_FILES)),
    ):
        (landing / source).mkdir(parents=True)
        for start in range(0, len(rows), size):
            text = rows[start : start + size].drop(columns="memo").to_csv(index=False)
            (landing / source / f"{start:04}.csv").write_text(text + "a short line\n", encoding="utf-8")
    (folder / "dagster_project.toml").write_text(_PROJECT, encoding="utf-8")


def fresh_copy(template: Path, project: Path) -> Path:
    shutil.copytree(template, project)
    finish(project, "queue", "expenses")  # makes anollm.duckdb, for the poller to open
    return project


def poll(project: Path, whole: set[tuple], stop: threading.Event, tally: Counter[str]) -> None:
    with connect(project) as db:
        while not stop.wait(0.02):
            for query in _SIZES:
                tally["queries"] += 1
                try:
                    tally["half batches"] += len(set(db.sql(query).fetchall()) - whole)
                except duckdb.Error as error:
                    tally["failed queries"] += 1
                    click.echo(f"  {error}", err=True)


def kill_in_scoring(run: subprocess.Popen[bytes], project: Path, moments: random.Random) -> None:
    """Once some of the batches are scored, and part of the way into the next."""
    table, count = Table(Project.load(project), "expenses"), moments.randrange(1, _INCOMING_FILES - 1)
    while run.poll() is None and len(table.scorings()) < count:
        time.sleep(0.005)
    time.sleep(moments.uniform(0, 0.05))
    run.kill()


def unfinished_runs(project: Path) -> int:
    with dg.DagsterInstance.from_config(str(project / "warehouse" / "dagster")) as instance:
        return sum(not run.is_finished for run in instance.get_runs())


@click.command(help=__doc__)
@click.option("--kills", default=30, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(kills: int, seed: int) -> None:
    moments, tally = random.Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        make_template(template := Path(scratch, "template"))
        undisturbed, started = fresh_copy(template, Path(scratch, "undisturbed")), time.monotonic()
        finish(undisturbed, "run")
        seconds = time.monotonic() - started
        expected, whole = (
            ask(undisturbed, _OUTCOME),
            {row for rows in ask(undisturbed, _SIZES) for row in rows},
        )
        click.echo(f"Undisturbed: {ask(undisturbed, [_KINDS])[0]}")
        while tally["kills"] < kills:
            project, stop = fresh_copy(template, Path(scratch, "disturbed")), threading.Event()
            poller = threading.Thread(target=poll, args=(project, whole, stop, tally))
            poller.start()
            try:
                run, started = anollm(project, "run"), time.monotonic()
                if tally["kills"] % 2:
                    kill_in_scoring(run, project, moments)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        run.wait(moments.uniform(0, seconds))
                    run.kill()
                killed, moment = run.wait() == -signal.SIGKILL, time.monotonic() - started
                tally["kills"] += killed
                seconds = seconds if killed else moment  # it ended first, so the machine is quicker now
                states = Counter(
                    state for _, state in ask(project, ["SELECT _batch, state FROM expenses.batches"])[0]
                )
                finish(project, "run")
            finally:
                stop.set()
                poller.join()
            same = ask(project, _OUTCOME) == expected
            tally.update({"different outcomes": not same, "runs left open": unfinished_runs(project)})
            click.echo(
                f"{moment:5.1f} s of {seconds:.1f}: {'same' if same else 'DIFFERENT'}, after {dict(states)}"
            )
            shutil.rmtree(project)
    faults = ["different outcomes", "half batches", "failed queries", "runs left open"]
    click.echo(", ".join(f"{tally[name]:,} {name}" for name in ["kills", "queries", *faults]))
    sys.exit(any(tally[name] for name in faults))


if __name__ == "__main__":
    main()
