"""Times each feature beside a baseline in the same run, and prints the table of docs/speed.md.

    python -m benchmarks.speed [NAME...] [--scale 0.1] [--data FOLDER] [--results FILE]

Run it from the repository's root on an idle machine. All rows are synthetic, but for the card data in FOLDER.

A NAME is a case or a module of cases, which is then run. With none, the cases run that FILE has no result for, so a
second call goes on where the first stopped, and tries the failed cases again. Delete FILE to start afresh.
"""

import argparse
import compileall
import json
import logging
import pkgutil
import subprocess
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.timing import CASES, Bench


def import_cases() -> list[str]:
    """Importing a module of this folder registers its cases. Returns the modules that fail to import."""
    failed = []
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        try:
            if module.name != "__main__":
                import_module(f"{__package__}.{module.name}")
        except Exception:
            traceback.print_exc()
            failed.append(module.name)
    return failed


def run_case(name: str, bench: Bench) -> dict[str, Any]:
    """A case that fails keeps the lines that it had given."""
    lines, failed, started = [], False, time.perf_counter()
    try:
        for line in CASES[name](bench):
            lines.append(line)
            print(line, file=sys.stderr)
    except Exception:
        traceback.print_exc()
        failed = True
    taken = round(time.perf_counter() - started)
    print(f"{name} {'failed after' if failed else 'took'} {taken} s\n", file=sys.stderr)
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], capture_output=True, text=True).stdout
    return {
        "lines": lines,
        "failed": failed,
        "seconds": taken,
        "scale": bench.scale,
        "commit": commit.strip(),
    }


def main() -> None:
    failed = import_cases()
    modules = {name: function.__module__.rpartition(".")[2] for name, function in CASES.items()}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    known = list(dict.fromkeys([*modules.values(), *CASES]))
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="the share of the rows to use, to try a case"
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--results", type=Path, default=Path("bench-results/speed.json"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown: {', '.join(unknown)}")

    file = arguments.results
    file.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(file.read_text()) if file.exists() else {}
    done = {name for name, each in results.items() if each["scale"] == arguments.scale and not each["failed"]}
    wanted = [name for name in CASES if not arguments.names or {name, modules[name]} & set(arguments.names)]
    compileall.compile_dir("anollm_pipeline", quiet=1)  # as installing it would
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.data.resolve(), arguments.scale)
        for name in [name for name in wanted if arguments.names or name not in done]:
            results[name] = run_case(name, bench)
            (draft := file.with_suffix(".draft")).write_text(json.dumps(results, indent=1))
            draft.replace(file)

    print("| work | measured | baseline | measured | ratio |\n|---|---|---|---|---|")
    print(*(line for name in wanted for line in results[name]["lines"]), sep="\n")
    print(f"Measured at {', '.join(sorted({results[name]['commit'] for name in wanted}))}", file=sys.stderr)
    failed += [name for name in wanted if results[name]["failed"]]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else None)


main()
