"""Rewrites the files of a model's signals."""

import json
from pathlib import Path

from anollm_pipeline.evidence.storage import load_combiner, save_combiner
from anollm_pipeline.migrations.models.first_signals import read_first_signals
from anollm_pipeline.migrations.models.retired import RETIRED
from anollm_pipeline.migrations.models.weights import Converter, Weight
from anollm_pipeline.model.network.vocabulary import Vocabulary
from anollm_pipeline.profile.bins import Binner


def rewrite_signals(folder: Path, format_version: int) -> None:
    fields = Binner.model_validate_json((folder / "bins.json").read_bytes()).fields
    converter = Converter(fields)
    if format_version == 1:
        vocabulary = Vocabulary.model_validate(
            json.loads((folder / "network.json").read_bytes())["vocabulary"]
        )
        combiner = read_first_signals(folder, fields, vocabulary, converter)
    else:
        combiner = load_combiner(
            folder, weight=Weight, text=converter.text, combiner=converter.combiner, **RETIRED
        )
    save_combiner(combiner, folder, **RETIRED)
