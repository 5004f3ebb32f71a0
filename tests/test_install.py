import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()


def test_the_package_requires_the_python_that_is_named():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"].startswith(f">={VERSION},")


def test_that_python_is_found_whatever_python3_is(tmp_path):
    def find():
        command = [ROOT / "scripts" / "find_python.sh"]
        return subprocess.run(
            command, env={"PATH": os.fspath(tmp_path)}, capture_output=True, text=True, check=False
        )

    for tool in "bash", "dirname":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / "python3").write_text("#!/bin/sh\necho Python 3.99.0\n")
    (tmp_path / "python3").chmod(0o755)
    [advice] = (refused := find()).stderr.splitlines()
    assert refused.returncode == 1 and f"uv python install {VERSION}" in advice
    (tmp_path / f"python{VERSION}").symlink_to(sys.executable)
    assert find().stdout == f"python{VERSION}\n"
