"""Runs the code of a released commit, to make the stored formats that later releases must open."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELEASES = {1: "d833855", 2: "aa92741"}  # by format version


def check_out(version, folder):
    """That release's package and test helpers, from git's history."""
    command = ["git", "archive", RELEASES[version], "anollm_pipeline", "tests"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the released commit {RELEASES[version]}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def run_python(checkout, code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
