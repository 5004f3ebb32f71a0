"""The direct reading of a sentence model, with sentence-transformers as the oracle."""

import json
import shutil

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from anollm_pipeline.model.bert import Bert
from anollm_pipeline.model.hub import Pretrained
from anollm_pipeline.model.text_model import ENGLISH, MULTILINGUAL, TextModel
from anollm_pipeline.settings import ModelSettings

TEXTS = [
    "Fuel",
    "HOTEL  Zürich\n",
    "",
    "taxi",
    "在北京用餐 🍜",
    " Déjeuner à Lyon, 12,50 € ",
    "a long memo " * 200,
]


def agrees_with_sentence_transformers(folder):
    pinned = Pretrained.pin(str(folder), "text_model")
    ours = TextModel(pinned.name, pinned.revision, ModelSettings(max_text_tokens=1000, device="cpu"))
    theirs = SentenceTransformer(str(folder), device="cpu")
    expected = np.stack([theirs.encode(text, normalize_embeddings=True) for text in TEXTS])
    np.testing.assert_allclose(ours.embed(TEXTS), expected, atol=1e-5)
    marked = [*TEXTS, "[SEP] and </s>"]
    assert (
        ours.tokens(marked) == theirs.tokenizer(marked, truncation=True, split_special_tokens=True).input_ids
    )
    return ours.vocabulary_size == len(theirs.tokenizer)


@pytest.mark.parametrize("name", [ENGLISH, MULTILINGUAL])
def test_the_default_models_are_read_directly(name):
    folder = Pretrained(name=name).folder("text_model")
    assert Bert.can_run(folder)
    assert agrees_with_sentence_transformers(folder)


def test_a_model_with_other_pooling_is_left_to_sentence_transformers(tmp_path):
    folder = shutil.copytree(Pretrained(name=ENGLISH).folder("text_model"), tmp_path / "model")
    pooling = folder / "1_Pooling" / "config.json"
    changed = {"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | changed))
    assert not Bert.can_run(folder)
    assert agrees_with_sentence_transformers(folder)
