"""A small project to test on, and the ways to drive it."""

import errno
import itertools
import os
import shutil
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import tomlkit
from click.testing import CliRunner

from anollm_pipeline.cli import main
from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.pipeline.train import policy, promotion
from anollm_pipeline.pipeline.train.candidate import train
from anollm_pipeline.pipeline.train.shards import bin_rows, write_shards
from anollm_pipeline.pipeline.typed.batches import type_batches
from anollm_pipeline.project import Project
from anollm_pipeline.store import records, warehouse
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.write_lock import writing

KNN = {"detector": "knn", "vectors": "tfidf"}  # trains at once, and gives no reasons
SMALL = {"preset": "small", "steps": 80}
_HABITS = {"Fleet": ("Fuel", 60), "Sales": ("Hotels", 140), "Office": ("Paper", 15)}


def spending(count, first=0, wrong=0):
    """Synthetic rows in which the department tells the expense and about the amount. The last are wrong."""
    random = np.random.default_rng(first)
    departments = random.choice(list(_HABITS), count)
    usual = np.array([_HABITS[department][1] for department in departments])
    amounts = (usual * random.lognormal(0, 0.2, count)).round(2)
    amounts[count - wrong :] *= 1000
    return pd.DataFrame(
        {
            "id": [f"R{number}" for number in range(first, first + count)],
            "department": departments,
            "expense": [_HABITS[department][0] for department in departments],
            "amount": amounts.round(2),
        }
    )


def labelled(count, first, wrong):
    return spending(count, first, wrong).assign(fraud=[0] * (count - wrong) + [1] * wrong)


def set_clock(monkeypatch, **shift):
    """Shift the time that the warehouse's records get from the real one."""

    class Shifted(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(**shift)

    monkeypatch.setattr(records, "datetime", Shifted)


@contextmanager
def full_disk(at):
    """Makes one write fail. A full disk shows when data is flushed, or when a name is added."""
    writes, real = itertools.count(), {name: getattr(os, name) for name in ("fsync", "replace")}

    def failing(name):
        def call(*arguments):
            is_folder = name == "fsync" and Path(f"/dev/fd/{arguments[0]}").is_dir()
            if not is_folder and next(writes) == at:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real[name](*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in real:
            patch.setattr(os, name, failing(name))
        yield writes


def wait_for(condition, pause=0.05):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


class Site:
    """A project with the one table `spend`."""

    def __init__(self, root):
        self.root = root

    @classmethod
    def new(cls, root, **settings):
        root.mkdir(parents=True, exist_ok=True)
        (root / "dagster_project.toml").write_text("[tables.spend]\n")
        columns = {"department": "category", "expense": "category", "amount": "number"}
        return cls(root).set(
            **{"key": ["id"], "quiet_seconds": 0, "columns": columns, "model": KNN} | settings
        )

    def copy(self, root):
        shutil.copytree(self.root, root)
        warehouse.prepare(Project.load(root))  # or its views would still read the original
        return Site(root)

    def set(self, **settings):
        """Replace whole settings, or remove those given as None."""
        file = self.root / "dagster_project.toml"
        document = tomlkit.parse(file.read_text()).unwrap()
        merged = document["tables"]["spend"] | settings
        document["tables"]["spend"] = {name: value for name, value in merged.items() if value is not None}
        file.write_text(tomlkit.dumps(document))
        return self

    @property
    def table(self):
        return Table(Project.load(self.root), "spend")

    def land(self, name, content):
        """`name` starts with normal/ or incoming/."""
        path = self.root / "warehouse" / "landing" / "spend" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, ns=(time.time_ns(),) * 2)  # the file system's own clock is too coarse to order files
        return path

    def run(self, retrain=False):
        """What `anollm run` does, without Dagster. Returns the scorings."""
        with writing(self.table) as table:
            ingest(table)
            type_batches(table)
            if retrain or policy.retrain_due(table):
                write_shards(table, plan := bin_rows(table))
                train(table, plan)
                promotion.decide(table)
            return list(score(table))

    def cli(self, *arguments, code=0):
        """What the command printed on both streams."""
        arguments = ["--project", self.root, *arguments]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def connect(self):
        return duckdb.connect(self.root / "warehouse" / "anollm.duckdb", read_only=True)

    def sql(self, query):
        with self.connect() as db:
            return db.sql(query).fetchall()

    def column(self, query):
        return [row[0] for row in self.sql(query)]

    def one(self, query):
        [(value,)] = self.sql(query)
        return value

    def row_id(self, key):
        return self.one(f"SELECT DISTINCT _row_id FROM spend.raw WHERE id = '{key}'")

    def states(self):
        return dict(self.sql("SELECT file, state FROM spend.batches"))

    def models(self):
        return dict(self.sql("SELECT _model, state FROM spend.models"))

    def learned_as_normal(self):
        """The keys of the rows that the newest training took for normal."""
        return set(
            self.column(
                "SELECT id FROM spend.binned JOIN spend.raw USING (_row_id, _batch) WHERE NOT _is_anomaly"
            )
        )
