import logging
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import PreTrainedModel

from anollm_pipeline import AnoLLM
from anollm_pipeline.errors import UserError
from anollm_pipeline.model import checkpoint
from anollm_pipeline.model.paper.packing import packs
from anollm_pipeline.model.sentences import lines
from anollm_pipeline.settings import ModelSettings
from tests.model.plain_method import plain_scores, standardised
from tests.tiny_models import END, write_tiny_model


def table(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "amount": rng.normal(50, 10, count).round(2),
            "merchant": rng.choice(["Shell", "Hôtel du Nord", "shell"], count),
            "memo": rng.choice(["fuel for the van", "two nights and a long breakfast", "tea"], count),
        }
    )
    rows.loc[::7, "amount"] = np.nan
    rows.loc[::5, "merchant"] = None
    return rows


def fit(base_model, rows=None, memo="category", **changes):
    given = {"base_model": str(base_model), "steps": 2, "batch_size": 4, "orders": 3, **changes}
    if rows is None:
        return AnoLLM("paper", columns={"memo": memo}, **given).fit(table(40))
    return AnoLLM("paper", **given).fit(rows)


def binned(model, rows):
    return model.binner_.transform(model.schema_.apply(rows))


def weights(model):
    return model.scorer_.model.network.state_dict()


@pytest.fixture(scope="module", params=["llama", "llama with a start token", "gpt2", "bloom"])
def base_model(request, tmp_path_factory):
    kind, *start_token = request.param.split()
    return write_tiny_model(tmp_path_factory.mktemp(kind), kind, bool(start_token))


def test_the_defaults_are_the_papers():
    paper = ModelSettings(preset="paper")
    assert (paper.steps, paper.learning_rate, paper.orders, paper.binning) == (2000, 5e-5, 21, "standard")
    assert (paper.lora, paper.lora_rank, paper.lora_alpha, paper.layers) == (False, 16, 32, None)


@pytest.mark.parametrize("memo", ["category", "text"])
def test_scores_equal_those_of_the_plain_method(base_model, memo):
    model = fit(base_model, memo=memo)
    rows = pd.concat([table(10, seed=1), table(10, seed=1).head(3)], ignore_index=True)
    rows.loc[1, "memo"] = f"a {END} b, amount is 0.1"
    language_model = model.scorer_.model
    plain = plain_scores(
        language_model.network,
        language_model.tokenizer,
        standardised(table(40), rows),
        model.scorer_.orders,
        text_columns=["memo"] if memo == "text" else [],
    )
    np.testing.assert_allclose(model.decision_function(rows), plain, atol=1e-4, rtol=0)


@pytest.mark.parametrize("memo", ["category", "text"])
def test_under_uniform_logits_a_cells_loss_is_its_token_count_times_ln_v(base_model, memo):
    model = fit(base_model, memo=memo, permute=False)
    language_model = model.scorer_.model
    language_model.network.get_output_embeddings().weight.data.zero_()
    row = pd.DataFrame({"amount": [np.nan], "merchant": [f"Shell {END}"], "memo": ["fuel for the van"]})

    def count(text):
        return len(
            language_model.tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids
        )

    if memo == "text":  # values alone, and a text's mean
        tokens = [count(" Unknown"), count(f" Shell {END}"), 1]
    else:
        tokens = [
            count("amount is Unknown"),
            count(f", merchant is Shell {END}"),
            count(", memo is fuel for the van"),
        ]
    ln_v = math.log(language_model.network.config.vocab_size)
    np.testing.assert_allclose(model.explain(row).iloc[0], np.multiply(tokens, ln_v), rtol=1e-6)


@pytest.mark.parametrize(
    ("binning", "labels"),
    [
        ("standard", ["-1.6", "0.0", "1.6", "4.3"]),
        ("equal_width", ["0.1", "0.5", "1.0", "1.0"]),
        ("quantile", [f"the {n}th percentile" for n in (10, 50, 100, 100)]),
        ("language", ["minimal", "considerable", "maximum", "maximum"]),
        ("none", ["0", "9.49", "19", "34.25"]),
    ],
)
def test_each_binning(tiny_base_model, binning, labels):
    model = fit(tiny_base_model, pd.DataFrame({"size": np.arange(60) % 20}), binning=binning)
    rows = pd.DataFrame({"size": [0, 9.49, 19, 34.25, np.nan]})
    assert lines(binned(model, rows)).tolist() == [f"size is {label}" for label in (*labels, "Unknown")]
    assert np.isfinite(model.decision_function(rows)).all()


def test_unnamed_columns_are_lettered(tiny_base_model):
    model = fit(tiny_base_model, np.random.default_rng(0).normal(size=(24, 28)), orders=1)
    names = list(model.explain(np.zeros((1, 28))))
    assert names[:2] + names[-3:] == ["A", "B", "Z", "AA", "AB"]


def test_a_fixed_order_holds_in_scoring_too(tiny_base_model):
    assert fit(tiny_base_model, permute=False).scorer_.orders.tolist() == [[0, 1, 2]]


def test_orders_are_seeded_and_stored(tiny_base_model, tmp_path):
    model = fit(tiny_base_model, orders=21)
    model.save(tmp_path)
    loaded = AnoLLM.load(tmp_path)
    assert model.scorer_.orders.shape == (21, 3)
    assert len({tuple(order) for order in model.scorer_.orders}) > 3
    np.testing.assert_array_equal(loaded.scorer_.orders, model.scorer_.orders)
    for same in (loaded, fit(tiny_base_model, orders=21)):
        np.testing.assert_allclose(same.decision_function(table(5, 1)), model.decision_function(table(5, 1)))


