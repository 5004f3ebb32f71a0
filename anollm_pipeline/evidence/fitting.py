"""Fits a table's signals, and scores normal rows by evidence that did not include them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from anollm_pipeline.columns.typed import Typed
from anollm_pipeline.evidence import weighing
from anollm_pipeline.evidence.combiner import Combiner, Weight
from anollm_pipeline.evidence.corruption import corrupted
from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.evidence.signals.labels import MIN_ANOMALIES, Resemblance
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, spread
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.twins import twin_columns
from anollm_pipeline.settings import Role

_ENOUGH_HELD_OUT = 250  # with fewer, the training rows calibrate too
_FOLDS = 4
_PLANTED_ROWS, _PLANTED_CELLS = 1000, 40_000
_TRIED_ANOMALIES = 1000


@dataclass(frozen=True)
class Fitting:
    normal: EncodedRows
    is_held_out: np.ndarray
    anomalies: EncodedRows
    encode: Callable[[Typed], EncodedRows]
    uses_context: bool
    seed: int

    def run(self) -> tuple[Combiner, np.ndarray, np.ndarray]:
        """The combiner, the scores that calibrate it, and the positions of their rows in `normal`."""
        training, held_out = self.normal.take(~self.is_held_out), self.normal.take(self.is_held_out)
        amounts = Amounts.fit(training, held_out)
        explained = frozenset(name for signal in amounts for name in signal.explained)
        twins = twin_columns(training)
        training = replace(training, explained=explained, twins=twins)
        others = (kind.fit(training, held_out) for kind in weighing.PRIORS if kind is not Amounts)
        signals: list[Signal] = [*chain(*others), *amounts]
        evidence = self._evidence(signals, held_out)
        if len(held_out) < _ENOUGH_HELD_OUT:
            evidence = self._cross_fitted(signals, evidence)
        weights = weighing.weigh(signals, evidence, self._planted(signals, held_out))
        combiner = Combiner([signals[kept] for kept in weights], list(weights.values()))
        evidence = [evidence[kept] for kept in weights]
        if len(self.anomalies) >= MIN_ANOMALIES:
            combiner, evidence = self._with_labels(combiner, evidence, training, held_out)
        combiner = weighing.damped(combiner, evidence)
        final = replace(
            combiner,
            signals=[signal.refit(self.normal) for signal in combiner.signals],
            trial_signals=combiner.signals,
            twins=twins,
        )
        scores = combiner.total(combiner.weigh(evidence)).sum(1)
        return final, scores, np.argsort(self._folds, kind="stable")[: len(scores)]

    @property
    def _folds(self) -> np.ndarray:
        return np.where(self.is_held_out, -1, np.arange(len(self.normal)) % _FOLDS)

    def _evidence(self, signals: list[Signal], rows: EncodedRows) -> list[np.ndarray]:
        """As if the rows were a night's batch."""
        if self.uses_context:
            combiner = Combiner(signals)
            signals = combiner.with_context(combiner.summarize(rows.cells)).signals
        return [signal.measure(rows) for signal in signals]

    def _cross_fitted(self, signals: list[Signal], held_out: list[np.ndarray]) -> list[np.ndarray]:
        """The held-out rows' evidence, then that of each fold of the training rows by signals refitted without it."""
        folds = self._folds
        parts = [
            self._evidence(
                [s.refit(self.normal.take(folds != fold)) for s in signals], self.normal.take(folds == fold)
            )
            for fold in range(_FOLDS)
        ]
        found = []
        for signal, unseen, *seen in zip(signals, held_out, *parts, strict=True):
            learned = np.concatenate(seen)
            # The network is not trained again, and is less surprised by its own rows.
            if isinstance(signal, Surprise):
                learned *= max(np.quantile(unseen.sum(1), 0.75) / np.quantile(learned.sum(1), 0.75), 1)
            found.append(np.concatenate([unseen, learned]))
        return found

    def _planted(self, signals: list[Signal], held_out: EncodedRows) -> list[np.ndarray]:
        """The evidence on faulty copies of some held-out rows. The others are their context."""
        rng, cells = np.random.default_rng(self.seed), held_out.cells
        copied = np.arange(len(cells)) % (4 if self.uses_context else 1) == 0
        count = min(_PLANTED_ROWS, 8 * len(cells), _PLANTED_CELLS // len(held_out.fields))
        roles: dict[str, Role] = {field.column: field.role for field in held_out.fields}
        copies, changed = corrupted(
            cells.rows.take(np.resize(rng.permutation(np.flatnonzero(copied)), count)), roles, rng
        )
        rows, combiner = self.encode(copies.take(changed.any(1))), Combiner(signals)
        if self.uses_context:
            combiner = combiner.with_context(combiner.summarize(cells.take(~copied)), includes_rows=False)
        return [signal.measure(rows) for signal in combiner.signals]

    def _with_labels(
        self, combiner: Combiner, evidence: list[np.ndarray], training: EncodedRows, held_out: EncodedRows
    ) -> tuple[Combiner, list[np.ndarray]]:
        known = [signal.measure(self.anomalies.sample(_TRIED_ANOMALIES)) for signal in combiner.signals]
        wrong, right = (combiner.total(combiner.weigh(parts)).sum(1) for parts in (known, evidence))
        unaided_auc = np.mean(wrong[:, None] > right)
        signal, weight = Resemblance.learn(training, held_out, self.anomalies, unaided_auc, self.seed)
        combiner = replace(combiner, weights=weighing.lifted_by_labels(combiner.weights, evidence, known))
        # Resemblance keeps its share of the score as the others gain weight.
        weight *= spread(combiner.total(combiner.weigh(evidence)).sum(1), 0.1)[1] / spread(right, 0.1)[1]
        if not weight:
            return combiner, evidence
        # The regression has learned from the training rows, so held-out ones stand in for them.
        resemblance = np.resize(signal.measure(held_out), evidence[0].shape)
        weights = [*combiner.weights, Weight(np.full(len(training.fields), weight))]
        return Combiner([*combiner.signals, signal], weights), [*evidence, resemblance]
