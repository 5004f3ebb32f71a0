"""Adds up the signals. A row's score is the sum over its cells of their weighted evidence."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts

FAILED_CHECK = 30.0  # what a plainly wrong cell adds. A signal at its held-out 95th percentile adds about 1
WILD = 4.0  # what one field may add before it is damped, if normal rows often go beyond


@dataclass(frozen=True)
class Weight:
    """Turns a signal's evidence into score: weight × (evidence / unit) ^ power, which turns to a log at the knee."""

    weights: np.ndarray  # [fields]
    unit: float = 1
    power: float = 1
    knee: np.ndarray | float | None = None

    def of(self, evidence: np.ndarray) -> np.ndarray:
        scaled = evidence / self.unit
        scaled = scaled if self.power == 1 else scaled**self.power
        return self.weights * (scaled if self.knee is None else self.knee * np.log1p(scaled / self.knee))


@dataclass(frozen=True)
class Combiner:
    signals: list[Signal] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    damping: np.ndarray | float = 1  # [fields]: how much of what exceeds WILD counts
    # The same signals before they stored the held-out rows too, so that a model can be tried on those.
    trial_signals: list[Signal] | None = None
    # Columns that say the same, as a code and its name do.
    twins: list[list[str]] = field(default_factory=list)

    def measure(self, rows: EncodedRows, run: Callable[..., Iterable[Any]] = map) -> list[np.ndarray]:
        """Each signal's weighted evidence [rows, fields]. `run` is a `map` that may use threads."""
        # Those that share the network's prediction are one job, and the longest jobs start first.
        others = sorted((s for s in self.signals if not s.reads_network), key=lambda s: not s.is_slow)
        jobs = [[s for s in self.signals if s.reads_network], *([signal] for signal in others)]
        evidence = ChainMap(*run(lambda job: {signal: signal.measure(rows) for signal in job}, jobs))
        weighed = self.weigh([evidence[signal] for signal in self.signals])
        parts = list(zip(self.signals, weighed, strict=True))
        mismatches = sum((part for signal, part in parts if signal.reads_categories_only), rows.zeros())
        return [signal.blamed(rows, part, mismatches) for signal, part in parts]

    def weigh(self, evidence: list[np.ndarray]) -> list[np.ndarray]:
        return [weight.of(part) for weight, part in zip(self.weights, evidence, strict=True)]

    def total(self, parts: list[np.ndarray]) -> np.ndarray:
        """[rows, fields]"""
        total = sum(parts[1:], parts[0])
        return np.minimum(total, WILD + self.damping * (total - WILD).clip(0))

    def summarize(self, rows: Cells) -> Counts:
        return Counts.total(counts for signal in self.signals for counts in signal.summarize(rows))

    def with_context(self, context: Counts, includes_rows: bool = True) -> Self:
        return replace(self, signals=[signal.with_context(context, includes_rows) for signal in self.signals])

    def before_held_out_rows(self) -> Self:
        return replace(self, signals=self.trial_signals or self.signals)
