"""What the cases share: the clock, synthetic rows and the table's lines."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

# A child's peak memory starts at its parent's, so a small process stands between the two.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
ended = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
if ended.returncode:
    sys.exit(f"It ended with {ended.returncode}: {ended.stderr.decode(errors='replace')[-2000:]}")
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Bench:
    scratch: Path  # shared by the cases of a run
    data: Path
    scale: float = 1.0

    def scaled(self, count: int, least: int = 1) -> int:
        """A size, which is smaller when a case is only being tried."""
        return max(round(count * self.scale), least)


Case = Callable[[Bench], Iterator[str]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    """Registers a function that yields lines of the table. Any module of this folder may have some."""
    if CASES.setdefault(function.__name__, function) is not function:
        raise ValueError(f"Two cases are named {function.__name__}.")
    return function


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """The best of a few tries."""
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def process(*command: object) -> tuple[float, float]:
    """A command's seconds and peak megabytes."""
    watched = [sys.executable, "-c", _WATCHER, *map(str, command)]
    taken, kilobytes = map(float, subprocess.check_output(watched).split())
    return taken, kilobytes / 1000


def faster(work: str, rate: float, baseline: str, baseline_rate: float) -> str:
    rates = [
        f"{value:,.0f} rows/s" if value >= 10 else f"{value:.2f} rows/s" for value in (rate, baseline_rate)
    ]
    return f"| {work} | {rates[0]} | {baseline} | {rates[1]} | {_ratio(rate / baseline_rate)} times as fast |"


def costs(work: str, cost: float, baseline: str, baseline_cost: float, unit: str = "s") -> str:
    shown = [f"{value:,.{0 if value >= 100 else 2}f} {unit}" for value in (cost, baseline_cost)]
    ratio = cost / baseline_cost
    verdict = f"{_ratio(1 / ratio)} times as fast" if ratio < 0.05 else f"{_ratio(ratio)} times as much"
    return f"| {work} | {shown[0]} | {baseline} | {shown[1]} | {verdict} |"


def _ratio(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 20 else 2}f}"


def payments(rows: int, first_day: int, days: int, seed: int = 0) -> pd.DataFrame:
    """Of 5,000 cards with 2,000 merchants. A card mostly goes to 20 of them. The ids differ from seed to seed."""
    rng = np.random.default_rng(seed)
    card = rng.integers(5000, size=rows)
    merchant = (
        np.where(rng.random(rows) < 0.95, 7 * card + rng.integers(20, size=rows), rng.zipf(1.3, rows)) % 2000
    )

    def named(word: str, codes: np.ndarray, count: int) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, [f"{word} {number}" for number in range(count)])

    day = first_day + np.sort(rng.integers(days, size=rows))
    return pd.DataFrame(
        {
            "id": 10**7 * (seed + 100) + np.arange(rows),
            "date": np.datetime64("2025-01-01", "s") + day.astype("timedelta64[D]"),
            "card": named("card", card, 5000),
            "merchant": named("shop", merchant, 2000),
            "department": named("department", card % 12, 12),
            "expense": named("expense", merchant % 30, 30),
            "amount": (10 * (1 + merchant % 30) * rng.lognormal(0, 0.5, rows)).round(2),
        }
    )


def numbers(rows: int, columns: int = 10, seed: int = 0) -> pd.DataFrame:
    """Correlated columns, named A to J if there are ten."""
    mixing = np.random.default_rng(0).normal(size=(4, columns))
    rng = np.random.default_rng(seed + 1)
    values = rng.normal(size=(rows, 4)) @ mixing + 0.5 * rng.normal(size=(rows, columns))
    names = list("ABCDEFGHIJ") if columns == 10 else [f"x{n}" for n in range(columns)]
    return pd.DataFrame((100 + 10 * values).round(2), columns=names)
