"""A combiner and its signals as JSON and safetensors, which run no code when they are loaded."""

import json
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from anollm_pipeline.evidence.combiner import Combiner
from anollm_pipeline.evidence.curve import Curve
from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.evidence.signals.amounts.grouping import Grouping
from anollm_pipeline.evidence.signals.amounts.largest import Largest
from anollm_pipeline.evidence.signals.amounts.model import AmountModel
from anollm_pipeline.evidence.signals.consensus import Consensus
from anollm_pipeline.evidence.signals.keys import Keys
from anollm_pipeline.evidence.signals.labels import Resemblance
from anollm_pipeline.evidence.signals.meaning import Meaning, Partner
from anollm_pipeline.evidence.signals.number_neighbours import LogNeighbours, NumberNeighbours
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.rarity import Rarity
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.spelling import Spelling, SpellingColumn
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.signals.text import TextOddness
from anollm_pipeline.profile.counts import Counts

# By the names that they are stored under.
_KINDS: dict[str, Any] = {
    "combiner": Combiner,
    "curve": Curve,
    "keys": Keys,
    "rarity": Rarity,
    "amounts": Amounts,
    "amount_model": AmountModel,
    "largest": Largest,
    "grouping": Grouping,
    "consensus": Consensus,
    "meaning": Meaning,
    "partner": Partner,
    "spelling": Spelling,
    "spelling_column": SpellingColumn,
    "number_neighbours": NumberNeighbours,
    "log_neighbours": LogNeighbours,
    "surprise": Surprise,
    "remoteness": Remoteness,
    "pairs": Pairs,
    "text": TextOddness,
    "resemblance": Resemblance,
}
_STRUCTURE, _ARRAYS = "signals.json", "signals.safetensors"


def save_combiner(combiner: Combiner, folder: Path, **other_kinds: type) -> None:
    names = {kind: name for name, kind in (_KINDS | other_kinds).items()}
    arrays: dict[str, np.ndarray] = {}
    keys: dict[int, tuple[str, np.ndarray]] = {}  # an array that two signals share is stored once

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            key, _ = keys.setdefault(id(value), (str(len(keys)), value))
            arrays[key] = value.copy(order="C")
            return {"array": key}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Counts):
            return {"counts": [[name, column.to_numpy()] for name, column in value.table.items()]}
        return {names[type(value)]: [[part.name, getattr(value, part.name)] for part in fields(value)]}

    (folder / _STRUCTURE).write_text(json.dumps(combiner, default=encode), encoding="utf-8")
    save_file(arrays, folder / _ARRAYS)


def load_combiner(folder: Path, **other_kinds: Callable[..., Any]) -> Combiner:
    arrays, kinds = load_file(folder / _ARRAYS), _KINDS | other_kinds

    def decode(stored: dict[str, Any]) -> Any:
        [(kind, parts)] = stored.items()
        if kind == "array":
            return arrays[parts]
        return Counts(pd.DataFrame(dict(parts))) if kind == "counts" else kinds[kind](**dict(parts))

    return json.loads((folder / _STRUCTURE).read_bytes(), object_hook=decode)
