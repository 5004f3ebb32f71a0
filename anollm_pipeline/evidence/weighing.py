"""Fits a table's signals, and gives each its weight."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.signals.labels import MIN_ANOMALIES, Resemblance
from anollm_pipeline.evidence.signals.neighbours import Neighbours
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, spread
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.signals.text import TextOddness

_LEAST_UNITS: dict[type[Signal], float] = {
    Surprise: 2,
    Remoteness: 2,
    Neighbours: 0.05,
    Pairs: 12,
    TextOddness: 1,
}
_TRIED_ANOMALIES = 1000


def fit_combiner(
    normal: EncodedRows,
    is_held_out: np.ndarray,
    anomalies: EncodedRows,
    encode: Callable[[Typed], EncodedRows],
    uses_context: bool,
    seed: int,
) -> tuple[Combiner, np.ndarray]:
    """Also gives the scores of the held-out rows."""
    training, held_out = normal.take(~is_held_out), normal.take(is_held_out)
    signals = [signal for kind in _LEAST_UNITS for signal in kind.fit(training, held_out)]
    weights = [_weight(signal, held_out) for signal in signals]
    combiner = Combiner(signals, weights)
    if len(anomalies) >= MIN_ANOMALIES:
        tried = anomalies.sample(_TRIED_ANOMALIES)
        auc = np.mean(combiner.measure(tried).sum(1)[:, None] > combiner.measure(held_out).sum(1))
        labelled, weight = Resemblance.learn(training, held_out, anomalies, auc, seed)
        combiner = Combiner([*signals, labelled], [*weights, weight])
    judge = combiner.with_context(combiner.summarize(held_out.cells)) if uses_context else combiner
    final = [signal.refit(normal) for signal in combiner.signals]
    return replace(combiner, signals=final, trial_signals=combiner.signals), judge.measure(held_out).sum(1)


def _weight(signal: Signal, held_out: EncodedRows) -> float:
    if isinstance(signal, TextOddness):
        return 1
    remote = isinstance(signal, Remoteness)
    unit = spread(signal.measure(held_out).sum(1), _LEAST_UNITS[type(signal)], 0.9 if remote else 0.95)[1]
    return (0.5 if remote else 1) / unit
