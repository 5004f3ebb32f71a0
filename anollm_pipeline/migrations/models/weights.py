"""The weights of formats 1 and 2, and the curves that give the same scores."""

from dataclasses import dataclass

import numpy as np

from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.curve import Curve
from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.evidence.signals.consensus import Consensus
from anollm_pipeline.evidence.signals.labels import Resemblance
from anollm_pipeline.evidence.signals.meaning import Meaning
from anollm_pipeline.evidence.signals.number_neighbours import NumberNeighbours
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.signal import Signal, softplus
from anollm_pipeline.evidence.signals.spelling import Spelling
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.signals.text import TextOddness
from anollm_pipeline.migrations.models.retired import Neighbours
from anollm_pipeline.profile.bins import Field

_KNOTS = np.concatenate([[0], np.geomspace(1e-3, 1e3, 200), np.geomspace(2e3, 1e20, 60)])  # in units
_WILD = 4  # what a field could add before it was damped
_ON_ALL_FIELDS = {
    Surprise: "surprise",
    Remoteness: "remoteness",
    Neighbours: "cell_distance",
    Resemblance: "resemblance",
}


@dataclass(frozen=True)
class Weight:
    """weight × (evidence / unit) ^ power, which turns to a log at the knee."""

    weights: np.ndarray  # [fields]
    unit: float = 1
    power: float = 1
    knee: np.ndarray | float | None = None

    def of(self, evidence: np.ndarray) -> np.ndarray:
        """[fields, values]"""
        scaled = (evidence[:, None] / self.unit) ** self.power
        return (self.weights * (scaled if self.knee is None else self.knee * np.log1p(scaled / self.knee))).T


class Converter:
    def __init__(self, fields: list[Field]) -> None:
        self._places = {field.column: place for place, field in enumerate(fields)}
        self._fields = len(fields)
        self._text_units: dict[Signal, np.ndarray] = {}

    def text(self, unit: np.ndarray, **parts: object) -> TextOddness:
        """It scaled and added its three measures itself, by their held-out medians and units [2, 3]."""
        signal = TextOddness(**parts)  # type: ignore[arg-type]
        self._text_units[signal] = unit
        return signal

    def combiner(
        self, signals: list[Signal], weights: list[Weight], damping: np.ndarray | float = 1, **others: list
    ) -> Combiner:
        """Damping was of a field's sum, and is now of each signal's share. One signal mostly makes a wild sum."""
        curves, damping = list[list[Curve]](), np.broadcast_to(damping, self._fields)[:, None]
        for signal, weight in zip(signals, weights, strict=True):
            curves.append([])
            for kind, fields, evidence, before in self._parts(signal, weight.unit * _KNOTS):
                score = weight.of(before)
                score = np.minimum(score, _WILD + damping * (score - _WILD).clip(0))[fields]
                curves[-1].append(Curve(kind, np.broadcast_to(evidence, score.shape), score))
        return Combiner(signals, curves, **others)

    def _parts(
        self, signal: Signal, knots: np.ndarray
    ) -> list[tuple[str, list[int], np.ndarray, np.ndarray]]:
        """Each part's kind and fields, some values of its evidence, and what the signal gave for those before."""
        if isinstance(signal, TextOddness):
            medians, units = self._text_units[signal]
            spread, distance, words = (_KNOTS - medians[:, None]) / units[:, None]
            measures = {
                "text_spread": 0.7 * softplus(spread + 1, 3),
                "text_distance": 0.3 * softplus(distance + 1, 3),
                "text_words": 1.5 * softplus(words - 1.2, 4),
                "no_text": _KNOTS,
            }
            return [
                (kind, [signal.field], _KNOTS, before * (_KNOTS > 0)) for kind, before in measures.items()
            ]
        if kind := _ON_ALL_FIELDS.get(type(signal)):
            return [(kind, list(range(self._fields)), knots, knots)]
        kinds, columns = self._on_some_columns(signal)
        return [(kind, [self._places[name] for name in columns], knots, knots) for kind in kinds]

    def _on_some_columns(self, signal: Signal) -> tuple[list[str], list[str]]:
        match signal:
            case NumberNeighbours():
                return ["log_distance" if signal.on_logs else "distance"], signal.columns
            case Amounts():
                return ["high_amount", "low_amount"], [
                    *filter(None, [signal.model.column, signal.model.base])
                ]
            case Pairs():
                return ["pair"], sorted(
                    {name for pair in signal.pairs for name in pair}, key=self._places.__getitem__
                )
            case Consensus():
                return ["dissent"], sorted({pair[1] for pair in signal.pairs}, key=self._places.__getitem__)
            case Spelling():
                return ["spelling"], [column.name for column in signal.columns]
            case Meaning():
                return ["meaning"], [signal.column]
        raise TypeError(f"No release stored a {type(signal).__name__}.")
