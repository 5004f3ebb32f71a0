"""Measures whether card bills that were made 10 or 100 times too large reach the top of a month's findings.

python benchmarks/large_bills.py DATA [MONTH...] [--preset NAME] [--seeds N] [--model DIR]
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from anollm_pipeline import AnoLLM

LEARNED, JUDGED = ["2017-07", "2017-08"], ["2017-09", "2017-10", "2017-11"]
AMOUNTS, MERCHANT = ["BILLING GROSS AMT", "ORIGINAL GROSS AMT"], "MERCHANT NAME"
BILLS, TOP = 25, 60


def read(data: Path, month: str) -> pd.DataFrame:
    """With the 14 columns that every month has."""
    rows = pd.read_excel(data / "cards" / "months" / f"{month}.xls", engine="calamine")
    rows = rows.rename(columns={"Directorates": "Directorate"})
    return rows.drop(columns=["TRANS TAX AMT", "BILLING CUR CODE.1"], errors="ignore")


def planted(
    history: pd.DataFrame, rows: pd.DataFrame, factor: int, seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows, and the positions of the bills that were multiplied.

    Each is of a merchant in the history, and comes to 500 or more and to five times the most that it was ever paid.
    """
    largest = pd.concat([history, rows]).groupby(MERCHANT)[AMOUNTS[0]].max()
    least = (5 * rows[MERCHANT].map(largest)).clip(lower=500)
    fits = rows[MERCHANT].isin(history[MERCHANT]) & (factor * rows[AMOUNTS[0]] >= least)
    bills = np.random.default_rng(seed).choice(np.flatnonzero(fits), BILLS, replace=False)
    rows = rows.copy()
    rows.loc[bills, AMOUNTS] = (factor * rows.loc[bills, AMOUNTS]).round(2)
    return rows, bills


def places(found: pd.DataFrame, rows: pd.DataFrame, bills: np.ndarray) -> np.ndarray:
    """Each bill's place in the queue, from 1, or infinity. A finding counts if most of its money is planted."""
    sizes, best = rows[AMOUNTS[0]].abs().to_numpy(), np.full(len(bills), np.inf)
    for place, members in enumerate(found["rows"], 1):
        holds = np.isin(bills, members)
        if sizes[bills[holds]].sum() > sizes[members].sum() / 2:
            best[holds] = np.minimum(best[holds], place)
    return best


def measure(model: AnoLLM, history: pd.DataFrame, rows: pd.DataFrame, seeds: int) -> dict[str, float]:
    kinds = model.findings(rows)["kind"]
    figures = {"unaltered: findings": len(kinds), "row findings": (kinds == "row").sum()}
    for factor in (10, 100):
        months = (planted(history, rows, factor, seed) for seed in range(seeds))
        found = np.concatenate([places(model.findings(month), month, bills) for month, bills in months])
        figures[f"x{factor}: found"] = np.isfinite(found).mean()
        figures[f"x{factor}: top {TOP}"] = (found <= TOP).mean()
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with cards/months/")
    parser.add_argument("months", nargs="*", metavar="MONTH", default=JUDGED)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seeds", type=int, default=4, help="plantings in each month, for each factor")
    parser.add_argument("--model", type=Path, help="a folder that keeps the model for the next run")
    given = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    history = pd.concat([read(given.data, month) for month in LEARNED], ignore_index=True)
    if given.model and given.model.exists():
        model = AnoLLM.load(given.model)
    else:
        model = AnoLLM(given.preset, random_state=0).fit(history)
        if given.model:
            model.save(given.model)
    results = {month: measure(model, history, read(given.data, month), given.seeds) for month in given.months}
    print(pd.DataFrame.from_dict(results, orient="index").round(2).to_string())
