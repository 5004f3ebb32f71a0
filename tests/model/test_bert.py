"""The direct reading of a sentence model, with sentence-transformers as the oracle."""

import json
import shutil

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from anollm_pipeline.model.bert import Bert
from anollm_pipeline.model.hub import Pretrained
from anollm_pipeline.model.network.names import NameVectors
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


def test_a_name_gets_the_same_vector_in_any_batch():
    rng, words = (
        np.random.default_rng(0),
        ["royal", "inn", "fuel", "stop", "taxi", "&", "sons", "ltd", "www.shop.co.uk"],
    )
    names = sorted({" ".join(rng.choice(words, rng.integers(1, 5))) for _ in range(300)})
    model = TextModel(ENGLISH, None, ModelSettings(device="cpu"), for_names=True)
    together, exact = model.embed(names), TextModel(ENGLISH, None, ModelSettings(device="cpu")).embed(names)
    for step in 5, 40, 1000:
        np.testing.assert_allclose(model.embed(names[::step]), together[::step], atol=1e-6)
    assert (together * exact).sum(1).min() > 0.999


def test_names_that_differ_only_in_their_numbers_are_one_name():
    vectors = NameVectors(ModelSettings()).vectors(
        ["tesco 5476", "tesco*0012", "hilton 5476", "5476", "0012"]
    )
    assert (vectors[0] == vectors[1]).all()
    assert len(np.unique(vectors, axis=0)) == 4


def test_a_model_with_other_pooling_is_left_to_sentence_transformers(tmp_path):
    folder = shutil.copytree(Pretrained(name=ENGLISH).folder("text_model"), tmp_path / "model")
    pooling = folder / "1_Pooling" / "config.json"
    changed = {"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | changed))
    assert not Bert.can_run(folder)
    assert agrees_with_sentence_transformers(folder)
