"""The score's accuracy on many tables, and the learning of its weights. Both resume where they stopped.

python -m benchmarks.score DATA_FOLDER [SUITE...]   the figures, with the tables that were set aside apart
python -m benchmarks.score DATA_FOLDER --learn      write the weights anew, from the other tables
python -m benchmarks.score DATA_FOLDER --parts      the figures with each signal's evidence taken out
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from anollm_pipeline import evidence
from anollm_pipeline.evidence.weighing import WEIGHTS_FILE, Weights, learned_weights
from benchmarks.score import peers
from benchmarks.score.evidence import evidence_of
from benchmarks.score.learning import NETWORK, SIGNALS, learn, problem_of, scores, starting_weights
from benchmarks.score.measures import MEASURES
from benchmarks.score.tables import Table, Trial, tables
from benchmarks.score.training import fitted


def figures(table: Table, out: Path, weighings: dict[str, Weights]) -> dict[str, float]:
    trials, measure = evidence_of(table, out), MEASURES[table.measure]
    truth = np.concatenate([trial.truth.ravel() for trial in trials])
    found = {
        name: measure(truth, np.concatenate([scores(trial, weights).ravel() for trial in trials]))
        for name, weights in weighings.items()
    }
    if (
        table.measure == "f1"
    ):  # the model also moves blame between cells, which the kept evidence does not show
        found["explain"] = measure(
            truth, np.concatenate([_explained(trial, out) for trial in table.trials()])
        )
    if truth.shape == trials[0].truth.shape:
        for kind in NETWORK:
            [alone] = (part.evidence.sum(1) for _, part, _ in trials[0].parts if part.kind == kind)
            found[f"{kind} alone"] = measure(truth, alone)
    return found | _peers(table, out)


def _explained(trial: Trial, out: Path) -> np.ndarray:
    cells = fitted(trial.history, out).explain(trial.rows)
    return cells.reindex(columns=trial.rows.columns, fill_value=0).to_numpy().ravel()


def _peers(table: Table, out: Path) -> dict[str, float]:
    if table.suite not in ("oddbench", "odds", "dirty", "text", "newsgroups"):
        return {}
    file = out / "peers" / f"{table.suite}-{table.name}.json"
    if not file.exists():
        [trial] = table.trials()
        if table.suite in ("text", "newsgroups"):
            found = peers.on_text(trial, str(out / "embeddings"))
        else:
            found = peers.on_numbers(trial)
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            json.dumps({name: MEASURES["auc"](trial.truth, each) for name, each in found.items()})
        )
    return json.loads(file.read_text())


def without(weights: Weights, kinds: list[str]) -> Weights:
    return Weights(kinds={kind: weight for kind, weight in weights.kinds.items() if kind not in kinds})


def learned(chosen: list[Table], out: Path, **options) -> Weights:
    """Twice, since the first weights show which normal rows are hard to tell from faults."""
    weights = starting_weights()
    for _ in range(2):
        problems = [
            problem_of(table, trial, weights) for table in chosen for trial in evidence_of(table, out)
        ]
        weights = learn(problems, **options)
    return weights


def report(chosen: list[Table], out: Path, weighings: dict[str, Weights]) -> str:
    chosen = [table for table in chosen if evidence_of(table, out)]
    index = pd.MultiIndex.from_tuples(
        [(table.suite, "aside" if table.is_aside else "learned from", table.name) for table in chosen]
    )
    found = pd.DataFrame([figures(table, out, weighings) for table in chosen], index)
    sides, suites = found.groupby(level=[0, 1]), found.groupby(level=0)
    lines = [sides.mean().assign(tables=sides.size()), suites.mean().assign(tables=suites.size())]
    lines.append(found[index.isin(["business", "cells", "text", "mixed"], level=0)])
    return "\n\n".join(each.round(3).to_string(na_rep="") for each in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--learn", action="store_true")
    parser.add_argument("--parts", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("bench-results/score"))
    given = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    chosen = [table for table in tables(given.data) if table.suite in (given.suites or [table.suite])]
    if given.learn:
        chosen = [table for table in chosen if not table.is_aside]
        kinds = learned(chosen, given.out).model_dump()["kinds"]
        lines = ",\n".join(f"{json.dumps(kind)}: {json.dumps(weight)}" for kind, weight in kinds.items())
        Path(evidence.__file__).with_name(WEIGHTS_FILE).write_text(f'{{"kinds": {{\n{lines}\n}}}}\n')
        learned_weights.cache_clear()
    weighings = {"score": learned_weights()}
    if given.parts:
        weighings |= {f"no {name}": without(learned_weights(), kinds) for name, kinds in SIGNALS.items()}
    print(report(chosen, given.out, weighings))


if __name__ == "__main__":
    main()
