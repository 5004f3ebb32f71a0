"""Fits the default model, and keeps each trained network on disk, so that a change to a signal needs no training."""

import hashlib
from pathlib import Path
from unittest import mock

import pandas as pd
from safetensors.torch import load_file, save_file

from anollm_pipeline import AnoLLM
from anollm_pipeline.model.network.predictor import Predictor

_train = Predictor.train


def fitted(history: pd.DataFrame, out: Path, preset: str = "fast") -> AnoLLM:
    """A network is known by the cells that it learns from. After a change to the network itself, empty `networks`."""

    def train(predictor, training, *others):
        cells = b"".join(
            each.targets[each.cells].numpy().tobytes() for each in (training, training.past) if each
        )
        file = out / "networks" / f"{preset}-{hashlib.sha256(cells).hexdigest()[:20]}.safetensors"
        if file.exists():
            predictor.network.load_state_dict(load_file(file))
            return []
        curve = _train(predictor, training, *others)
        file.parent.mkdir(parents=True, exist_ok=True)
        save_file(predictor.network.state_dict(), file)
        return curve

    with mock.patch.object(Predictor, "train", train):
        return AnoLLM(preset, random_state=0, text_cache=str(out / "embeddings")).fit(history)
