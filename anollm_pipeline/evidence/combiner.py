"""The one place where evidence is weighed. A row's score is the sum of its cells' weighted evidence."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.counts import Counts
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal

FAILED_CHECK = 20.0  # what a plainly wrong cell adds. A signal at its held-out 95th percentile adds about 1


@dataclass(frozen=True)
class Combiner:
    signals: list[Signal] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    # The same signals before they stored the held-out rows too, so that a model can be tried on those.
    trial_signals: list[Signal] | None = None

    def measure(self, rows: EncodedRows) -> np.ndarray:
        """[rows, fields]"""
        weighted = (
            weight * signal.measure(rows) for signal, weight in zip(self.signals, self.weights, strict=True)
        )
        return sum(weighted, rows.zeros())

    def summarize(self, rows: Cells) -> Counts:
        return Counts.total(counts for signal in self.signals for counts in signal.summarize(rows))

    def with_context(self, context: Counts, includes_rows: bool = True) -> Self:
        return replace(self, signals=[signal.with_context(context, includes_rows) for signal in self.signals])

    def before_held_out_rows(self) -> Self:
        return replace(self, signals=self.trial_signals or self.signals)
