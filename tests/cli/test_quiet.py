"""A command prints only what its user needs. These run whole processes, since some noise comes as one ends."""

import os
import re
import subprocess
import sys

import pytest

from tests.projects import SMALL, Site, labelled, spending

# How Python's warnings, nanobind, tqdm and other libraries' logs look.
NOISE = re.compile(
    r"Warning\b|warn\(|nanobind|leaked|Traceback|Exception ignored|it/s|\b(DEBUG|INFO|WARNING)\b"
)


def anollm(folder, *arguments, warnings=""):
    command = [sys.executable, "-m", "anollm_pipeline.cli", *arguments]
    environment = os.environ | {"PYTHONWARNINGS": warnings}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    said = done.stdout + done.stderr
    assert done.returncode == 0 and not NOISE.search(said), said
    return said


def test_a_run_that_trains_on_labels_and_scores(tmp_path):
    site = Site.new(tmp_path, model=SMALL | {"steps": 10}, label="fraud")
    site.land("normal/history.csv", labelled(300, 0, wrong=30))
    site.land("incoming/new.csv", spending(20, first=1000))
    said = anollm(tmp_path, "run")
    assert "Trained v1" in said and "Scored 20 rows" in said


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the benchmark fork")
def test_a_benchmark_forks_no_process_that_has_threads(tmp_path):
    labelled(200, 0, wrong=10).rename(columns={"fraud": "is_anomaly"}).to_csv(tmp_path / "a.csv", index=False)
    arguments = ["bench", "a.csv", "--detectors", "autoencoder", "--seeds", "1"]
    assert "autoencoder" in anollm(
        tmp_path, *arguments, warnings="always::DeprecationWarning:multiprocessing.popen_fork"
    )
