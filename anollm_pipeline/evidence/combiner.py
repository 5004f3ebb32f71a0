"""All of a model's signals: fitting them together, adding them up, and storing them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from anollm_pipeline.evidence.labels import MIN_ANOMALIES, Resemblance
from anollm_pipeline.evidence.neighbours import Neighbours
from anollm_pipeline.evidence.pairs import Pairs
from anollm_pipeline.evidence.remoteness import Remoteness
from anollm_pipeline.evidence.signal import EncodedRows
from anollm_pipeline.evidence.surprise import Surprise
from anollm_pipeline.evidence.text import TextOddness

# The signals that compare a row with the normal rows themselves.
Precedent = Neighbours | Pairs | TextOddness

_KINDS: dict[str, Any] = {
    "surprise": Surprise,
    "neighbours": Neighbours,
    "remoteness": Remoteness,
    "pairs": Pairs,
    "text": TextOddness,
    "resemblance": Resemblance,
}
_TRIED_ANOMALIES = 1000
_FILE = "signals.safetensors"


@dataclass(frozen=True)
class Combiner:
    surprise: Surprise
    remoteness: Remoteness
    others: list[Precedent | Resemblance]

    @classmethod
    def fit(
        cls,
        normal: EncodedRows,
        is_held_out: np.ndarray,
        anomalies: EncodedRows,
        losses_of: Callable[[EncodedRows], np.ndarray],
        seed: int,
    ) -> tuple[Self, np.ndarray]:
        """Also gives the scores of the held-out rows. `losses_of` runs the network."""
        training, held_out = normal.take(~is_held_out), normal.take(is_held_out)
        losses, pairs = losses_of(held_out), Pairs.choose(training, held_out)
        precedents = [signal.scaled(held_out) for signal in _precedents(training, pairs)]
        surprise = Surprise.fit(held_out, losses)
        remoteness = Remoteness.fit(training, held_out, surprise.least_excess(losses))
        unaided = cls(surprise, remoteness, [*precedents])
        scores, labelled = unaided.measure(held_out, losses).sum(1), []
        if len(anomalies) >= MIN_ANOMALIES:
            tried = anomalies.sample(_TRIED_ANOMALIES)
            auc = np.mean(unaided.measure(tried, losses_of(tried)).sum(1)[:, None] > scores)
            labelled = [Resemblance.fit(training, held_out, anomalies, float(auc), seed)]
            scores += labelled[0].measure(held_out).sum(1)

        # The held-out rows have done their work, and can now be precedents too.
        final = [
            replace(new, unit=old.unit)
            for new, old in zip(_precedents(normal, pairs), precedents, strict=True)
        ]
        return cls(surprise, remoteness, [*final, *labelled]), scores

    def measure(self, rows: EncodedRows, losses: np.ndarray) -> np.ndarray:
        """[rows, fields]"""
        found = self.surprise.measure(rows, losses)
        found += self.remoteness.measure(rows, self.surprise.least_excess(losses))
        return sum((signal.measure(rows) for signal in self.others), found)

    def save(self, folder: Path) -> None:
        names = {kind: name for name, kind in _KINDS.items()}
        arrays = {
            f"{number:04}.{names[type(signal)]}.{part}": array.copy(order="C")
            for number, signal in enumerate([self.surprise, self.remoteness, *self.others])
            for part, array in vars(signal).items()
        }
        save_file(arrays, folder / _FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        parts: dict[tuple[str, str], dict[str, np.ndarray]] = {}
        for key, array in sorted(load_file(folder / _FILE).items()):
            number, kind, part = key.split(".")
            parts.setdefault((number, kind), {})[part] = array
        surprise, remoteness, *others = (_KINDS[kind](**arrays) for (_, kind), arrays in parts.items())
        return cls(surprise, remoteness, others)


def _precedents(normal: EncodedRows, pairs: np.ndarray) -> list[Precedent]:
    signals: list[Precedent] = [
        Neighbours.fit(normal),
        *(TextOddness.fit(normal, field) for field in normal.texts),
    ]
    return [*signals, Pairs.fit(normal, pairs)] if len(pairs) else signals
