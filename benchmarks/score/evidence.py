"""Each signal's evidence on a table, kept on disk, so that a weighing is tried in seconds."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from anollm_pipeline import AnoLLM
from anollm_pipeline.evidence.combiner import FAILED_CHECK
from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.fitting import Fitting
from anollm_pipeline.evidence.traits import Traits
from anollm_pipeline.profile.cells import Cells
from benchmarks.score.tables import Table, Trial
from benchmarks.score.training import fitted


@dataclass(frozen=True)
class Evidence:
    """Of one trial."""

    parts: list[tuple[Part, Part, Traits]]  # on the held-out rows, and on the tested ones
    columns: np.ndarray  # [fields]: the place of each one's column in the table
    checks: np.ndarray  # [rows, columns]: what failed checks add
    truth: np.ndarray


def evidence_of(table: Table, out: Path) -> list[Evidence]:
    """After a change to a signal, empty the folder `evidence`."""
    file = out / "evidence" / f"{table.suite}-{table.name}.pickle"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(
            pickle.dumps([measured(trial, partial(fitted, out=out)) for trial in table.trials()])
        )
    return pickle.loads(file.read_bytes())


def measured(trial: Trial, fit: Callable[[pd.DataFrame], AnoLLM]) -> Evidence:
    found, measure = [], Fitting.measure

    def keep(fitting, twins):
        found.append((fitting.normal, measure(fitting, twins)))
        return found[-1][1]

    with mock.patch.object(Fitting, "measure", keep):
        model = fit(trial.history)
    [(normal, fitting)] = found
    typed = model._typed(trial.rows)
    context = model.context_of(typed)
    scorer = model.scorer_ if context is None else model.scorer_.with_context(context)
    rows, parts = scorer.encode(Cells(typed)), []
    for signal, held_out, traits in zip(fitting.signals, fitting.evidence, fitting.traits, strict=True):
        signal = signal.refit(normal) if context is None else signal.refit(normal).with_context(context, True)
        parts += [(_small(a), _small(b), traits) for a, b in zip(held_out, signal.measure(rows), strict=True)]
    places, checks = trial.rows.columns.get_indexer, np.zeros(trial.rows.shape, np.float32)
    failures = model.checklist_.failures(rows).query("adds_to_score")
    checks[failures["row"], places(failures["column_name"])] = FAILED_CHECK
    return Evidence(parts, places([field.column for field in rows.fields]), checks, trial.truth)


def _small(part: Part) -> Part:
    return part._replace(evidence=part.evidence.clip(max=1e30).astype(np.float32))
