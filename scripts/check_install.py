"""Installs the package from a wheel and from a git URL, and tries `anollm demo` and `anollm ui` in each.

Each gets a new environment outside the checkout. The wheel holds the working tree, and the git URL its last
commit. Both must bring every file of the package. It needs only Python's standard library, git and the package index.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_UI_SECONDS = 300
_ASSETS = "{ assetNodes { assetKey { path } } }"
_EXTRAS = {"xgbod": 'model.detector = "xgbod"', "dask": 'scheduler = "tcp://127.0.0.1:8786"'}


class Environment:
    """A new virtual environment, and an empty project folder beside it."""

    def __init__(self, folder: Path) -> None:
        self.bin, self.project = folder / "venv" / "bin", folder / "project"
        self.project.mkdir(parents=True)

    def install(self, requirement: str | Path) -> None:
        command = [_ROOT / "scripts" / "install.sh", self.bin.parent, requirement]
        if code := subprocess.run(command, check=False).returncode:
            sys.exit(code)  # it has said why

    def expect(self, text: str, *arguments: str, code: int = 0) -> None:
        """Run `anollm`, and stop unless it exits with `code` and prints `text`."""
        done = subprocess.run(
            [self.bin / "anollm", *arguments], cwd=self.project, capture_output=True, text=True, check=False
        )
        said = done.stdout + done.stderr
        if done.returncode != code or text not in said or "Traceback" in said:
            sys.exit(f"anollm {' '.join(arguments)} exited with {done.returncode}:\n{said}")


def check_files(environment: Environment) -> None:
    """Templates, styles and data are needed as much as the modules."""
    [installed] = environment.bin.parent.glob("lib/python*/site-packages")
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", "anollm_pipeline"]
    names = subprocess.run(listing, cwd=_ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    if missing := [name for name in names if (_ROOT / name).exists() and not (installed / name).exists()]:
        sys.exit(f"The installed package lacks {', '.join(missing)}.")


def check_ui(environment: Environment) -> None:
    """The UI lists the demo's assets only once it has loaded the code location."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql",
        json.dumps({"query": _ASSETS}).encode(),
        {"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [environment.bin / "anollm", "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=environment.project) as ui:
        try:
            deadline = time.monotonic() + _UI_SECONDS
            while ui.poll() is None and time.monotonic() < deadline:
                time.sleep(2)
                try:
                    with direct.open(request, timeout=60) as answer:
                        assets = json.load(answer)["data"]["assetNodes"]
                except OSError:  # it is not listening yet
                    continue
                if {"assetKey": {"path": ["expenses", "scores"]}} in assets:
                    return
            sys.exit("anollm ui did not load the demo's assets.")
        finally:
            ui.terminate()


def check_extras(environment: Environment) -> None:
    """No extra is installed, so a setting that needs one must name its install command."""
    file = environment.project / "dagster_project.toml"
    landing = environment.project / "warehouse" / "landing" / "expenses" / "incoming"
    lines = next(landing.iterdir()).read_text(encoding="utf-8").splitlines(keepends=True)
    (landing / "more.csv").write_text("".join(lines[:5]), encoding="utf-8")
    for extra, setting in _EXTRAS.items():
        file.write_text(f'[tables.expenses]\nkey = "expense_id"\n{setting}\n', encoding="utf-8")
        environment.expect(f"anollm-pipeline[{extra}]", "run", code=1)


def check(way: str, folder: Path) -> None:
    environment = Environment(folder)
    source: str | Path = f"git+{_ROOT.as_uri()}"
    if way == "wheel":
        environment.install("pip")
        build = [environment.bin / "pip", "wheel", "-qq", "--no-deps", "--wheel-dir", folder, _ROOT]
        subprocess.run(build, check=True)
        [source] = folder.glob("*.whl")
    environment.install(source)
    check_files(environment)
    environment.expect("planted faults:", "demo")
    check_ui(environment)
    check_extras(environment)
    print(f"{way}: the demo ran, the UI loaded its assets, and each missing extra named its install command.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["wheel", "git"])
    only = parser.parse_args().only
    os.environ.pop("PYTHONPATH", None)  # or the checkout might stand in for what was installed
    for way in [only] if only else ["wheel", "git"]:
        with tempfile.TemporaryDirectory() as folder:
            check(way, Path(folder))


if __name__ == "__main__":
    main()
