"""Fits a table's signals, and scores normal rows by evidence that did not include them."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.curve import TAILS, Curve, Part
from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.evidence.signals.consensus import Consensus
from anollm_pipeline.evidence.signals.encoded import EncodedCells
from anollm_pipeline.evidence.signals.keys import Keys
from anollm_pipeline.evidence.signals.labels import MIN_ANOMALIES, Resemblance
from anollm_pipeline.evidence.signals.meaning import Meaning
from anollm_pipeline.evidence.signals.number_neighbours import LogNeighbours, NumberNeighbours
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.rarity import Rarity
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.signal import Signal, spread
from anollm_pipeline.evidence.signals.spelling import Spelling
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.signals.text import TextOddness
from anollm_pipeline.evidence.traits import Traits, field_traits
from anollm_pipeline.evidence.twins import twin_columns
from anollm_pipeline.evidence.weighing import Calibrated, learned_weights, lifted_by_labels, shrinkage

# Beside `Amounts`, which is fitted first.
_SIGNALS: list[type[Signal]] = [
    *(Surprise, Remoteness, NumberNeighbours, LogNeighbours),
    *(Pairs, Consensus, Keys, Rarity, Spelling, Meaning, TextOddness),
]
_ENOUGH_HELD_OUT = 250  # with fewer, the training rows calibrate too
_FOLDS = 4
_TRIED_ANOMALIES = 1000

type Evidence = list[list[Part]]  # by signal


@dataclass(frozen=True)
class Measured:
    """The signals, before anything is weighed."""

    signals: list[Signal]
    evidence: Evidence  # on normal rows that they did not learn from
    traits: list[Traits]  # for each signal


@dataclass(frozen=True)
class Fitting:
    normal: EncodedCells
    is_held_out: np.ndarray
    anomalies: EncodedCells
    uses_context: bool
    seed: int

    def run(self) -> tuple[Combiner, np.ndarray, np.ndarray]:
        """The combiner, the scores that calibrate it, and the positions of their rows in `normal`."""
        twins = twin_columns(self.normal.take(~self.is_held_out))
        measured, weights = self.measure(twins), learned_weights()
        signals, evidence = measured.signals, measured.evidence
        curves = [
            [Calibrated.of(part, traits).curve(weights) for part in parts]
            for parts, traits in zip(evidence, measured.traits, strict=True)
        ]
        if len(self.anomalies) >= MIN_ANOMALIES:
            signals, evidence, curves = self._with_labels(signals, evidence, curves)
        factor = shrinkage(_scores(evidence, curves))
        curves = [[replace(curve, score=factor * curve.score) for curve in own] for own in curves]
        refitted = [signal.refit(self.normal) for signal in signals]
        combiner = Combiner(refitted, curves, signals, twins, list(self.normal.profile.verbatim))
        scores = _scores(evidence, curves)
        return combiner, scores, np.argsort(self._folds, kind="stable")[: len(scores)]

    @property
    def _folds(self) -> np.ndarray:
        return np.where(self.is_held_out, -1, np.arange(len(self.normal)) % _FOLDS)

    def measure(self, twins: list[list[str]]) -> Measured:
        training, held_out = self.normal.take(~self.is_held_out), self.normal.take(self.is_held_out)
        amounts = Amounts.fit(training, held_out)
        explained = frozenset(name for signal in amounts for name in signal.explained)
        training = training.with_profile(replace(training.profile, explained=explained, twins=twins))
        signals: list[Signal] = [*chain(*(kind.fit(training, held_out) for kind in _SIGNALS)), *amounts]
        evidence = self._evidence(signals, held_out)
        if len(held_out) < _ENOUGH_HELD_OUT:
            evidence = self._cross_fitted(signals, evidence)
        settled = {pair[1] for signal in signals if isinstance(signal, Consensus) for pair in signal.pairs}
        fields = field_traits(training, held_out, settled)
        kinds = [type(signal) for signal in signals]
        traits: list[Traits] = [
            {**fields, **signal.traits, "others": np.log(kinds.count(type(signal)))} for signal in signals
        ]
        return Measured(signals, evidence, traits)

    def _evidence(self, signals: list[Signal], rows: EncodedCells) -> Evidence:
        """As if the rows were a night's batch."""
        if self.uses_context:
            combiner = Combiner(signals)
            signals = combiner.with_context(combiner.summarize(rows)).signals
        return [signal.measure(rows) for signal in signals]

    def _cross_fitted(self, signals: list[Signal], held_out: Evidence) -> Evidence:
        """The held-out rows' evidence, then that of each fold of the training rows by signals refitted without it."""
        folds, by_fold = self._folds, []
        for fold in range(_FOLDS):
            rest = self.normal.take(folds != fold)
            by_fold.append(self._evidence([s.refit(rest) for s in signals], self.normal.take(folds == fold)))
        return [
            [_joined(signal, *parts) for parts in zip(*each, strict=True)]
            for signal, *each in zip(signals, held_out, *by_fold, strict=True)
        ]

    def _with_labels(
        self, signals: list[Signal], evidence: Evidence, curves: list[list[Curve]]
    ) -> tuple[list[Signal], Evidence, list[list[Curve]]]:
        training, held_out = self.normal.take(~self.is_held_out), self.normal.take(self.is_held_out)
        tried = self.anomalies.sample(_TRIED_ANOMALIES)
        known = [signal.measure(tried) for signal in signals]
        unaided_auc = np.mean(_scores(known, curves)[:, None] > _scores(evidence, curves))
        signal, weight = Resemblance.learn(training, held_out, self.anomalies, unaided_auc, self.seed)
        curves = [
            [lifted_by_labels(curve, a.evidence, b.evidence) for curve, a, b in zip(*each, strict=True)]
            for each in zip(curves, evidence, known, strict=True)
        ]
        if not weight:
            return signals, evidence, curves
        # Its weight is in spreads of the other signals' score.
        weight *= spread(_scores(evidence, curves), 0.1)[1]
        # The regression has learned from the training rows, so held-out ones stand in for them.
        [part] = signal.measure(held_out)
        part = part._replace(
            evidence=np.resize(part.evidence, (len(evidence[0][0].evidence), len(part.fields)))
        )
        curve = Curve(part.kind, TAILS[None], weight * TAILS[None])
        return [*signals, signal], [*evidence, [part]], [*curves, [curve]]


def _joined(signal: Signal, unseen: Part, *seen: Part) -> Part:
    learned = np.concatenate([part.evidence for part in seen])
    # The network is not trained again, and is less surprised by its own rows.
    if isinstance(signal, Surprise):
        learned *= max(np.quantile(unseen.evidence.sum(1), 0.75) / np.quantile(learned.sum(1), 0.75), 1)
    return unseen._replace(evidence=np.concatenate([unseen.evidence, learned]))


def _scores(evidence: Evidence, curves: list[list[Curve]]) -> np.ndarray:
    pairs = zip(chain(*evidence), chain(*curves), strict=True)
    return np.sum([curve.of(part.evidence).sum(1) for part, curve in pairs], axis=0)
