"""The signals that a model saved in format 1 has the data for. Each kept its own unit, which becomes its weight."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.signals.labels import Resemblance
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.signal import Signal
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.migrations.models.retired import Neighbours
from anollm_pipeline.migrations.models.weights import Converter, Weight
from anollm_pipeline.model.network.vocabulary import Vocabulary
from anollm_pipeline.profile.bins import Field
from anollm_pipeline.profile.cells import label_keys
from anollm_pipeline.profile.counts import Counts, statistic

_OUTCOMES = 4001  # of one field, in the keys of a pair


def read_first_signals(
    folder: Path, fields: list[Field], vocabulary: Vocabulary, converter: Converter
) -> Combiner:
    stored: dict[str, dict[str, Any]] = {}
    for key, array in sorted(load_file(folder / "signals.safetensors").items()):
        signal, part = key.rsplit(".", 1)
        stored.setdefault(signal, {})[part] = array if array.ndim else array.item()
    signals: list[Signal] = []
    weights: list[float] = []
    for name, parts in stored.items():
        kind = name.split(".")[1]
        if kind == "text":
            signals.append(converter.text(**parts))
            weights.append(1)
        elif kind == "resemblance":
            weights.append(parts.pop("weight"))
            signals.append(Resemblance(**parts))
        else:
            weights.append(1 / parts.pop("unit"))
            if kind == "pairs":
                signals.append(_pairs(parts, fields, vocabulary))
            elif kind == "remoteness":
                signals.append(Remoteness(**parts, medians=stored["0000.surprise"]["medians"]))
            else:
                signals.append(Surprise(**parts) if kind == "surprise" else Neighbours(**parts))
    return converter.combiner(signals, [Weight(np.full(len(fields), weight)) for weight in weights])


def _pairs(parts: dict[str, np.ndarray], fields: list[Field], vocabulary: Vocabulary) -> Pairs:
    """It stored smoothed misfits. Undoing the smoothing gives back the counts."""
    pair, first, second = np.unravel_index(parts["keys"], (len(parts["fields"]), _OUTCOMES, _OUTCOMES))
    pairs, counts = [], []
    for index, sides in enumerate(parts["fields"]):
        if any(fields[side].kind != "category" for side in sides):
            continue
        outcomes = first[pair == index], second[pair == index]
        partners = [1 + np.bincount(side, minlength=_OUTCOMES) for side in outcomes]
        totals = [np.expm1(parts["unseen"][index, side]) * partners[side] for side in (0, 1)]
        lift = np.exp(-parts["misfits"][pair == index, 0]) * (totals[0] + partners[0])[outcomes[0]]
        together = (lift - partners[0][outcomes[0]]) * totals[1][outcomes[1]] / totals[1].sum()
        # The first outcome stood for all the rare values. No cell folds to its label here.
        labels = (label_keys([" rare", *vocabulary.categories[side].labels]) for side in sides)
        keys = [known[outcome] for known, outcome in zip(labels, outcomes, strict=True)]
        pairs.append([fields[side].column for side in sides])
        counts.append(Counts.of(statistic(Pairs.counted_as, *pairs[-1]), keys[0], keys[1], together.round()))
    return Pairs(pairs=pairs, weights=np.ones(len(pairs)), counts=Counts.total(counts))