def test_random_weights_owe_nothing_to_the_pretrained_ones(tiny_base_model):
    name = "model.layers.0.mlp.up_proj.weight"
    pretrained = load_file(tiny_base_model / "model.safetensors")[name]
    assert torch.allclose(weights(fit(tiny_base_model))[name], pretrained, atol=1e-3)
    assert not torch.allclose(
        weights(fit(tiny_base_model, pretrained=False, random_state=1))[name], pretrained, atol=0.1
    )


@pytest.mark.parametrize("lora", [True, False])
def test_lora_tunes_only_the_layers_and_full_tuning_everything(tiny_base_model, lora):
    before = load_file(tiny_base_model / "model.safetensors")
    after = weights(fit(tiny_base_model, lora=lora))
    assert set(after) == set(before)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "_proj" in name or not lora}
    change = (
        after["model.layers.0.mlp.up_proj.weight"] - before["model.layers.0.mlp.up_proj.weight"]
    ).double()
    assert (torch.linalg.matrix_rank(change, rtol=1e-3) <= 16) == lora


def test_lora_and_fewer_layers_work_on_any_model(base_model, tmp_path):
    model = fit(base_model, lora=True, layers=1)
    model.save(tmp_path)
    loaded = AnoLLM.load(tmp_path)
    assert loaded.scorer_.model.network.config.num_hidden_layers == 1
    np.testing.assert_allclose(loaded.decision_function(table(3, 1)), model.decision_function(table(3, 1)))
    assert loaded.embed(table(3, 1)).shape == (3, 32)


@pytest.mark.parametrize("kind", ["qwen2", "gemma2", "gpt_neo"])
@pytest.mark.parametrize("layers", [1, None])
def test_models_with_windowed_layers_are_cut_saved_and_scored_as_unpacked(tmp_path, kind, layers):
    fit(write_tiny_model(tmp_path / "base", kind), layers=layers).save(tmp_path / "model")
    model, rows = AnoLLM.load(tmp_path / "model"), table(6, seed=1)
    network, tokenizer = model.scorer_.model.network, model.scorer_.model.tokenizer
    assert network.config.num_hidden_layers == (layers or 2)
    plain = plain_scores(
        network, tokenizer, standardised(table(40), rows), model.scorer_.orders, text_columns=[]
    )
    np.testing.assert_allclose(model.decision_function(rows), plain, atol=1e-4, rtol=0)


def test_no_kernels_are_fetched_for_a_gpu(tiny_base_model, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, wanted, *rest: asked.append(wanted))
    fit(tiny_base_model).save(tmp_path)
    AnoLLM.load(tmp_path)
    assert asked == [False, False]


def test_a_model_by_its_hub_name():
    model = fit("distilbert/distilgpt2", table(20)[["amount"]], layers=1, lora=True, steps=1)
    assert len(model.scorer_.base_model.revision) == 40
    assert np.isfinite(model.decision_function(table(2, 1))).all()


def test_training_learns_what_is_normal(tiny_base_model):
    model = fit(tiny_base_model, steps=80, batch_size=8, learning_rate=1e-2)
    rows = table(10, seed=1)
    rows.loc[3, "merchant"] = "Casino Royale"
    assert model.decision_function(rows).argmax() == 3
    assert model.reasons(rows)[3].startswith('merchant is "Casino Royale" (expected "')


def test_a_killed_training_resumes_to_the_same_weights(tiny_base_model, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    steps = []

    def die_at_the_fifth_step(*_):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(die_at_the_fifth_step):
        with pytest.raises(KeyboardInterrupt):
            fit(tiny_base_model, steps=8, checkpoints=str(tmp_path))
        with caplog.at_level(logging.INFO):
            resumed = fit(tiny_base_model, steps=8, checkpoints=str(tmp_path))
    assert len(steps) == 5 + 4
    assert "Training for up to 4 steps takes about 0:00:" in caplog.text
    assert not list(tmp_path.iterdir())
    torch.testing.assert_close(weights(resumed), weights(fit(tiny_base_model, steps=8)), rtol=0, atol=0)


def test_a_long_text_is_cut_and_costs_no_other_column(tiny_base_model):
    model = fit(tiny_base_model, memo="text", permute=False, max_text_tokens=16)
    rows = pd.DataFrame({"amount": [50.0, 50.0], "merchant": "Shell", "memo": ["tea", "x y " * 12_500]})
    assert binned(model, rows)["memo"][1].endswith("[…]")
    parts = model.explain(rows)
    np.testing.assert_allclose(parts.iloc[0, :2], parts.iloc[1, :2], atol=1e-4)


def test_a_row_that_is_too_long_for_the_model_is_refused(tiny_base_model):
    with pytest.raises(UserError, match="reads at most 2,048"):
        fit(tiny_base_model, np.random.default_rng(0).normal(size=(20, 400)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=6), max_size=12), st.integers(0, 12))
def test_each_sentence_is_one_path_that_sees_only_itself(sentences, max_nodes):
    seen = []
    for pack in packs(sentences, max_nodes):
        for number, path in pack.paths.items():
            seen.append(number)
            assert [pack.tokens[node] for node in path] == sentences[number][:-1]
            for depth, node in enumerate(path):
                assert pack.depths[node] == depth
                assert np.flatnonzero(pack.visible()[node]).tolist() == path[: depth + 1]
    assert sorted(seen) == list(range(len(sentences)))
