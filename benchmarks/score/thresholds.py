"""What the threshold flags on clean and on dirty histories.

python -m benchmarks.score.thresholds DATA_FOLDER [SUITE...] [--out FOLDER]

It reads the evidence that `benchmarks.score` keeps. Failed checks count by what they add to the score.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.weighing import learned_weights
from anollm_pipeline.findings.calibration import Calibration
from benchmarks.score.evidence import Evidence, evidence_of
from benchmarks.score.learning import scores
from benchmarks.score.tables import DIRTY, tables

ALERT_RATE = 0.005


def held_out_scores(trial: Evidence) -> np.ndarray:
    parts = [(held_out, held_out, traits) for held_out, _, traits in trial.parts]
    checks = np.zeros((len(parts[0][0].evidence), trial.checks.shape[1]))
    return scores(replace(trial, parts=parts, checks=checks, truth=checks[:, 0]), learned_weights())


def figures(trial: Evidence) -> dict[str, float]:
    """`unlike` is for faults that are unlike each other, such as typos, so that training on some hides no others.

    There, a twentieth of the held-out scores are drawn from those of the anomalies.
    """
    held_out, tested = held_out_scores(trial), scores(trial, learned_weights())
    normal, anomalies = tested[~trial.truth], tested[trial.truth]
    mixed = np.append(held_out, np.random.default_rng(0).choice(anomalies, len(held_out) // 19))
    own, unlike = (Calibration.fit(each).threshold(ALERT_RATE) for each in (held_out, mixed))
    return {
        "flags": np.mean(normal > own) / ALERT_RATE,
        "caught": np.mean(anomalies > own),
        "unlike: caught": np.mean(anomalies > unlike),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="*", default=["odds", "dirty", "oddbench"])
    parser.add_argument("--out", type=Path, default=Path("bench-results/score"))
    given = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    found = pd.DataFrame(
        {
            "suite": table.suite,
            "aside": table.is_aside,
            "name": table.name,
            **figures(evidence_of(table, given.out)[0]),
        }
        for table in tables(given.data)
        if table.suite in given.suites and table.measure != "f1"
    )
    sides = found.drop(columns="name").groupby(["suite", "aside"])
    means = sides.mean().assign(median_flags=sides["flags"].median(), tables=sides.size())
    print("Flags are of normal rows, as multiples of alert_rate.", means.round(2).to_string(), sep="\n")
    if {"odds", "dirty"} <= set(given.suites):
        caught = found[found["name"].isin(DIRTY)].groupby("suite")["caught"].mean()
        print(
            f"Caught: {caught['odds']:.0%} after a clean history, and {caught['dirty']:.0%} after a dirty one."
        )


if __name__ == "__main__":
    main()
