"""Adds up the signals. A row's score is the sum over its cells of what each signal's curves give them."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from anollm_pipeline.evidence.curve import Curve, Part
from anollm_pipeline.evidence.signals.signal import Signal
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.profiled import ProfiledCells

FAILED_CHECK = 30.0  # what a plainly wrong cell adds. The signals' weights are learned beside it


@dataclass(frozen=True)
class Combiner:
    signals: list[Signal] = field(default_factory=list)
    curves: list[list[Curve]] = field(
        default_factory=list
    )  # for each signal. A part with none does not count
    # The same signals before they stored the held-out rows too, so that a model can be tried on those.
    trial_signals: list[Signal] | None = None
    twins: list[list[str]] = field(default_factory=list)  # as in `Profile`, and so is the next
    verbatim: list[str] = field(default_factory=list)

    def measure(self, rows: ProfiledCells, run: Callable[..., Iterable[Any]] = map) -> list[np.ndarray]:
        """Each signal's score [rows, fields]. `run` is a `map` that may use threads."""
        # Those that share the network's prediction are one job, and the longest jobs start first.
        others = sorted((s for s in self.signals if not s.reads_network), key=lambda s: not s.is_slow)
        jobs = [[s for s in self.signals if s.reads_network], *([signal] for signal in others)]
        curves = dict(zip(self.signals, self.curves, strict=True))
        found = ChainMap(*run(lambda job: {s: scored(rows, s.measure(rows), curves[s]) for s in job}, jobs))
        mismatches = sum((found[s] for s in self.signals if s.reads_categories_only), rows.zeros())
        return [signal.blamed(rows, found[signal], mismatches) for signal in self.signals]

    def summarize(self, rows: Cells) -> Counts:
        return Counts.total(counts for signal in self.signals for counts in signal.summarize(rows))

    def with_context(self, context: Counts, includes_rows: bool = True) -> Self:
        return replace(self, signals=[signal.with_context(context, includes_rows) for signal in self.signals])

    def before_held_out_rows(self) -> Self:
        return replace(self, signals=self.trial_signals or self.signals)


def scored(rows: ProfiledCells, parts: list[Part], curves: list[Curve]) -> np.ndarray:
    """[rows, fields]: what one signal's parts are worth together."""
    found, by_kind = rows.zeros(), {part.kind: part for part in parts}
    for curve in curves:
        part = by_kind[curve.kind]
        found[:, part.fields] += curve.of(part.evidence)
    return found
